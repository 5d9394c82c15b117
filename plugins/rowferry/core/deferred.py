"""The work that waits until every page is read: removals, which the guard judges together, and rejects."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from msgspec.structs import replace

from rowferry.core.context import JobContext
from rowferry.core.documents import BuiltPage, build_ids
from rowferry.core.guard import Guard, GuardError, Loss
from rowferry.core.mend import Build, Mender
from rowferry.core.pending import MendResult
from rowferry.core.task_messages import Plan
from rowferry.model.batch import Batch
from rowferry.model.modes import Mode
from rowferry.model.stats import Stats
from rowferry.util.id_set import IdSet

# Rows that trade unique values must arrive together, so rejects are tried again in large batches.
MAX_RETRIED_IDS, MAX_RETRIED_BYTES = 100_000, 64_000_000


class Deferred:
    """Mends ids by reading their rows again. `total` counts what that does to the target."""

    def __init__(
        self, ctx: JobContext, plan: Plan, generation: str, guard: Guard, build: Build | None = None
    ) -> None:
        self._ctx = ctx
        # What a rebuild in place has sent need not be sent again.
        self._plan = plan if plan.builds_anew else replace(plan, mode=Mode.RECONCILE)
        self._generation = generation
        self._guard = guard
        self._build = build or partial(build_ids, ctx)
        # The ids that may have to be removed or blanked.
        self.waiting = IdSet()
        self.total = Stats()
        self.has_met_conflicts = False
        # Rejects that conflict with another row.
        self._blocked = IdSet()
        # Called between two batches.
        self.on_progress: Callable[[], None] = lambda: None

    def mend(self, ids: Sequence[str]) -> MendResult:
        return self._mend(self._build(ids))

    def release(self, already_invisible: Callable[[Sequence[str]], Iterable[str]] = lambda _: ()) -> None:
        """Recheck the waiting ids, then remove or blank all of them if the guard allows, or else none.

        `already_invisible` picks the ids that readers have lost already, which the guard need not judge.
        """
        to_recheck, self.waiting = self.waiting, IdSet()
        unseen, judged, loss = IdSet(), IdSet(), Loss()
        for ids in to_recheck.chunks():
            found = self.mend(ids).pending
            unseen.add(lost := set(already_invisible(found.waiting_ids)))
            judged.add(seen := {*found.waiting_ids} - lost)
            loss = Loss(
                loss.removed + max(0, found.deletions - len(lost)),
                loss.excused + self._guard.excused(seen),
                loss.blanked + found.blankings,
                loss.emptied_children | found.emptied_children,
            )
        self.waiting = IdSet()
        self._guard.lower_floor(len(unseen) if unseen else 0)
        self._remove(unseen)
        self._guard.approve(loss)
        self._remove(judged)

    def retry(self, ids: IdSet) -> None:
        """Retry rejects and release the waiting ids, for as long as that unblocks more rejects."""
        while True:
            before, self._blocked = self.total.written + self.total.deleted, IdSet()
            leaving = frozenset(islice(self.waiting, MAX_RETRIED_IDS) if ids and self.waiting else ())
            for some in ids.chunks(MAX_RETRIED_IDS):
                # Roughly in key order, since a row mostly depends on earlier rows.
                self._mend(_joined(self._build(sorted(some, key=lambda id: (len(id), id)))), leaving=leaving)
            self.release()
            if not self._blocked or self.total.written + self.total.deleted == before:
                return
            ids = self._blocked

    def _remove(self, ids: IdSet) -> None:
        for some in ids.chunks():
            self._mend(self._build(some), may_remove=True)

    def _mend(self, pages: Iterable[BuiltPage], **options: Any) -> MendResult:
        found = Mender(self._ctx, self._plan, self._generation, **options).mend(pages)
        self.waiting.add(found.pending.waiting_ids)
        if found.pending.conflicts:
            self.has_met_conflicts = True
            self._blocked.add(found.pending.rejected_ids)
        self.total.add(found.stats.effects())
        self.on_progress()
        return found


def undo_late_writes(ctx: JobContext, plan: Plan, generation: str, guard: Guard, ids: list[str]) -> Stats:
    """Remove or blank at once, if the guard allows, documents that were written from rows since gone.

    Another writer may have delivered that deletion already, and health vouches for it.
    """
    deferred = Deferred(ctx, plan, generation, guard)
    deferred.waiting.add(ids)
    with suppress(GuardError):
        deferred.release()
    if ctx.comparable:
        ctx.comparable.soft_commit(generation)
    return deferred.total


def _joined(pages: Iterable[BuiltPage]) -> Iterator[BuiltPage]:
    """Join pages up to a size. Those that differ in their empty children stay apart, for the guard."""
    whole: BuiltPage | None = None
    for built in pages:
        if whole and (whole.size_in_bytes > MAX_RETRIED_BYTES or whole.unmatched != built.unmatched):
            yield whole
            whole = None
        whole = whole or BuiltPage(Batch([], []), unmatched=built.unmatched)
        whole.batch.documents += built.batch.documents
        whole.batch.ids += built.batch.ids
        whole.batch.absent += built.batch.absent
        whole.batch.rejects += built.batch.rejects
        whole.stats.add(built.stats)
        whole.size_in_bytes += built.size_in_bytes
    if whole:
        yield whole
