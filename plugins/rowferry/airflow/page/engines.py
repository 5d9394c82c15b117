"""Reads a job's index for the page."""

import logging
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from airflow.models import Connection as AirflowConnection

from rowferry.airflow.compat import AirflowNotFoundException, team_argument
from rowferry.airflow.connections import from_airflow
from rowferry.airflow.job_summary import JobSummary
from rowferry.airflow.page.background_queries import Answer, Question, ask_once
from rowferry.airflow.variables import DatabaseVariables
from rowferry.core.context import JobContext
from rowferry.errors import PermanentError, RowferryError
from rowferry.job.include import Include
from rowferry.job.targets import SearchTargetSpec
from rowferry.model.connections import Connection, Variables

log = logging.getLogger(__name__)
T = TypeVar("T")


@dataclass(frozen=True)
class Index:
    job: str
    summary: JobSummary
    team: str | None
    # What Airflow knows of the job's runs. When that changes, no earlier answer of the engine is shown.
    known: Hashable = None


def ask(index: Index, call: Callable[..., T], *arguments: Hashable) -> Question[T]:
    """Start `call(ctx, *arguments)` in a thread, and do not wait for it."""
    engine = (index.team, index.summary.target.conn_id)
    return ask_once(engine, (index, call, arguments), lambda: answer_now(index, call, *arguments))


def answer_now(index: Index, call: Callable[..., T], *arguments: Hashable) -> Answer[T]:
    end = index.summary.target
    try:
        target = SearchTargetSpec.model_validate(msgspec.structs.asdict(end))
        # Reading an index needs neither the source nor a file.
        job = index.summary.as_job(target=target)
        ctx = JobContext(index.job, job, _ServerConnections(index.team), Include(Path()))
        try:
            return Answer(call(ctx, *arguments))
        finally:
            ctx.close()
    except RowferryError as error:
        return Answer(error=str(error))
    except Exception as error:
        log.exception("Can't read the index of job '%s'.", index.job)
        return Answer(error=f"Can't read the index ({type(error).__name__}). See the API server's log.")


@dataclass(frozen=True)
class _ServerConnections:
    """Looks up, in the API server, the connections that the DAG's own tasks would get."""

    team: str | None

    def get(self, conn_id: str) -> Connection:
        try:
            found = AirflowConnection.get_connection_from_secrets(conn_id, **team_argument(self.team))
        except AirflowNotFoundException:
            raise PermanentError(
                f"The API server has no connection '{conn_id}'. Add it under Admin > Connections, or give "
                "the API server the workers' variable."
            ) from None
        return from_airflow(conn_id, found)

    def variables(self) -> Variables:
        return DatabaseVariables(self.team)

    def open(self, conn_id: str, **driver_options: Any) -> Any:
        raise PermanentError("The page opens no database.")
