"""Erasure: removing what has no row from the generations that readers do not see, and from stored records.

Each generation is judged by the job that it was built with, so a rollback finds all that this job gives.
A row may come back while its document is deleted:

1. The erasure finds no row.
2. The row is inserted again. A promote writes its document, and stores a later position.
3. The erasure deletes that document.
4. The erasure asks for the row again, and writes the document. If it can't, it voids the position.
"""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from itertools import chain

import msgspec
from msgspec.structs import replace

from rowferry.core.context import JobContext
from rowferry.core.documents import build_ids, every_id, keys_of, without_rows
from rowferry.core.guard import GuardError, max_loss
from rowferry.core.mend import Mender
from rowferry.core.ownership import Ownership
from rowferry.core.stored_job import context_of, has_same_keys, keys_context_of, lacks_its_filter
from rowferry.core.task_messages import Baseline, Plan
from rowferry.core.wording import counted
from rowferry.errors import PermanentError, RowferryError, with_retries
from rowferry.model.keys import Key
from rowferry.model.modes import Mode
from rowferry.model.scopes import KeyList
from rowferry.model.stats import Stats
from rowferry.state.records import FailedRun, Generation, Position
from rowferry.targets.base import KeepsFailures
from rowferry.util.id_set import IdSet
from rowferry.util.json_text import to_json

log = logging.getLogger(__name__)

# How a failed run's message names ids: at the start of a reject's line, and as an audit's examples.
_REJECTED_ID, _EXAMPLE_IDS = re.compile(r"^  (.+?): ", re.MULTILINE), re.compile(r"\(such as (.*?)\)")
_ERASED_MESSAGE = "Its message named a row that is gone, and was erased. Run it again to see what is left."


def erase(disk: JobContext, ctx: JobContext, plan: Plan) -> None:
    """End a run with keys, or a whole reconcile, by removing the other copies of the rows that are gone.

    If a copy may remain, the first fails and the second warns. `ctx` is the job that the run has built
    documents with, which may be a stored one in place of that on `disk`.
    """
    is_whole = plan.visits_all and plan.mode is Mode.RECONCILE
    given = plan.scope.keys if isinstance(plan.scope, KeyList) and plan.mode is not Mode.AUDIT else []
    if not ((is_whole or given) and ctx.lookup and ctx.updatable and (live := ctx.target.live())):
        return
    keys = None if is_whole else list(map(ctx.lookup.given_key, given))
    gone = {id for ids in IdSet([map(ctx.ids.encode, keys or ())]).chunks() for id in without_rows(ctx, ids)}
    generations = ctx.aliased.all() if ctx.aliased else [live]
    # The run has mended the generation that it wrote, unless the alias has moved since.
    mended = live.name if live.name == plan.generation else None
    problems = []
    for generation in generations:
        try:
            if is_whole or gone:
                _drop_row_hashes(ctx, generation, plan.token)
            if generation.name != mended:
                _erase_in(disk, ctx, generation, live, keys, gone, may_shrink=not plan.baseline.documents)
            if is_whole or gone:
                _forget_samples(ctx, generation)
        except RowferryError as error:
            if not ctx.generational or ctx.generational.find(generation.name):
                problems.append(_about(ctx, generation, live, error))
    try:
        if is_whole or gone:
            _erase_failures(ctx, None if is_whole else gone | _ids_on_disk(disk, ctx, gone))
            if ctx.aliased:
                ctx.aliased.forget_dropped()
    except RowferryError as error:
        problems.append(f"The job's stored records may still name deleted rows: {error}")
    if gone and (foreign := taken_over(ctx, live, generations)):
        log.warning("%s was taken over and is never changed, so it may still hold deleted rows.", foreign)
    if problems and gone:
        raise PermanentError("\n".join([f"{live.name} is mended, but the erasure is incomplete.", *problems]))
    for problem in problems:
        log.warning("%s", problem)


def remove_gone(ctx: JobContext, generation: Generation, *, allow_shrink: bool = False) -> int:
    """Remove from a generation all that its own job has no row for, and return the number of documents.

    Only that job's key and filter must still work. The message of a PermanentError is a clause.
    """
    live = ctx.target.live()
    with ExitStack() as stack:
        shown = None
        with suppress(PermanentError):
            shown = stack.enter_context(closing(keys_context_of(ctx, live))) if live else None
        with _opened(ctx, generation, live, shown) as kept:
            removed = kept.remove(kept.without_rows(), may_shrink=allow_shrink)
    _forget_samples(ctx, generation)
    return removed


def own_context(ctx: JobContext, generation: Generation, live: Generation | None) -> JobContext:
    """Return a new context that tells the generation's ids and rows. A PermanentError gives a clause."""
    if generation.state.owner != ctx.name:
        raise PermanentError("it is an index that this job did not make")
    if not generation.is_readable:
        raise PermanentError(f"it is {generation.fault}")
    position, later = generation.position, live.position.origins if live and live.position else None
    if position and position.origins and later and position.origins.is_followed_by(later):
        generation = replace(generation, position=replace(position, origins=later))
    return keys_context_of(ctx, generation)


def taken_over(ctx: JobContext, live: Generation, generations: Sequence[Generation]) -> str | None:
    """Name the foreign index that a rollback would return to."""
    previous = live.state.previous
    if not (previous and ctx.generational) or previous in {each.name for each in generations}:
        return None
    return previous if ctx.generational.find(previous) else None


class _Kept:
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
            baseline=Baseline(children=None),
        )
        with closing(context_of(self._ctx, self._generation)) as whole:
            # Under other shards, a job of the same definition may lack rows that the generation's own has.
            ids = sorted({*ids} - {*without_rows(whole, ids)})
            waiting = Mender(whole, plan, self._name).mend(build_ids(whole, ids)).pending.waiting_ids
            if dropped := self._unseen(waiting):
                self._lower_counts(len(dropped))
                Mender(whole, plan, self._name, may_remove=True).mend(build_ids(whole, dropped))
        self._target.refresh(self._name)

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
                _update_position(self._ctx, self._name, lambda position: replace(position, source=None))
        return len(deleted)

    def _lower_counts(self, removed: int) -> None:
        """Lower the floor and the baseline before deleting, so that no run takes the loss for damage."""

        def lowered(position: Position) -> Position:
            documents = position.documents and max(0, position.documents - removed)
            return replace(position, at_least=max(0, position.at_least - removed), documents=documents)

        if removed:
            _update_position(self._ctx, self._name, lowered)


@contextmanager
def _opened(
    ctx: JobContext, generation: Generation, live: Generation | None, shown: JobContext | None
) -> Iterator[_Kept]:
    """Open a generation. `shown` gives the live one's ids; without it, readers may see any document."""
    with closing(own_context(ctx, generation, live)) as own:
        # With the key's type, its values may have been replaced.
        key = own.definition.described.get("source.key")
        is_retyped = generation.state.described.get("source.key", key) != key

        def unseen(ids: list[str]) -> list[str]:
            if is_retyped or not (live and live.is_readable and shown and has_same_keys(own, shown)):
                return []
            there = {id: shown.ids.encode(parts) for id in ids if (parts := own.ids.decode(id))}
            seen = {*Ownership(ctx, live.name).among(list(there.values()))}
            return [id for id in ids if there.get(id) not in seen]

        yield _Kept(ctx, generation, own, unseen)


def _erase_in(
    disk: JobContext,
    ctx: JobContext,
    generation: Generation,
    live: Generation,
    keys: list[Key] | None,
    gone: set[str],
    *,
    may_shrink: bool,
) -> None:
    """Erase these keys of the run's job from another generation, or with None all that have no row."""
    if _is_empty(ctx, generation):
        return
    with _opened(disk, generation, live, ctx) as kept:
        if keys is not None and has_same_keys(kept.own, ctx):
            removed = _erase_keys(ctx, generation, kept, keys, gone, may_shrink=may_shrink)
        elif keys is None or gone:
            # Under another key, only its row could tell which document was its own.
            removed = kept.remove(kept.without_rows(), may_shrink=may_shrink)
        else:
            return
    if removed:
        log.info("Erased %s from %s.", counted(removed, "document"), generation.name)


def _erase_keys(
    ctx: JobContext, generation: Generation, kept: _Kept, keys: list[Key], gone: set[str], *, may_shrink: bool
) -> int:
    own = kept.own
    deleted = {own.ids.encode(key) for key in keys if ctx.ids.encode(key) in gone}
    removed = kept.remove(IdSet([deleted]), may_shrink=may_shrink)
    for ids in IdSet([map(own.ids.encode, keys)]).chunks():
        held = kept.holds(ids)
        try:
            # A deleted child row may be a part of these.
            if held:
                kept.rewrite(held)
        except PermanentError as error:
            log.warning("%s keeps its older documents for these keys: %s.", generation.name, error)
        if staying := kept.holds([id for id in held if id in deleted]):
            if lacks_its_filter(own):
                raise PermanentError("its table still has such a row, and its job's `where` no longer works")
            log.warning(
                "%s keeps %r, since the job that it was built with still has that row.",
                generation.name,
                staying[0],
            )
    return removed


def _is_empty(ctx: JobContext, generation: Generation) -> bool:
    """Whether a rebuild has written nothing to it yet. It may not have stored its job either."""
    target, rejects = ctx.comparable, ctx.rejects(generation.name)
    if generation.position or generation.fault or not (target and rejects):
        return False
    target.refresh(generation.name)
    return not (target.count(generation.name) or rejects.count())


def _about(ctx: JobContext, generation: Generation, live: Generation, error: RowferryError) -> str:
    cure = "" if generation.name == live.name else ", or delete that index if you can do without it"
    return (
        f"{generation.name} may still hold deleted rows: {str(error).removesuffix('.')}. "
        f"Mend that{cure}, and run again."
    )


def _drop_row_hashes(ctx: JobContext, generation: Generation, token: str) -> None:
    """Drop what other runs have cached. An entry holds the ids of a page, and can't be found by each."""
    if ctx.aliased:
        ctx.aliased.row_hashes(generation.name).keep_only(token)


def _forget_samples(ctx: JobContext, generation: Generation) -> None:
    """Take the rejects that no longer stand out of the stored outcome."""
    rejects, stored = ctx.rejects(generation.name), generation.position and generation.position.outcome

    def without_them(position: Position) -> Position:
        if not (rejects and (outcome := position.outcome)):
            return position
        total = replace(outcome.total, samples=_standing(outcome.total, rejects.among))
        return replace(position, outcome=replace(outcome, total=total))

    if rejects and stored and _standing(stored.total, rejects.among) != stored.total.samples:
        _update_position(ctx, generation.name, without_them)


def _standing(total: Stats, among: Callable[[Sequence[str]], set[str]]) -> dict[str, list[str]]:
    def stands(sample: str) -> bool:
        # The id may hold the separator too.
        return bool(among([sample[: found.start()] for found in re.finditer(": ", sample)]))

    samples = total.samples
    return (
        samples | {"rejected": [*filter(stands, samples["rejected"])]} if "rejected" in samples else samples
    )


def _ids_on_disk(disk: JobContext, ctx: JobContext, ids: set[str]) -> set[str]:
    """Return the ids under which a failed run of the edited job has named these rows."""
    with suppress(PermanentError):
        if disk is not ctx and disk.lookup and has_same_keys(disk, ctx):
            return set(map(disk.ids.encode, keys_of(ctx, ids)))
    return set()


def _erase_failures(ctx: JobContext, gone: set[str] | None) -> None:
    """Replace the message of each failed run that names one of these ids, or with None any without a row."""
    if not isinstance(target := ctx.target, KeepsFailures):
        return
    for slot, text in target.failures().items():
        with suppress(msgspec.MsgspecError):
            failure = msgspec.json.decode(text, type=FailedRun)
            examples = (id for ids in _EXAMPLE_IDS.findall(failure.error) for id in ids.split(", "))
            named = {*_REJECTED_ID.findall(failure.error), *examples}
            if (
                named and without_rows(ctx, list(named))
                if gone is None
                else any(id in named or repr(id) in failure.error for id in gone)
            ):
                target.store_failure(slot, to_json(replace(failure, error=_ERASED_MESSAGE)))


def _update_position(ctx: JobContext, name: str, change: Callable[[Position], Position]) -> None:
    """Read the position again and store it changed, so that another run's later one is seldom undone."""
    now = ctx.generational.find(name) if ctx.generational else ctx.target.live()
    if ctx.updatable and now and now.position:
        ctx.updatable.store_position(name, change(now.position))
