"""The page's routes, and their access checks."""

import logging
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import quote

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models import DagModel, DagRun
from airflow.utils.session import create_session
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, StreamingResponse
from sqlalchemy.orm import Session
from starlette.exceptions import HTTPException

from rowferry.airflow.page.engines import answer_now
from rowferry.airflow.page.job_view import JobView
from rowferry.airflow.page.jobs import job_names, job_of
from rowferry.airflow.page.rejects import rejects_of
from rowferry.airflow.page.rendering import render, render_list
from rowferry.airflow.page.runs import failures_of, recent_runs, splits_of, task_states, view_of
from rowferry.inspect.reject_groups import rejects_as_lines
from rowferry.model.stats import AuditStats

log = logging.getLogger(__name__)

# The page shows what these parts of a DAG hold, so it asks for the same rights as Airflow's own pages.
_FOR_THE_LIST = (None, DagAccessEntity.RUN)
_FOR_A_RUN = (*_FOR_THE_LIST, DagAccessEntity.TASK_INSTANCE, DagAccessEntity.XCOM)
_UNCACHED = {"Cache-Control": "no-store"}

app = FastAPI(openapi_url=None)


@app.get("/")
def all_jobs(request: Request, user: GetUserDep) -> Response:
    with create_session(scoped=False) as session:
        names = [name for name in job_names(session) if _may_read(session, user, name, _FOR_THE_LIST)]
    # Start the queries to all engines before waiting for any.
    jobs: list[tuple[str, JobView | None]] = []
    for name in names:
        try:
            with create_session(scoped=False) as session:
                jobs += [(name, job)] if (job := job_of(session, name)) else []
        except Exception:
            log.exception("Can't read job '%s'.", name)
            jobs.append((name, None))
    return _page(request, partial(render_list, jobs))


@app.get("/jobs/{name}")
def one_job(request: Request, user: GetUserDep, name: str, run: str | None = None) -> Response:
    with create_session(scoped=False) as session:
        job = _job(session, user, name)
        wanted = run or (job.last and job.last.id)
        found = _run(session, name, wanted) if wanted else None
        shown = view_of(session, found) if found else None
        states = task_states(session, found) if found else {}
        splits = splits_of(session, found, shown.plan, states) if found and shown and shown.plan else []
        failures = failures_of(session, found, states) if found else []
    total = AuditStats()
    for split in splits:
        total.add(split.stats)
    rejects = rejects_of(job, shown, splits)
    values = {
        "job": job,
        "run": shown,
        "splits": splits,
        "total": shown.outcome.total if shown and shown.outcome else total,
        "failures": failures,
        "rejects": rejects,
        "is_busy": job.is_busy or rejects.is_awaited or bool(shown and shown.is_active),
    }
    return _page(request, partial(render, "job.html", **values))


@app.get("/jobs/{name}/rejects")
def all_rejects(user: GetUserDep, name: str, run: str | None = None) -> Response:
    """Stream the rejects of the live generation, or of the one that the run wrote to."""
    with create_session(scoped=False) as session:
        job = _job(session, user, name)
        plan = view_of(session, _run(session, name, run)).plan if run else None
    if not job.index or (run and not plan):
        raise HTTPException(404, "There is no list of rejects. Only a run into a search target keeps one.")
    if job.answer.error:
        raise HTTPException(503, job.answer.error)
    answer = answer_now(job.index, rejects_as_lines, plan.generation if plan else None)
    if answer.value is None:
        raise HTTPException(503, answer.error)
    saved_as = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}-rejects.jsonl"}
    return StreamingResponse(answer.value, media_type="application/x-ndjson", headers=_UNCACHED | saved_as)


@app.exception_handler(Exception)
@app.exception_handler(HTTPException)
def refusal(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        error = HTTPException(500, "This page can't be shown. The reason is in the API server's log.")
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
    return _page(request, partial(render, "refusal.html", error=error, is_busy=False), error.status_code)


def _job(session: Session, user: Any, name: str) -> JobView:
    """Return the job's view. Rights are checked first, so that a 403 does not reveal whether it exists."""
    if not _may_read(session, user, name, _FOR_A_RUN):
        raise HTTPException(403, "You need the right to read this DAG, its runs, tasks and XComs.")
    if job := name in job_names(session) and job_of(session, name):
        return job
    raise HTTPException(404, "There is no such Rowferry job. Its file may have been renamed or removed.")


def _run(session: Session, name: str, run_id: str) -> DagRun:
    for run in recent_runs(session, name, DagRun.run_id == run_id, limit=1):
        return run
    raise HTTPException(404, "This job has no such run.")


def _may_read(session: Session, user: Any, name: str, parts: tuple[DagAccessEntity | None, ...]) -> bool:
    dag = DagDetails(id=name, team_name=DagModel.get_team_name(name, session=session))
    manager = get_auth_manager()
    return all(
        manager.is_authorized_dag(method="GET", access_entity=part, details=dag, user=user) for part in parts
    )


def _page(request: Request, write: Callable[..., str], status: int = 200) -> Response:
    nonce = secrets.token_urlsafe()
    home = request.scope["root_path"]
    # A refresh is parsed under the policy of the page that is open, which would refuse a new nonce.
    text = write(
        nonce=None if "rowferry-refresh" in request.headers else nonce,
        home=home,
        airflow=home.rpartition("/")[0],
    )
    policy = (
        f"default-src 'none'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    )
    return HTMLResponse(text, status, _UNCACHED | {"Content-Security-Policy": policy})
