"""Removes what has no row from one generation that readers do not see.

Each generation is judged by the job that it was built with, so a rollback finds all that this job gives.
A row may come back while its document is deleted:

1. The erasure finds no row.
2. The row is inserted again. A promote writes its document, and stores a later position.
3. The erasure deletes that document.
4. The erasure asks for the row again, and writes the document. If it can't, it voids the position.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import chain

from msgspec.structs import replace

from rowferry.core.code_versions import note_code
from rowferry.core.context import JobContext
from rowferry.core.documents import build_ids, every_id, without_rows
from rowferry.core.guard import GuardError, max_loss
from rowferry.core.key_contexts import has_same_keys, keys_context_of
from rowferry.core.mend import Mender
from rowferry.core.ownership import Ownership
from rowferry.core.stored_job import context_of
from rowferry.core.task_messages import Baseline, Plan
from rowferry.core.wording import counted
from rowferry.errors import PermanentError, with_retries
from rowferry.model.modes import Mode
from rowferry.model.scopes import KeyList
from rowferry.state.records import Generation, Position
from rowferry.util.id_set import IdSet


def own_context(ctx: JobContext, generation: Generation, live: Generation | None) -> JobContext:
    """Return a new context that tells the generation's ids and rows. A PermanentError gives a clause."""
    if generation.state.owner != ctx.name:
        raise PermanentError("it is an index that this job did not make")
    if not generation.is_readable:
        raise PermanentError(f"it is {generation.fault}")
    position = generation.position and generation.position.with_origins_of(live)
    return keys_context_of(ctx, replace(generation, position=position))


def taken_over(ctx: JobContext, live: Generation, generations: Sequence[Generation]) -> str | None:
    """Name the foreign index that a rollback would return to."""
    previous = live.state.previous
    if not (previous and ctx.generational) or previous in {each.name for each in generations}:
        return None
    return previous if ctx.generational.find(previous) else None


class Kept:
    """A generation, with `own` to ask its job for rows. `unseen` picks the ids that readers do not see."""

    def __init__(
        self,
        ctx: JobContext,
        generation: Generation,
        own: JobContext,
        unseen: Callable[[list[str]], list[str]],
    ) -> None:
        target, rejects = ctx.comparable, ctx.rejects(generation.name)
        assert target and rejects
        self._ctx, self._target, self._rejects = ctx, target, rejects
        self._generation, self._name = generation, generation.name
        self._ownership = Ownership(ctx, generation.name)
        self._unseen = unseen
        self.own = own

    def without_rows(self) -> IdSet:
        """List the ids that have a document, a part of one or a reject, and no row."""
        target, name = self._target, self._name
        target.refresh(name)
        held = with_retries(
            lambda: IdSet(chain(target.delivered_ids(name), target.residual_ids(name), self._rejects.ids()))
        )
        return held - every_id(self.own)

    def holds(self, ids: list[str]) -> list[str]:
        """Return the ids that have a document or a reject."""
        return sorted({*self._ownership.among(ids), *self._rejects.among(ids)})

    def remove(self, candidates: IdSet, *, may_shrink: bool) -> int:
        """Remove those that have no row, and count the documents. The guard judges what readers still see."""
        seen, removed = IdSet(), 0
        for ids in candidates.chunks():
            gone = without_rows(self.own, ids)
            seen.add(shown := {*self._ownership.among(gone)} - {*self._unseen(gone)})
            removed += self._remove([id for id in gone if id not in shown])
        if seen and not may_shrink:
            self._target.refresh(self._name)
            count, loss = self._target.count(self._name), len(seen)
            if loss >= count or loss > max_loss(count):
                raise GuardError(
                    f"its job finds no row for {loss:,} of its {counted(count, 'document')}, which readers "
                    "may still see, so these stay unless a run has allow_shrink"
                )
        return removed + sum(self._remove(without_rows(self.own, ids)) for ids in seen.chunks())

    def rewrite(self, ids: list[str]) -> None:
        """Build these documents again, whole. The message of a PermanentError is a clause."""
        plan = Plan(
            token="erasure",
            run="",
            started_at=datetime.now(UTC),
            mode=Mode.RECONCILE,
            scope=KeyList([]),
            definition=self._generation.state.definition,
            generation=self._name,
            position=None,
            splits=0,
            before=None,
            # No guard is needed to blank a child in a few documents.
            baseline=Baseline(children=None if len(ids) > max_loss(self._target.count(self._name)) else []),
        )
        with closing(context_of(self._ctx, self._generation)) as whole:
            # Under other shards, a job of the same definition may lack rows that the generation's own has.
            ids = sorted({*ids} - {*without_rows(whole, ids)})
            note_code(whole, self._generation)
            pending = Mender(whole, plan, self._name).mend(build_ids(whole, ids)).pending
            if dropped := self._unseen(pending.waiting_ids):
                self._lower_counts(len(dropped))
                Mender(whole, plan, self._name, may_remove=True).mend(build_ids(whole, dropped))
        self._target.refresh(self._name)
        if pending.blankings and len(pending.waiting_ids) > len(dropped):
            raise PermanentError("a child's table is empty, and the guard does not let it blank so many")

    def _remove(self, gone: list[str]) -> int:
        if not gone:
            return 0
        held = self._ownership.among(gone)
        self._lower_counts(len(held))
        deleted = self._ownership.delete(held).deleted
        if not (changed := {*deleted, *self._ownership.sweep(gone), *self._rejects.forget(gone)}):
            return 0
        self._target.refresh(self._name)
        if back := sorted(changed - {*without_rows(self.own, list(changed))}):
            try:
                self.rewrite(back)
            except PermanentError:
                self._ctx.update_position(self._name, lambda position: replace(position, source=None))
        return len(deleted)

    def _lower_counts(self, removed: int) -> None:
        """Lower the floor and the baseline before deleting, so that no run takes the loss for damage."""

        def lowered(position: Position) -> Position:
            documents = position.documents and max(0, position.documents - removed)
            return replace(position, at_least=max(0, position.at_least - removed), documents=documents)

        if removed:
            self._ctx.update_position(self._name, lowered)


@contextmanager
def opened_kept(
    ctx: JobContext, generation: Generation, live: Generation | None, shown: JobContext | None
) -> Iterator[Kept]:
    """Open a generation. `shown` gives the live one's ids; without it, readers may see any document."""
    with closing(own_context(ctx, generation, live)) as own:
        # With the key's type, its values may have been replaced.
        key = own.definition.described.get("source.key")
        is_retyped = generation.state.described.get("source.key", key) != key

        def unseen(ids: list[str]) -> list[str]:
            if is_retyped or not (ids and live and shown and has_same_keys(own, shown) and ctx.answers(live)):
                return []
            there = {id: shown.ids.encode(parts) for id in ids if (parts := own.ids.decode(id))}
            seen = {*Ownership(ctx, live.name).among(list(there.values()))}
            return [id for id in ids if there.get(id) not in seen]

        yield Kept(ctx, generation, own, unseen)
