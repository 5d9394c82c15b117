"""A job's follower for the templates: the verdict on its health, and its DAG."""

from dataclasses import dataclass

from rowferry.airflow.job_summary import JobSummary
from rowferry.airflow.page.background_queries import Answer
from rowferry.airflow.page.follower_dag import FollowerDag
from rowferry.inspect.health import FollowerState, Health, judge
from rowferry.inspect.status import Status
from rowferry.state.records import Follower

_TONES = {None: "", FollowerState.FOLLOWING: "success", FollowerState.FAILED: "failed"}


@dataclass(frozen=True)
class FollowerView:
    # None for a follower that runs only in a terminal.
    dag: FollowerDag | None
    # Without a state while the engine does not answer.
    health: Health
    heartbeat: Follower | None = None

    @property
    def label(self) -> str:
        return self.health.summary or "follower not known"

    @property
    def tone(self) -> str:
        return _TONES.get(self.health.follower, "warn")

    @property
    def held(self) -> str | None:
        """Why deletions are held, unless the verdict's reason says so."""
        held = self.heartbeat.held if self.heartbeat and self.health.holds_deletions else None
        return None if not held or held in (self.health.reason or "") else held

    @property
    def is_troubled(self) -> bool:
        if self.health.follower is FollowerState.STOPPED:
            return bool(self.dag or self.held)
        return self.health.follower not in (None, FollowerState.FOLLOWING)

    @property
    def is_changing(self) -> bool:
        """Whether its DAG was paused or unpaused, and the follower has yet to do as it was told."""
        if self.dag is None:
            return False
        if self.health.follower is FollowerState.STOPPED:
            return self.dag.state in ("running", "idle", "pausing")
        recorded = self.dag.position and self.dag.position.follower
        return self.dag.state in ("paused", "pausing") and bool(recorded and recorded.is_running)


def follower_view(
    name: str, summary: JobSummary | None, dag: FollowerDag | None, answer: Answer[Status]
) -> FollowerView | None:
    """Take the verdict from the newer of two heartbeats: the one in the index, and the one in Airflow.

    Only an engine that answers now can show that an index is being delivered to.
    """
    live, view = answer.value, None
    if live and live.health.follower:
        view = FollowerView(dag, live.health, live.follower)
    if summary and dag:
        heartbeat = dag.position.follower if dag.position else None
        recorded = FollowerView(dag, judge(name, summary.as_job(), dag.position), heartbeat)
        if not summary.is_index:
            return recorded
        is_newer = heartbeat and not (live and live.follower and live.follower.seen_at >= heartbeat.seen_at)
        if is_newer and not recorded.health.is_delivering:
            return recorded
    if view and not (view.health.is_delivering and answer.is_awaited):
        return view
    return FollowerView(dag, Health()) if dag or view else None
