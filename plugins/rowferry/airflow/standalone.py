"""Uses Airflow from the `rowferry` command: silently, and with or without a metadata database."""

import contextlib
import functools
import io
import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path

from rowferry.airflow.environment import EnvironmentFirst, may_send_metrics
from rowferry.errors import PermanentError, suggest
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.model.connections import Connections


def connections(*, for_python: bool = False) -> Connections:
    """Return the command's connections.

    `for_python` imports Airflow at once, since the user's Python may need its settings and its DAG folder.
    """
    return _airflows_connections() if for_python else EnvironmentFirst(_airflows_connections)


def _airflows_connections() -> Connections:
    _import_airflow()
    from airflow.configuration import AIRFLOW_HOME

    from rowferry.airflow.connections import AirflowConnections
    from rowferry.airflow.variables import DatabaseVariables, FileVariables

    variables = DatabaseVariables() if _has_database() else FileVariables(Path(AIRFLOW_HOME) / "rowferry")
    return AirflowConnections(variables)


def dags_folder() -> Path:
    _import_airflow()
    from rowferry.airflow.compat import conf

    return Path(str(conf.get("core", "dags_folder"))).expanduser()


def start_metrics() -> bool:
    """Connect to the metrics backend that Airflow's settings name, and return whether they name one."""
    if not may_send_metrics():
        return False
    _import_airflow()
    from rowferry.airflow.compat import start_stats

    start_stats()
    return True


def check_options(name: str, job: Job, include: Include) -> None:
    """Fail if Airflow would refuse the job's `airflow` section."""
    _import_airflow()
    from rowferry.airflow.dag import build_dag

    given = job.airflow.model_dump()
    if not _has_database():
        # Airflow does not run on this machine, so its settings do not say which executors there are.
        given["tasks"].pop("executor", None)
    dag = build_dag(name, {"source": job.source, "target": job.target, "airflow": given}, include.folder)
    if "broken" in dag.tags and "broken" in dag.task_ids:
        raise PermanentError(str(dag.description))
    if dag.access_control and _has_database():
        _check_roles(dag.access_control)


def _check_roles(wanted: Iterable[str]) -> None:
    """Fail if a role does not exist. A DAG file can't check this, as it may not read Airflow's database."""
    from airflow.configuration import conf
    from airflow.utils.session import create_session
    from sqlalchemy import text

    from rowferry.airflow.variables import explained

    if "FabAuthManager" not in str(conf.get("core", "auth_manager")):
        return
    with explained("the roles"), create_session() as session:
        roles = sorted(session.scalars(text("SELECT name FROM ab_role")))
    for role in sorted(set(wanted) - set(roles)):
        raise PermanentError(
            f"airflow.dag.access_control: Airflow has no role '{role}', and would disable every job for "
            f"that. Create it, or correct the name. {suggest(role, roles)}"
        )


@functools.cache
def _import_airflow() -> None:
    # Airflow logs to standard output, where scripts expect JSON.
    os.environ["AIRFLOW__LOGGING__LOGGING_LEVEL"] = "CRITICAL"
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        from rowferry.airflow.compat import conf, silence_the_sdk

    silence_the_sdk()
    if _has_database():
        os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")
    # As in a task, Python steps may live beside the DAG files.
    sys.path.append(str(conf.get("core", "dags_folder")))


def _has_database() -> bool:
    from airflow.configuration import conf

    database = str(conf.get("database", "sql_alchemy_conn"))
    # Connecting to a missing SQLite database would create an empty one.
    return not database.startswith("sqlite") or Path(database.partition(":///")[2]).is_file()
