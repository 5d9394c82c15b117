"""Reads what Airflow's database knows of the DAG that follows a job. Several jobs may share that DAG."""

from dataclasses import dataclass
from typing import Literal

from airflow.models import DagModel
from sqlalchemy.orm import Session

from rowferry.airflow.compat import stored_task_state
from rowferry.airflow.page.runs import decoded, recent_runs
from rowferry.airflow.task_keys import POSITIONS_KEY
from rowferry.state.records import Position


@dataclass(frozen=True)
class FollowerDag:
    id: str
    state: Literal["missing", "paused", "pausing", "running", "idle"]
    # The job's position, as the follower last stored it in Airflow.
    position: Position | None = None

    @property
    def facts(self) -> tuple[object, ...]:
        """What changes when the follower starts, stops or meets trouble, and not with each heartbeat."""
        beat = self.position and self.position.follower
        return self.state, beat and (beat.is_running, bool(beat.blocked), bool(beat.held), bool(beat.gap))


def follower_dag_of(session: Session, dag_id: str, job: str) -> FollowerDag:
    model = session.get(DagModel, dag_id)
    if model is None or model.is_stale:
        return FollowerDag(dag_id, "missing")
    # The newest run may not have stored a position yet.
    runs = recent_runs(session, dag_id, limit=2)
    stored = (stored_task_state(session, run, "follow", -1, POSITIONS_KEY) for run in runs)
    positions = ((decoded(each, dict[str, Position]) or {}).get(job) for each in stored)
    position = next(filter(None, positions), None)
    # Airflow 3.4 can drain a DAG, which pauses it once its run has ended.
    if getattr(model, "is_draining", False):
        return FollowerDag(dag_id, "pausing", position)
    is_running = bool(runs) and runs[0].state == "running"
    return FollowerDag(dag_id, "paused" if model.is_paused else "running" if is_running else "idle", position)
