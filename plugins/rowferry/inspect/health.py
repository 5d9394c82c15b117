"""The verdict on a job's health, which `status`, the page and the metrics only display."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any

from msgspec import Struct

from rowferry.core.wording import time_in_words
from rowferry.job.model import Job
from rowferry.model.modes import Mode
from rowferry.state.records import FailedRun, Follower, Position

# A follower is behind once a commit has waited this long, or this much longer than a polling job's interval.
BEHIND_AFTER = timedelta(seconds=5)
UNKNOWN_LAG = (
    "Freshness is unknown, since a replica can't tell how far it is behind its primary. Start its "
    "replication, or grant the login REPLICATION CLIENT (on MariaDB, SLAVE MONITOR; on PostgreSQL, "
    "pg_read_all_stats)."
)


class FollowerState(StrEnum):
    FOLLOWING = "following"
    BEHIND = "behind"
    WAITING = "waiting"
    STOPPED = "stopped"
    FAILED = "failed"


class Health(Struct, kw_only=True):
    """Whether all is well with a job, and if not, why."""

    # None for a job that has no follower, and is not meant to.
    follower: FollowerState | None = None
    # Why the follower is in that state, and the way out, in sentences.
    reason: str | None = None
    # About how many documents wait in the slow lane of a follower that runs.
    queued: int = 0
    # Both are None if nothing is live, or a replica could not tell its own lag.
    fresh_as_of: datetime | None = None
    lag_seconds: float | None = None
    is_blocked: bool = False
    holds_deletions: bool = False
    failed_runs: list[FailedRun] = []
    # What makes the job unhealthy, each with its way out.
    faults: list[str] = []

    @property
    def is_healthy(self) -> bool:
        return not self.faults

    @property
    def failed_run(self) -> FailedRun | None:
        return next((run for run in self.failed_runs if run.mode is not Mode.AUDIT), None)

    @property
    def failed_audit(self) -> FailedRun | None:
        return next((run for run in self.failed_runs if run.mode is Mode.AUDIT), None)

    @property
    def is_delivering(self) -> bool:
        """Whether a follower runs, and nothing stands in its way."""
        return self.follower in (FollowerState.FOLLOWING, FollowerState.BEHIND)

    @property
    def summary(self) -> str | None:
        """The follower's state in a few words. Only a follower that delivers has its lag among them."""
        if not self.is_delivering or self.lag_seconds is None:
            return self.follower and self.follower.value
        queued = f", {self.queued:,} queued" if self.queued else ""
        if self.follower is FollowerState.FOLLOWING:
            return f"following, {self.lag_seconds:.1f} s behind{queued}"
        return f"behind by {self.lag_seconds:,.1f} s{queued}"


def judge(
    name: str,
    job: Job,
    position: Position | None,
    failed_runs: Sequence[FailedRun] = (),
    heartbeat: Follower | None = None,
) -> Health:
    """Judge a job by what is stored. Of the job, only `follow` and `follower` are read.

    `heartbeat` stands in for the position's own, for a follower that has nowhere to store one yet.
    """
    heartbeat = (position and position.follower) or heartbeat
    health = Health(failed_runs=list(failed_runs), faults=[_about_run(name, run) for run in failed_runs])
    if position:
        health.fresh_as_of, health.lag_seconds = fresh_as_of(position), lag_seconds(position)
    if heartbeat is None:
        if job.follow:
            health.follower = FollowerState.STOPPED
            # Before the first run it has nowhere to store a heartbeat.
            later = "" if position else ", as none can until a run of the job has succeeded"
            health.reason = f"No follower has reported yet{later}. {_how_to_start(name, job)}"
        return health

    health.follower, health.reason = _state_of(name, job, heartbeat, health.lag_seconds)
    if health.follower is FollowerState.FAILED:
        health.faults.append(f"The follower failed. {health.reason}")
    if heartbeat.is_running:
        health.queued = heartbeat.queued
        if heartbeat.blocked:
            health.is_blocked = True
            health.faults.append(f"The follower can't deliver. {heartbeat.blocked}")
    if heartbeat.held and (heartbeat.is_running or not _has_run_since(position, heartbeat.seen_at)):
        health.holds_deletions = True
        health.faults.append(f"Deletions are held. {heartbeat.held}")
    return health


def fresh_as_of(position: Position) -> datetime | None:
    """Return the time up to which the primary's commits have arrived, as far as a sync can see them."""
    if position.source is None and position.outcome is None:
        # Only backfills have run, which vouch for no other key.
        return None
    if position.replica_lag is None:
        return None
    # A watermark allows for the lag already.
    return watermark(position.source) or position.as_of - timedelta(seconds=position.replica_lag)


def lag_seconds(position: Position) -> float | None:
    """Return how long a commit may have been waiting.

    A follower delivers more often than it stores its position, so its own word counts while it delivers.
    """
    fresh, heartbeat = fresh_as_of(position), position.follower
    if fresh is None:
        return None
    if heartbeat and heartbeat.is_running and not (heartbeat.blocked or heartbeat.held or heartbeat.gap):
        return max(heartbeat.lag_seconds, position.replica_lag or 0.0)
    return round(max(0.0, (datetime.now(UTC) - fresh).total_seconds()), 3)


def watermark(source_position: Any) -> datetime | None:
    """Return a source's position if it is a time."""
    try:
        time = datetime.fromisoformat(source_position)
    except (TypeError, ValueError):
        return None
    return time if time.tzinfo else None


def _state_of(
    name: str, job: Job, heartbeat: Follower, lag: float | None
) -> tuple[FollowerState, str | None]:
    if heartbeat.has_stopped:
        return (
            FollowerState.STOPPED,
            f"It was stopped at {time_in_words(heartbeat.seen_at)}. {_how_to_start(name, job)}",
        )
    if heartbeat.failure:
        return FollowerState.FAILED, heartbeat.failure
    if not heartbeat.is_recent:
        return FollowerState.FAILED, (
            f"It has been silent since {time_in_words(heartbeat.seen_at)}, so it was killed, or can't reach "
            f"the target. See its log. {_how_to_start(name, job)}"
        )
    gap = heartbeat.gap and (
        f"It waits for a run that visits all rows, since {heartbeat.gap}."
        + (
            ""
            if heartbeat.outdated
            else f" It asks for one itself, and `rowferry run {name}` starts one at once."
        )
    )
    if reasons := list(filter(None, [heartbeat.blocked, heartbeat.held, gap, heartbeat.outdated])):
        return FollowerState.WAITING, " ".join(reasons)
    if lag is None:
        return FollowerState.BEHIND, " ".join(filter(None, [UNKNOWN_LAG, heartbeat.throttled]))
    allowed = BEHIND_AFTER + (job.follow if isinstance(job.follow, timedelta) else timedelta())
    state = FollowerState.BEHIND if lag > allowed.total_seconds() else FollowerState.FOLLOWING
    return state, heartbeat.throttled


def _has_run_since(position: Position | None, time: datetime) -> bool:
    """Tell whether a run that began after this time has delivered all that was due."""
    outcome = position and position.outcome
    if not outcome or outcome.stale:
        return False
    return outcome.finished_at - timedelta(seconds=outcome.seconds) > time


def _how_to_start(name: str, job: Job) -> str:
    command = f"`rowferry follow {name}`"
    if dag_id := job.follower_dag_id(name):
        return f"To start it, unpause the DAG {dag_id}, or run {command}."
    return f"To start it, run {command}. Otherwise, the job's next run forgets it."


def _about_run(name: str, run: FailedRun) -> str:
    if run.mode is Mode.AUDIT:
        return (
            f"The last audit failed at {time_in_words(run.failed_at)}: {run.error} "
            f"This stands until `rowferry run {name} --mode audit` succeeds."
        )
    return f"The last run failed at {time_in_words(run.failed_at)}: {run.error}"
