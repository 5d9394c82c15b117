"""Reads a run and its splits from what the tasks stored in Airflow's database."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec
from airflow.models import DagRun, TaskInstance
from airflow.models.xcom import XComModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from rowferry.airflow import broken
from rowferry.airflow.compat import stored_task_state
from rowferry.airflow.page.health import EndedRun, params_of
from rowferry.airflow.task_keys import CHECKPOINT_KEY, FAILURE_KEY, PLAN_KEY
from rowferry.core.task_messages import Plan
from rowferry.model.modes import Mode
from rowferry.model.scopes import Backfill
from rowferry.model.stats import AuditStats, Stats
from rowferry.sources.base import Split
from rowferry.state.records import Outcome

T = TypeVar("T")
_RETURNED = "return_value"


@dataclass(frozen=True)
class RunView:
    id: str
    state: str
    began: datetime | None
    seconds: float | None
    plan: Plan | None
    # None until the run has published.
    outcome: Outcome | None
    # The keys that the run was narrowed to.
    backfill: Backfill | None

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def mode(self) -> str | None:
        if self.plan and self.plan.mode is Mode.AUDIT:
            return Mode.AUDIT.value
        return "backfill" if self.backfill else self.plan.mode.value if self.plan else None


@dataclass(frozen=True)
class SplitView:
    number: int
    label: str
    state: str
    expected: int
    stats: Stats

    @property
    def share(self) -> float:
        """The fraction that is done. The expected rows are an estimate, so only success gives 1."""
        if self.state == "success":
            return 1.0
        return min(self.stats.read / self.expected, 0.99) if self.expected else 0.0

    @property
    def rate(self) -> float:
        return self.stats.read / self.stats.seconds if self.stats.seconds else 0.0


@dataclass(frozen=True)
class Failure:
    # None if the reason is only in the task's log.
    reason: str | None
    # Task ids with their map indexes.
    tasks: list[tuple[str, int]]

    @property
    def is_of_a_broken_job(self) -> bool:
        return self.tasks == [(broken.TASK_ID, -1)]


class _Progress(msgspec.Struct):
    """The part of a split's result or checkpoint that every release has written."""

    token: str
    stats: AuditStats = msgspec.field(default_factory=AuditStats, name="tally")


def recent_runs(session: Session, dag_id: str, *conditions: Any, limit: int) -> list[DagRun]:
    """Return the DAG's runs that meet the conditions, the newest first."""
    query = select(DagRun).where(DagRun.dag_id == dag_id, *conditions)
    return list(session.scalars(query.order_by(DagRun.id.desc()).limit(limit)))


def ended_runs(session: Session, dag_id: str, *, limit: int) -> list[EndedRun]:
    """Return the DAG's finished runs, the newest first, without Airflow's backfills.

    The runs of a broken job are left out too: they touched nothing, and mending its file makes them good.
    """
    was_broken = select(TaskInstance.id).filter_by(
        dag_id=dag_id, run_id=DagRun.run_id, task_id=broken.TASK_ID, state="failed"
    )
    query = select(DagRun.run_id, DagRun.state, DagRun.conf).where(
        DagRun.dag_id == dag_id,
        DagRun.state.in_(("success", "failed")),
        DagRun.run_type != "backfill",
        ~was_broken.exists(),
    )
    return [EndedRun(*row) for row in session.execute(query.order_by(DagRun.id.desc()).limit(limit))]


def view_of(session: Session, run: DagRun) -> RunView:
    began, plan = run.start_date, _xcoms(session, run, "plan", PLAN_KEY, Plan).get(-1)
    scope = getattr(plan or params_of(run.conf), "scope", None)
    return RunView(
        id=run.run_id,
        state=str(run.state),
        began=began or run.queued_at,
        seconds=((run.end_date or datetime.now(UTC)) - began).total_seconds() if began else None,
        plan=plan,
        outcome=_xcoms(session, run, "publish", _RETURNED, Outcome).get(-1),
        backfill=scope if isinstance(scope, Backfill) else None,
    )


def task_states(session: Session, run: DagRun) -> dict[tuple[str, int], str]:
    """Return the state of each task, by task id and map index."""
    columns = select(TaskInstance.task_id, TaskInstance.map_index, TaskInstance.state)
    rows = session.execute(
        columns.where(TaskInstance.dag_id == run.dag_id, TaskInstance.run_id == run.run_id)
    )
    return {(task_id, index): str(state or "waiting") for task_id, index, state in rows}


def failures_of(session: Session, run: DagRun, states: dict[tuple[str, int], str]) -> list[Failure]:
    """Return the run's failed tasks, grouped by reason."""
    failed = sorted(task for task, state in states.items() if state in ("failed", "up_for_retry"))
    reasons = {task: _stored(session, run, task, FAILURE_KEY) for task in {task for task, _ in failed}}
    by_reason: dict[str | None, list[tuple[str, int]]] = {}
    for task, index in failed:
        reason = reasons[task].get(index)
        by_reason.setdefault(decoded(reason, str) or reason, []).append((task, index))
    return [Failure(reason, tasks) for reason, tasks in by_reason.items()]


def splits_of(
    session: Session, run: DagRun, plan: Plan, states: dict[tuple[str, int], str]
) -> list[SplitView]:
    results = _xcoms(session, run, "load", _RETURNED, _Progress)
    views = []
    for number, split in enumerate(_xcoms(session, run, "plan", _RETURNED, list[Split]).get(-1, ())):
        state = states.get(("load", number), "waiting")
        progress = results.get(number)
        if progress is None and state not in ("waiting", "upstream_failed"):
            progress = decoded(stored_task_state(session, run, "load", number, CHECKPOINT_KEY), _Progress)
        # After the tasks were cleared, the store still holds the previous plan's counts.
        stats = progress.stats if progress and progress.token == plan.token else Stats()
        views.append(SplitView(number, split.label, state, split.rows, stats))
    return views


def _xcoms(session: Session, run: DagRun, task_id: str, key: str, kind: type[T]) -> dict[int, T]:
    stored = _stored(session, run, task_id, key)
    return {
        index: message for index, value in stored.items() if (message := decoded(value, kind)) is not None
    }


def _stored(session: Session, run: DagRun, task_id: str, key: str) -> dict[int, Any]:
    """Return a task's raw XComs under this key, by map index."""
    rows = session.execute(
        select(XComModel.map_index, XComModel.value).where(
            XComModel.dag_run_id == run.id, XComModel.task_id == task_id, XComModel.key == key
        )
    )
    return dict(rows.tuples().all())


def decoded(stored: Any, kind: type[T]) -> T | None:
    """Decode a stored value. Return None if another release wrote it, or a custom XCom backend holds it."""
    try:
        given = msgspec.json.decode(stored) if isinstance(stored, str) else stored
        return msgspec.convert(given, kind)
    except (msgspec.MsgspecError, KeyError, TypeError):
        return None
