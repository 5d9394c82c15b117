"""Which of a job's generations hold a row's document, or its reject."""

from contextlib import closing
from enum import StrEnum

from msgspec import Struct

from rowferry.core.context import JobContext
from rowferry.core.erasure.kept import own_context, taken_over
from rowferry.core.key_contexts import has_same_keys
from rowferry.core.ownership import Ownership
from rowferry.errors import PermanentError
from rowferry.state.records import Generation


class Role(StrEnum):
    LIVE = "live"
    PREVIOUS = "previous"
    ROLLED_BACK = "rolled_back"
    HELD = "held"
    UNFINISHED = "unfinished"
    # No run needs it, and none has pruned it yet.
    OLD = "old"
    TAKEN_OVER = "taken_over"


class Copy(Struct):
    generation: str
    role: Role
    # The row's id there.
    id: str | None = None
    document: bool = False
    reject: bool = False
    # Why it can't be told whether there is a copy. A clause.
    unknown: str | None = None

    @property
    def is_shown(self) -> bool:
        """Whether readers find it."""
        return self.document and self.role is Role.LIVE


def copies_of(disk: JobContext, ctx: JobContext, live: Generation | None, id: str) -> list[Copy]:
    """List the generations that hold or may hold the row with this id of `ctx`, the live one first."""
    generations = disk.aliased.all() if disk.aliased else [live] if live else []
    copies = []
    for generation in generations:
        copy = Copy(generation.name, _role(generation, live))
        try:
            copy.id = _id_in(disk, ctx, generation, live, id) if disk.aliased else id
            rejects = disk.rejects(generation.name)
            copy.reject = bool(rejects and rejects.among([copy.id]))
            copy.document = bool(Ownership(disk, generation.name).among([copy.id]))
        except PermanentError as error:
            copy.unknown = str(error).removesuffix(".")
        if copy.document or copy.reject or copy.unknown:
            copies.append(copy)
    if live and (foreign := taken_over(disk, live, generations)):
        copies.append(
            Copy(foreign, Role.TAKEN_OVER, unknown="this job did not make it, and never changes it")
        )
    return sorted(copies, key=lambda copy: list(Role).index(copy.role))


def _id_in(
    disk: JobContext, ctx: JobContext, generation: Generation, live: Generation | None, id: str
) -> str:
    if generation.is_readable and ctx.definition.fits(generation.state.definition):
        return id
    with closing(own_context(disk, generation, live)) as own:
        if not (has_same_keys(own, ctx) and (key := ctx.ids.decode(id))):
            raise PermanentError("it was built with another key")
        return own.ids.encode(key)


def _role(generation: Generation, live: Generation | None) -> Role:
    if live and generation.name == live.name:
        return Role.LIVE
    if generation.state.held:
        return Role.HELD
    if not generation.state.published_at:
        return Role.UNFINISHED
    if live and generation.name == live.state.previous:
        return Role.PREVIOUS
    return Role.ROLLED_BACK if live and generation.name in live.kept() else Role.OLD
