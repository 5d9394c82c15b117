"""How each job stands: what Airflow recorded, and what its index says."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

import msgspec
import pendulum
from airflow.configuration import conf
from airflow.models import DagModel, DagRun, DagTag
from airflow.models.serialized_dag import SerializedDagModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from rowferry.airflow.outline import Outline
from rowferry.airflow.page.engines import Answer, Index, Question, ask
from rowferry.airflow.page.runs import RunView, last_followed, recent_runs, view_of
from rowferry.airflow.page.schedule import is_overdue
from rowferry.modes import Mode
from rowferry.run.status import Status, status
from rowferry.state import Follower, Position

RUNS_IN_THE_STRIP = 14


@dataclass(frozen=True)
class JobView:
    name: str
    is_paused: bool
    # Why the job file is refused.
    broken: str | None
    outline: Outline | None
    index: Index | None
    question: Question[Status] | None
    # The newest first.
    history: list[DagRun]
    last: RunView | None
    last_delivery: RunView | None
    # What the follower last told Airflow.
    followed: Position | None

    @property
    def answer(self) -> Answer[Status]:
        return self.question.answer() if self.question else Answer()

    @property
    def is_asking(self) -> bool:
        return self.question is not None and self.answer == Answer()

    @property
    def fresh_as_of(self) -> datetime | None:
        """Everything that the source held at this time has arrived."""
        if live := self.answer.value:
            return live.fresh_as_of
        plan = self.last_delivery.plan if self.last_delivery else None
        times = [plan.started_at] if plan and plan.mode is not Mode.ROLLBACK else []
        return max(times + ([self.followed.as_of] if self.followed else []), default=None)

    @property
    def follower(self) -> Follower | None:
        known = self.answer.value or self.followed
        return known.follower if known else None

    @property
    def is_not_followed(self) -> bool:
        is_wanted = self.outline and self.outline.follows and self.fresh_as_of
        return bool(is_wanted) and not (self.follower and self.follower.is_keeping_up)

    @property
    def unseen(self) -> list[str]:
        known = self.answer.value or (self.last_delivery and self.last_delivery.plan)
        return known.unseen if known else []

    @property
    def documents(self) -> int | None:
        if live := self.answer.value:
            return live.documents
        run = self.last_delivery
        if run and run.outcome and run.plan and run.plan.visits_all:
            return run.outcome.total.held or run.outcome.total.written
        return None

    @property
    def rejects(self) -> int | None:
        if live := self.answer.value:
            return live.rejects
        # Only an index keeps a ledger. For the other targets, these are the last run's.
        outcome = self.last_delivery.outcome if self.last_delivery and not self.index else None
        return outcome.total.rejected if outcome else None

    @property
    def is_overdue(self) -> bool:
        if not (self.outline and self.outline.cron and self.fresh_as_of) or self.is_paused:
            return False
        zone = conf.get("core", "default_timezone", fallback="utc")
        now = pendulum.now("local" if zone == "system" else zone)
        return is_overdue(self.outline.cron, self.fresh_as_of, now)

    @property
    def problem(self) -> str | None:
        live = self.answer.value
        return self.broken or self.answer.error or " ".join(live.problems if live else ())

    @property
    def needs_attention(self) -> bool:
        has_failed = self.last is not None and self.last.state == "failed"
        return bool(self.problem or has_failed or self.is_overdue or self.is_not_followed or self.rejects)


def job_names(session: Session) -> list[str]:
    tagged = select(DagModel.dag_id).join(DagTag).where(DagTag.name == "rowferry", ~DagModel.is_stale)
    return list(session.scalars(tagged.order_by(DagModel.dag_id)))


def jobs_of(session: Session, names: Collection[str]) -> list[JobView]:
    """All engines are asked before any is waited for."""
    return [job for name in names if (job := _job(session, name))]


def _job(session: Session, name: str) -> JobView | None:
    model, stored = session.get(DagModel, name), SerializedDagModel.get(name, session=session)
    if model is None or stored is None:
        return None
    tasks = stored.dag.task_dict
    outline = _outline(getattr(tasks.get("plan"), "doc_json", None))
    if outline is None and set(tasks) != {"broken"}:
        return None  # someone else's DAG with our tag
    index = None
    if outline and outline.is_index:
        index = Index(name, outline.target, DagModel.get_team_name(name, session=session))
    history = recent_runs(session, name, most=RUNS_IN_THE_STRIP)
    # Runs wait their turn, so the newest may not have begun.
    begun = recent_runs(session, name, DagRun.state != "queued", most=1) or history
    successes = recent_runs(session, name, DagRun.state == "success", most=RUNS_IN_THE_STRIP)
    return JobView(
        name=name,
        is_paused=model.is_paused,
        broken=None if outline else model.description,
        outline=outline,
        index=index,
        question=ask(index, status) if index else None,
        history=history,
        last=view_of(session, begun[0]) if begun else None,
        last_delivery=next(filter(_moved_the_state, (view_of(session, run) for run in successes)), None),
        followed=last_followed(session, name) if outline and outline.follows else None,
    )


def _moved_the_state(run: RunView) -> bool:
    return run.outcome is not None and run.mode not in (None, "audit", "backfill")


def _outline(text: str | None) -> Outline | None:
    try:
        return msgspec.json.decode(text or "", type=Outline)
    except msgspec.MsgspecError:
        return None
