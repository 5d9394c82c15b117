"""Stores a job's position with its heartbeat: at intervals, and at once when there is news."""

import logging
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from rowferry.core.code_versions import written_by
from rowferry.core.context import JobContext
from rowferry.core.wording import counts
from rowferry.errors import message_of
from rowferry.follow.attachment import Attachment
from rowferry.follow.choice import Choice
from rowferry.follow.host import Host
from rowferry.follow.queue import Checkpoint, Gap
from rowferry.follow.trouble import Trouble
from rowferry.model.stats import Stats
from rowferry.run.planning.source_check import admit_source
from rowferry.run.positions import after_following, rejects_after, why_no_sync_will_do
from rowferry.sources.tail import Followable, Point
from rowferry.state.records import Follower, Generation, Position

log = logging.getLogger(__name__)

# In seconds. An idle follower counts the documents less often than it beats.
INTERVAL, MIN_INTERVAL, IDLE_COUNT_INTERVAL = 8.0, 0.5, 30.0
# A lag that passes this, up or down, is news.
NOTABLE_LAG = 5.0
_BY_A_REBUILD = " The live generation has another definition, so revert the job first, or rebuild."


class Facts(Struct):
    """The fields of a heartbeat whose change is news."""

    gap: str | None = None
    failure: str | None = None
    blocked: str | None = None
    outdated: str | None = None
    held: str | None = None
    throttled: str | None = None
    has_stopped: bool = False

    @classmethod
    def of(cls, choice: Choice, trouble: Trouble, gap: Gap | None, attachment: Attachment | None) -> "Facts":
        failure, held = trouble.failure, attachment.queue.held_reason if attachment else None
        return cls(
            gap=gap.reason if gap and not choice.blocked else None,
            failure=message_of(failure) if failure else None,
            blocked=trouble.blocked or choice.blocked,
            outdated=choice.outdated,
            held=held and held + (_BY_A_REBUILD if choice.needs_run else ""),
            throttled=attachment.slow_lane.throttled if attachment and attachment.slow_lane else None,
        )


class Heartbeats:
    def __init__(self, name: str, host: Host) -> None:
        self._name, self._host = name, host
        self._unstored = Stats()
        self._logged_gap: str | None = None
        self._stored: tuple[Facts, object] | None = None
        self._stored_at = -math.inf

    def count(self, stats: Stats) -> None:
        self._unstored.add(stats)

    def is_due(self, facts: Facts, attachment: Attachment | None) -> bool:
        since = time.monotonic() - self._stored_at
        return since >= INTERVAL or (since >= MIN_INTERVAL and (facts, _pace(attachment)) != self._stored)

    def note_try(self, facts: Facts, attachment: Attachment | None = None) -> None:
        """Put the next heartbeat off, also if this one fails."""
        self._stored, self._stored_at = (facts, _pace(attachment)), time.monotonic()

    def store(self, ctx: JobContext | None, live: Generation | None, facts: Facts) -> None:
        """Store a heartbeat while no lanes run. The position stays, with the slow lane's cursor."""
        if ctx and live and live.position:
            cursor = live.position.follower and live.position.follower.cursor
            self._store(ctx, live, live.position, facts, cursor=cursor)

    def store_progress(
        self,
        ctx: JobContext,
        attachment: Attachment,
        facts: Facts,
        continues_in: Callable[[Generation | None], bool],
        *,
        asks_source: bool,
    ) -> Generation | None:
        """Store the lanes' position, and return the generation with it. None if that is no longer theirs.

        This overwrites the position of a run that stores between this read and write: `run/overwrites.py`.
        """
        self.note_try(facts, attachment)
        delivery, queue = attachment.delivery, attachment.queue
        # In this order: all that the checkpoint covers is in the stats, and is made durable before it counts.
        checkpoint, deleted = queue.checkpoint(), delivery.deleted
        self.count(queue.take_stats())
        total, known = self._unstored, delivery.live
        has_changed = bool(total.written or total.deleted)
        if ctx.comparable and has_changed:
            ctx.comparable.refresh(known.name)
        is_counted = has_changed or total.rejected or not delivery.counted_at
        counts = None
        if is_counted or time.monotonic() - delivery.counted_at >= IDLE_COUNT_INTERVAL:
            counts = _count(ctx, attachment, checkpoint, asks_source=asks_source)
        live = ctx.target.live()
        if not (live and live.position and continues_in(live)):
            return None
        if attachment.see(live):
            # Another run may have removed documents since they were counted.
            counts = None
        documents, rejects = counts or (live.position.documents, live.position.rejects)
        position = after_following(live, total, documents, rejects)
        if has_changed:
            position.token = f"{delivery.token}-{time.time():.3f}"
        if not queue.gap:
            position = _advanced(ctx, position, checkpoint.point, delivery.limits)
        cursor = None if queue.gap else checkpoint.cursor
        delivery.live = self._store(ctx, live, position, facts, cursor=cursor, queued=queue.keys_left)
        if counts:
            delivery.counted, delivery.counted_at = (documents or 0) + deleted, time.monotonic()
            delivery.has_rejects |= bool(rejects)
        return delivery.live

    def _store(
        self, ctx: JobContext, live: Generation, position: Position, facts: Facts, **more: Any
    ) -> Generation:
        lag = _age(position.as_of) + (position.replica_lag or 0.0)
        said: dict[str, Any] = {
            name: self._host.masked(text) for name, text in asdict(facts).items() if isinstance(text, str)
        }
        heartbeat = Follower(datetime.now(UTC), round(lag, 3), has_stopped=facts.has_stopped, **said | more)
        # Only a run closes a gap, and some are known from the heartbeat alone.
        heartbeat.gap = heartbeat.gap or (position.follower.gap if position.follower else None)
        position = replace(position, follower=heartbeat)
        if self._unstored.written or self._unstored.dropped:
            position.code = written_by(ctx, position)
        assert ctx.updatable
        ctx.updatable.store_position(live.name, position)
        # From its end. Stores without a pause, into a slow target, would overwrite every run's position.
        self._stored_at = time.monotonic()
        total, self._unstored = self._unstored, Stats()
        if facts.gap and facts.gap != self._logged_gap:
            log.info(
                "%s: following on, and asking for a run that visits every key, since %s.",
                self._name,
                facts.gap,
            )
        self._logged_gap = facts.gap
        if total.read or total.deleted:
            log.info("%s: followed: %s; %.1f s behind.", self._name, counts(total), lag)
        self._host.report(self._name, total, position)
        return replace(live, position=position)


def _count(
    ctx: JobContext, attachment: Attachment, checkpoint: Checkpoint, *, asks_source: bool
) -> tuple[int | None, int]:
    """Count the documents and the rejects. Take it for a gap if something else has removed some."""
    live = attachment.delivery.live
    if asks_source and not checkpoint.gap and attachment.delivery.counted_at:
        # This records the source's replicas and transactions, by which it is recognized after a failover.
        admit_source(ctx, live)
        ctx.release()
        if (now := ctx.target.live()) and now.name == live.name and (why := why_no_sync_will_do(ctx, now)):
            attachment.delivery.add_gap(why)
    return ctx.comparable.count(live.name) if ctx.comparable else None, rejects_after(ctx, live)


def _advanced(
    ctx: JobContext, stored: Position, point: Point, limits: tuple[list[str], list[str]] | None
) -> Position:
    source = point.position
    if isinstance(ctx.source, Followable):
        source = ctx.source.with_later_watermark(source, stored.source)
    unseen, untraced = limits or (stored.unseen, stored.untraced)
    return replace(
        stored,
        source=source,
        as_of=point.as_of,
        replica_lag=point.replica_lag,
        origins=ctx.origins or stored.origins,
        unseen=unseen,
        untraced=untraced,
    )


def _pace(attachment: Attachment | None) -> tuple[bool, bool] | None:
    """Tell whether the lanes have caught up since they began, and whether they lag now."""
    if not attachment:
        return None
    as_of = attachment.queue.checkpoint().point.as_of
    return as_of > attachment.began_at, _age(as_of) > NOTABLE_LAG + attachment.poll_seconds


def _age(time: datetime) -> float:
    return max(0.0, (datetime.now(UTC) - time).total_seconds())
