"""Where a job's next lanes start, and whether the generation is still the one that the last ones wrote to."""

from collections import defaultdict
from datetime import datetime

from rowferry.core.context import JobContext
from rowferry.core.deletions_context import DeletionsContext
from rowferry.follow.activity import Activity
from rowferry.follow.queue import Checkpoint, Gap
from rowferry.run.planning.source_check import origins_of
from rowferry.run.positions import is_written_over, why_no_sync_will_do
from rowferry.sources.tail import Point
from rowferry.state.records import Generation


class Continuity:
    """What an applier remembers of its target from one attachment to the next."""

    def __init__(self) -> None:
        # As it was last seen.
        self.live: Generation | None = None
        # Where the next lanes start, if that is further than the stored position.
        self.resume: Checkpoint | None = None
        # How far the last fast lane had come, for a target whose own position is void.
        self.reached: Point | None = None
        # By the definition that the lanes built.
        self.activities: defaultdict[str, Activity] = defaultdict(Activity)

    def forget_target(self) -> None:
        self.live = self.resume = None
        self.activities.clear()

    def holds_in(self, ctx: JobContext | None, live: Generation | None, gap: Gap | None) -> bool:
        """Tell whether the generation is still the one that was last seen, with all that it held then."""
        known = self.live
        if not (live and known and ctx):
            return live is known
        if _stamp(live) != _stamp(known) or is_written_over(ctx, known, live):
            return False
        if not (live.position and known.position):
            return True
        if gap:
            # The stored position stays before the gap, until a run has closed it.
            return _progress(live) == _progress(known)
        return live.position.as_of >= known.position.as_of

    def start_in(self, ctx: JobContext, live: Generation) -> Checkpoint:
        position = live.position
        assert position
        cursor = position.follower and position.follower.cursor
        stored = Point(position.source, position.as_of, position.replica_lag)
        start = self.resume or Checkpoint(
            self.reached if position.source is None and self.reached else stored,
            cursor if cursor and cursor.as_of == position.as_of else None,
        )
        if isinstance(ctx, DeletionsContext):
            gap: str | None = "only deletions could be delivered for a while"
        elif position.source is not None and self._may_have_mixed(ctx, position.reconciled_at):
            gap = "it may have written documents of the earlier definition after the rebuild had begun"
        else:
            gap = why_no_sync_will_do(ctx, live)
        return Checkpoint(start.point, None, Gap(gap)) if gap else start

    def _may_have_mixed(self, ctx: JobContext, since: datetime) -> bool:
        """Tell whether lanes of another definition have written in place since this time."""
        return bool(ctx.in_place) and any(
            activity.has_written_since(since) and not ctx.definition.fits(definition)
            for definition, activity in self.activities.items()
        )


def _stamp(generation: Generation) -> tuple[object, ...]:
    """Return a value that changes when the generation is replaced or rebuilt, or its source is moved."""
    state, position, origins = generation.state, generation.position, origins_of(generation)
    has_position = position is not None, bool(position and position.source is not None)
    moved_at = origins and origins.moved_at
    return generation.name, generation.fault, state.published_at, state.definition, moved_at, has_position


def _progress(generation: Generation) -> tuple[object, ...]:
    position = generation.position
    return (position.as_of, position.reconciled_at) if position else ()
