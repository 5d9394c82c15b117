"""Reads Rowferry's jobs from Airflow's database."""

from collections.abc import Iterable, Iterator

import msgspec
from airflow.models import DagModel, DagRun, DagTag
from airflow.models.serialized_dag import SerializedDagModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from rowferry.airflow.job_summary import JobSummary
from rowferry.airflow.page.engines import Index, ask
from rowferry.airflow.page.follower_dag import follower_dag_of
from rowferry.airflow.page.health import EndedRun, standing_failures, whole_runs
from rowferry.airflow.page.job_view import JobView
from rowferry.airflow.page.runs import RunView, ended_runs, recent_runs, view_of
from rowferry.inspect.reject_groups import count_rejects
from rowferry.inspect.status import status
from rowferry.model.modes import Mode
from rowferry.run.failures import failure_stands

RUNS_IN_THE_STRIP = 14
MAX_RUNS_CHECKED = 200


def job_names(session: Session) -> list[str]:
    tagged = select(DagModel.dag_id).join(DagTag).where(DagTag.name == "rowferry", ~DagModel.is_stale)
    return list(session.scalars(tagged.order_by(DagModel.dag_id)))


def job_of(session: Session, name: str) -> JobView | None:
    """Build a job's view. The query to its engine is started, and not waited for."""
    model, stored = session.get(DagModel, name), SerializedDagModel.get(name, session=session)
    if model is None or stored is None:
        return None
    tasks = stored.dag.task_dict
    summary = _summary(getattr(tasks.get("plan"), "doc_json", None))
    if summary is None and set(tasks) != {"broken"}:
        return None  # someone else's DAG with our tag
    history = recent_runs(session, name, limit=RUNS_IN_THE_STRIP)
    # Runs are queued, so the newest may not have started.
    begun = recent_runs(session, name, DagRun.state != "queued", limit=1) or history
    last = view_of(session, begun[0]) if begun else None
    follower_id = summary.as_job().follower_dag_id(name) if summary else None
    follower_dag = follower_dag_of(session, follower_id, name) if follower_id else None
    index = None
    if summary and summary.is_index:
        ended = max((run.end_date for run in (*history, *begun) if run.end_date), default=None)
        known = (ended, bool(last and last.outcome), follower_dag and follower_dag.facts)
        index = Index(name, summary, DagModel.get_team_name(name, session=session), known)
    whole = list(whole_runs(ended_runs(session, name, limit=MAX_RUNS_CHECKED)))
    deliveries = [run.id for run, mode in whole if run.state == "success" and mode is not Mode.AUDIT]
    failure = _failure(session, name, whole)
    unpublished = failure.plan.generation if failure and failure.plan and failure.plan.builds_anew else None
    return JobView(
        name=name,
        is_paused=model.is_paused,
        broken=None if summary else model.description,
        summary=summary,
        index=index,
        question=ask(index, status) if index else None,
        history=history,
        last=last,
        last_delivery=next(
            (run for run in _views(session, name, deliveries[:3]) if run.outcome and not run.outcome.is_held),
            None,
        ),
        failure=failure,
        unpublished_question=ask(index, count_rejects, unpublished) if index and unpublished else None,
        follower_dag=follower_dag,
    )


def _views(session: Session, name: str, run_ids: Iterable[str]) -> Iterator[RunView]:
    for run_id in run_ids:
        yield from (
            view_of(session, run) for run in recent_runs(session, name, DagRun.run_id == run_id, limit=1)
        )


def _failure(session: Session, name: str, whole: list[tuple[EndedRun, Mode]]) -> RunView | None:
    for run, mode in standing_failures(whole):
        for view in _views(session, name, [run.id]):
            if failure_stands(mode, has_plan=bool(view.plan)):
                return view
    return None


def _summary(text: str | None) -> JobSummary | None:
    try:
        return msgspec.json.decode(text or "", type=JobSummary)
    except msgspec.MsgspecError:
        return None
