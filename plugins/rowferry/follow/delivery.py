"""What a job's lanes share while they deliver into one generation, and the steps that both of them take."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec.structs import replace

from rowferry.core.compare import Sampling
from rowferry.core.context import JobContext
from rowferry.core.deferred import Deferred, undo_late_writes
from rowferry.core.deletions_context import DeletionsContext
from rowferry.core.documents import BuiltPage, without_rows
from rowferry.core.guard import Guard, GuardError, Loss, baseline_of
from rowferry.core.mend import Mender, Suspects
from rowferry.core.ownership import Ownership
from rowferry.core.pending import MendResult
from rowferry.core.reject_limits import unless_all_fail
from rowferry.core.task_messages import Plan
from rowferry.follow.activity import Activity
from rowferry.follow.overlap import Overlap
from rowferry.follow.queue import Gap, Milestone, WorkQueue
from rowferry.model.keys import Key
from rowferry.model.modes import Mode
from rowferry.model.scopes import Changes
from rowferry.model.stats import Stats
from rowferry.run.loading.page_loop import mend_pages
from rowferry.run.positions import why_untraced
from rowferry.sources.base import ReadPlan, TablesChangedError
from rowferry.state.records import Generation
from rowferry.util.id_set import IdSet

log = logging.getLogger(__name__)


# Is given each page's last key, its ids that wait for the guard, and its size, once the target has it.
OnPage = Callable[[Key | None, list[str], int], None]


class EndedError(Exception):
    """Interrupts a lane whose delivery has ended."""


@dataclass
class Leftover:
    """What mended pages have left for the end of their work, so that the guard judges it together."""

    waiting: IdSet = field(default_factory=IdSet)
    # Rejects that may pass once another row has given up a unique value.
    retried: IdSet = field(default_factory=IdSet)


class Delivery:
    """One job's delivery into one generation. Each lane passes in its own context."""

    def __init__(
        self, live: Generation, queue: WorkQueue, token: str, notify: Callable[[], None], activity: Activity
    ) -> None:
        # The applier keeps it as it was last read.
        self.live = live
        self.queue = queue
        self.overlap = Overlap()
        self.token = token
        self._activity = activity
        # Wakes the applier.
        self.notify = notify
        self.is_ending = threading.Event()
        # Set while the fast lane has no keys to mend, and for a moment between two of its turns.
        self.is_fast_lane_free = threading.Event()
        self.is_fast_lane_free.set()
        # Whether a gap will be closed by a new generation, and so by no run that writes to this one.
        self.is_being_replaced = False
        # What made the lanes end by themselves.
        self.ended_by: BaseException | None = None
        # Whether each change comes in a later delta, which then does the work of step 4.
        self.sees_all = False
        self.has_rejects = bool(live.position and live.position.rejects)
        self.has_dropped = bool(live.position and live.position.has_dropped)
        # The lanes' deletions in all, and the job's documents plus those when the applier last counted.
        self.deleted = self.counted = 0
        self.counted_at = 0.0
        # How often a lane has finished some work.
        self.shows = 0
        # The changes that the tail does not see, and those that it can't trace, once it is open.
        self.limits: tuple[list[str], list[str]] | None = None
        self._has_new_rejects = False
        self._sampling = Sampling()
        self._lock = threading.Lock()

    def end(self, error: BaseException) -> None:
        self.ended_by = self.ended_by or error
        self.is_ending.set()
        self.notify()

    def raise_if_ending(self) -> None:
        if self.is_ending.is_set():
            raise EndedError

    def add_gap(self, reason: str, *, is_untraced: bool = False) -> None:
        self.queue.add_gap(Gap(reason, is_untraced))
        self.notify()

    def plan(self, ctx: JobContext, after: object = None) -> Plan:
        """Return the plan of a sync, as the core's steps expect one."""
        live = self.live
        return Plan(
            token=self.token,
            run=self.token,
            started_at=datetime.now(UTC),
            mode=Mode.SYNC,
            scope=Changes(after),
            definition=live.state.definition,
            generation=live.name,
            position=None,
            splits=1,
            before=live,
            baseline=baseline_of(ctx, live, ReadPlan([], None, ctx.source.schema, fans_out=True)),
        )

    def guard(self, ctx: JobContext, plan: Plan) -> Guard:
        return Guard(ctx, plan, plan.generation, at_least=max(0, self.counted - self.deleted))

    def mend(
        self,
        ctx: JobContext,
        pages: Iterator[BuiltPage],
        leftover: Leftover,
        suspects: Suspects,
        on_page: OnPage,
    ) -> None:
        """Mend pages. Step 4 is taken for the `suspects` alone, as long as the log stands in for it."""

        def acknowledge(cursor: Key | None, page: MendResult) -> None:
            if page.pending.outdated_ids and not (self._may_rely_on_log or self.queue.held_reason):
                self._undo(ctx, page.pending.outdated_ids)
            leftover.waiting.add(page.pending.waiting_ids)
            leftover.retried.add(page.pending.rejected_ids if page.pending.conflicts else ())
            self.count(page.stats)
            on_page(cursor, page.pending.waiting_ids, page.stats.read)

        mender = Mender(
            ctx,
            self.plan(ctx),
            self.live.name,
            suspects=lambda batch: suspects(batch) if self._may_rely_on_log else batch.visited,
            # No reader of an index notices a needless write.
            sampling=self._sampling if ctx.index else None,
        )
        with self._writing(ctx):
            mend_pages(mender, unless_all_fail(ctx, pages), acknowledge)
        self.raise_if_ending()

    def finish(self, ctx: JobContext, leftover: Leftover, since: Milestone) -> None:
        """Delete or blank what waits, or hold it for the guard, and try the given rejects again."""
        waiting = leftover.waiting
        if waiting and self.queue.hold(waiting, since, None):
            waiting = IdSet()
        if waiting or leftover.retried:
            self.release(ctx, waiting, since, leftover.retried)

    def release(self, ctx: JobContext, waiting: IdSet, since: Milestone, retried: IdSet) -> bool:
        """Put the waiting ids before the guard. Return False if it refuses, and they are held."""
        plan = self.plan(ctx)
        guard = self.guard(ctx, plan)
        try:
            with self._writing(ctx):
                if isinstance(ctx, DeletionsContext):
                    self._only_delete(ctx, guard, waiting)
                else:
                    self._mend_deferred(Deferred(ctx, plan, plan.generation, guard), waiting, retried)
        except GuardError as refusal:
            if not self.queue.held_reason:
                log.warning("%s: deletions are held. %s", ctx.name, refusal)
            self.queue.hold(waiting, since, str(refusal))
            self.notify()
            return False
        return True

    def show(self, ctx: JobContext) -> None:
        """Make what was written searchable. An earlier try may have written it, and died before this."""
        if ctx.comparable:
            ctx.comparable.soft_commit(self.live.name)
        self.shows += 1

    def take_untraced(self, ctx: JobContext) -> None:
        if reason := why_untraced(ctx, has_dropped=self.has_dropped):
            self.add_gap(reason, is_untraced=True)

    def count(self, stats: Stats) -> None:
        self.queue.count(stats)
        with self._lock:
            self.deleted += stats.deleted
        if stats.dropped:
            self.has_dropped = True
        if stats.rejected:
            self.has_rejects = self._has_new_rejects = True
        for sample in stats.samples.get("rejected", ()):
            log.warning("Rejected %s", sample)

    def note_tags(self, tags: Sequence[str]) -> None:
        """Note that the fast lane follows a cascade. It may have mended a reject, which has no tags."""
        self.overlap.note(tags=tags)
        self._has_new_rejects |= self.has_rejects

    def take_new_rejects(self) -> bool:
        taken, self._has_new_rejects = self._has_new_rejects, False
        return taken

    @property
    def _may_rely_on_log(self) -> bool:
        """Whether no one can have passed a change that these lanes have yet to meet.

        The next lanes may overtake lanes that end, and the run that closes a gap stores its own position.
        """
        awaits_run = self.queue.gap and not self.is_being_replaced
        return self.sees_all and not (self.is_ending.is_set() or awaits_run)

    @contextmanager
    def _writing(self, ctx: JobContext) -> Iterator[None]:
        # A lane opens its source when it first needs it, which may be long after the applier did.
        if not (isinstance(ctx, DeletionsContext) or ctx.definition.fits(self.live.state.definition)):
            raise TablesChangedError("The job or its tables have changed since the follower last read them.")
        with self._activity.writing():
            # In this order: either the applier finds this write, or the write finds that it has ended.
            self.raise_if_ending()
            yield

    def _undo(self, ctx: JobContext, ids: list[str]) -> None:
        """Put late writes before the guard at once, and also if the lanes are ending.

        1. A lane reads a row, which is then deleted.
        2. A run closes a gap. The next lanes start from its position, after that deletion.
        3. The lane writes the document. Its work ends unfinished, and nothing would name this id again.
        """
        plan = self.plan(ctx)
        self.count(undo_late_writes(ctx, plan, plan.generation, self.guard(ctx, plan), ids))

    def _mend_deferred(self, deferred: Deferred, waiting: IdSet, retried: IdSet) -> None:
        deferred.waiting, deferred.on_progress = waiting, self.raise_if_ending
        try:
            deferred.retry(retried)
        finally:
            # A reject is counted and logged when it is first found.
            self.count(replace(deferred.total, rejected=0, samples={}) if retried else deferred.total)

    def _only_delete(self, ctx: JobContext, guard: Guard, waiting: IdSet) -> None:
        ownership, rejects = Ownership(ctx, self.live.name), ctx.rejects(self.live.name)
        gone = IdSet(ownership.among(without_rows(ctx, ids)) for ids in waiting.chunks())
        guard.approve(Loss(removed=len(gone)))
        for ids in gone.chunks():
            deleted = ownership.delete(without_rows(ctx, ids)).deleted
            if rejects:
                rejects.forget(deleted)
            self.count(Stats(deleted=len(deleted)))
