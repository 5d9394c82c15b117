"""The page's two addresses, and who may read them."""

import secrets
from datetime import UTC, datetime, timedelta
from typing import Any

import humanize
import jinja2
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.models import DagModel, DagRun
from airflow.utils.session import create_session
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse
from sqlalchemy.orm import Session

from rowferry.airflow.page.jobs import job_names, jobs_of
from rowferry.airflow.page.rejects import rejects_of
from rowferry.airflow.page.runs import recent_runs, splits_of, task_states, view_of
from rowferry.run.wording import counts
from rowferry.tally import Tally

# The page shows what these parts of a DAG hold, so it asks for the same rights as Airflow's own pages.
_FOR_THE_LIST = (None, DagAccessEntity.RUN)
_FOR_A_RUN = (*_FOR_THE_LIST, DagAccessEntity.TASK_INSTANCE, DagAccessEntity.XCOM)

app = FastAPI(openapi_url=None)

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "number": lambda number: "\N{EN DASH}" if number is None else f"{number:,.0f}",
    "ago": lambda time: humanize.naturaltime(max(datetime.now(UTC) - time, timedelta(0))),
    "utc": lambda time: f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC",
    "lasting": lambda seconds: f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds))),
    "counts": counts,
}


@app.get("/")
def all_jobs(request: Request, user: GetUserDep) -> HTMLResponse:
    with create_session(scoped=False) as session:
        names = [name for name in job_names(session) if _may_read(session, user, name, _FOR_THE_LIST)]
        jobs = jobs_of(session, names)
    is_busy = any(job.is_asking or (job.last and job.last.is_active) for job in jobs)
    return _render(request, "jobs.html", jobs=jobs, is_busy=is_busy)


@app.get("/jobs/{name}")
def one_job(request: Request, user: GetUserDep, name: str, run: str | None = None) -> HTMLResponse:
    with create_session(scoped=False) as session:
        if not _may_read(session, user, name, _FOR_A_RUN):
            raise HTTPException(403, "You need the right to read this DAG, its runs, tasks and XComs.")
        job = next(iter(jobs_of(session, {name} & set(job_names(session)))), None)
        if job is None:
            raise HTTPException(404, "There is no such Rowferry job.")
        wanted = run or (job.last.id if job.last else "")
        found = next(iter(recent_runs(session, name, DagRun.run_id == wanted, most=1)), None)
        if run and not found:
            raise HTTPException(404, "This job has no such run.")
        shown = view_of(session, found) if found else None
        states = task_states(session, found) if found else {}
        splits = splits_of(session, found, shown.plan, states) if found and shown and shown.plan else []
    total = Tally()
    for split in splits:
        total.add(split.tally)
    return _render(
        request,
        "job.html",
        job=job,
        run=shown,
        splits=splits,
        total=shown.outcome.total if shown and shown.outcome else total,
        failed=sorted(task for task, state in states.items() if state == "failed"),
        rejects=rejects_of(job, shown, splits),
        is_busy=job.is_asking or bool(shown and shown.is_active),
    )


def _may_read(session: Session, user: Any, name: str, parts: tuple[DagAccessEntity | None, ...]) -> bool:
    dag = DagDetails(id=name, team_name=DagModel.get_team_name(name, session=session))
    manager = get_auth_manager()
    return all(
        manager.is_authorized_dag(method="GET", access_entity=part, details=dag, user=user) for part in parts
    )


def _render(request: Request, template: str, **values: Any) -> HTMLResponse:
    nonce = secrets.token_urlsafe()
    home = request.scope["root_path"]
    text = _templates.get_template(template).render(
        nonce=nonce, home=home, airflow=home.rpartition("/")[0], **values
    )
    policy = (
        f"default-src 'none'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    )
    return HTMLResponse(text, headers={"Content-Security-Policy": policy, "Cache-Control": "no-store"})
