"""A job's lanes while they are attached to one generation, from their start to their end."""

import secrets
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from rowferry.core.context import JobContext
from rowferry.follow import threads
from rowferry.follow.activity import Activity
from rowferry.follow.delivery import Delivery
from rowferry.follow.fast_lane import FastLane
from rowferry.follow.lane import Lane
from rowferry.follow.queue import Checkpoint, WorkQueue
from rowferry.follow.replay_lane import ReplayLane
from rowferry.follow.slow_lane import SlowLane
from rowferry.sources.tail import Followable
from rowferry.state.records import Generation


class Attachment:
    def __init__(
        self,
        ctx: JobContext,
        live: Generation,
        start: Checkpoint,
        notify: Callable[[], None],
        activity: Activity,
    ) -> None:
        """`ctx` becomes the first lane's own."""
        ctx.generation, self._name = live.name, ctx.name
        self._threads: list[threading.Thread] = []
        self.began_at = datetime.now(UTC)
        self.poll_seconds = ctx.job.follow.total_seconds() if isinstance(ctx.job.follow, timedelta) else 0.0
        self.queue = WorkQueue(start)
        self._start = self.queue.reached
        self.delivery = Delivery(live, self.queue, f"follow-{secrets.token_hex(4)}", notify, activity)
        self.slow_lane: SlowLane | None = None
        self.lanes: list[Lane]
        if isinstance(ctx.source, Followable):
            self.slow_lane = SlowLane(ctx.copy(), self.delivery)
            self.lanes = [FastLane(ctx, self.delivery, self.slow_lane.wake), self.slow_lane]
        else:
            self.lanes = [ReplayLane(ctx, self.delivery)]

    @property
    def error(self) -> BaseException | None:
        """What keeps a lane from delivering, although it goes on trying."""
        return next((lane.error for lane in self.lanes if lane.error), None)

    @property
    def has_delivered(self) -> bool:
        """Whether the first lane has got through a turn, and the lanes have not ended since."""
        return self.queue.reached != self._start and not self.delivery.ended_by

    def start(self) -> None:
        self._threads = [
            threads.start(f"{self._name}-{type(lane).__name__}", lane.run) for lane in self.lanes
        ]

    def see(self, live: Generation) -> bool:
        """Give the lanes the generation as it is now. Tell whether another run has written to it since."""
        delivery, known, position = self.delivery, self.delivery.live.position, live.position
        assert known and position
        if has_run := position.token != known.token:
            # It may have removed documents, found rejects, and allowed what was held.
            delivery.counted = 0
            delivery.has_rejects |= bool(position.rejects)
            delivery.has_dropped |= position.has_dropped
        if position.reconciled_at != known.reconciled_at:
            # That run may have found what the log does not show, such as a function that was defined anew.
            self.queue.is_stale = True
        delivery.live = live
        if has_run and self.slow_lane:
            self.slow_lane.retry_soon()
        return has_run

    def end(self, seconds: float = 0.0) -> None:
        """End the lanes, and wait so long for them. A page that is on its way still gets step 4."""
        self.delivery.is_ending.set()
        for lane in self.lanes:
            lane.wake()
            if not self._threads:
                lane.close()
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))
