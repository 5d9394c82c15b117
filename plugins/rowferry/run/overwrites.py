"""Finds out whether a follower's heartbeat has overwritten the position that a run has just stored.

1. The follower reads the position.
2. The run stores its own, with the next revision.
3. The follower stores what it read, with its heartbeat.

No target can compare and swap. But a follower stores one heartbeat at a time, so the next one tells.
"""

import time

from rowferry.core.context import JobContext
from rowferry.core.task_messages import Plan
from rowferry.state.records import Generation, Position

# Together they outlast the interval between a follower's heartbeats.
POLLS, POLL_SECONDS = 48, 0.25


def overwritten_by_heartbeat(
    ctx: JobContext, plan: Plan, before: Generation, stored: Position
) -> Generation | None:
    """Wait for a running follower's next heartbeat, and return the generation if that has undone `stored`."""
    beat = stored.follower
    if not (beat and beat.is_running and before.position and _must_last(plan, before.position, stored)):
        return None
    for _ in range(POLLS):
        time.sleep(POLL_SECONDS)
        live = ctx.target.live()
        if not (live and live.name == before.name and (now := live.position) and now.follower):
            break
        if now.follower.seen_at != beat.seen_at:
            return live if now.revision < stored.revision else None
    return None


def _must_last(plan: Plan, before: Position, stored: Position) -> bool:
    """Tell whether more would be lost than the work of a sync, which the follower does anyway."""
    has_shrunk = not plan.baseline.documents and (stored.documents or 0) < (before.documents or 0)
    return plan.visits_all or has_shrunk or stored.code != before.code
