"""The only lane of a source without lookups, such as Kafka, whose records must be delivered in order."""

import time
from datetime import UTC, datetime

from rowferry.core.deferred_scan import finish_by_replay
from rowferry.core.guard import GuardError
from rowferry.core.mend import Mender
from rowferry.core.pending import MendResult
from rowferry.follow.lane import Lane
from rowferry.model.stats import Stats
from rowferry.run.loading.page_loop import mend_pages, read
from rowferry.sources.base import GapError
from rowferry.sources.tail import Delta, Point
from rowferry.util.id_set import IdSet


class ReplayLane(Lane):
    def turn(self) -> float:
        began = time.monotonic()
        try:
            # It can't skip ahead, since the run that closes a gap would bring older records.
            if not self._queue.gap:
                self._sync()
        except GapError as gap:
            self._delivery.add_gap(str(gap))
        self._report(None)
        return began + (self._interval or 0) - time.monotonic()

    def _outlives(self, error: BaseException) -> bool:
        return isinstance(error, GuardError) or super()._outlives(error)

    def _sync(self) -> None:
        ctx, delivery, as_of = self._ctx, self._delivery, datetime.now(UTC)
        plan = delivery.plan(ctx, self._queue.reached.point.position)
        read_plan = ctx.source.read_plan(plan.scope, lambda _: 1)
        total, waiting, conflicts = Stats(), IdSet(), 0

        def acknowledge(_: object, page: MendResult) -> None:
            nonlocal conflicts
            waiting.add(page.pending.waiting_ids)
            conflicts += page.pending.conflicts
            total.add(page.stats)
            delivery.raise_if_ending()

        if splits := read_plan.splits:
            try:
                for split in splits:
                    mend_pages(Mender(ctx, plan, plan.generation), read(ctx, plan, split, None), acknowledge)
                guard = delivery.guard(ctx, plan)
                finish_by_replay(ctx, plan, plan.generation, guard, waiting, total, len(splits), conflicts)
            finally:
                delivery.count(total)
                delivery.show(ctx)
        self._queue.advance(Delta(Point(read_plan.position, as_of)))
