"""Hides the differences between releases of Airflow 3. The rest of the package is written for the newest."""

import logging
import os
import re
import time
from typing import TYPE_CHECKING, Any

import airflow

from rowferry.errors import PermanentError, TransientError

OLDEST = (3, 0, 6)
RELEASE = tuple(int(number) for number in re.findall(r"\d+", airflow.__version__)[:3])

if RELEASE < OLDEST:
    raise PermanentError(
        f"Rowferry needs Airflow {'.'.join(map(str, OLDEST))} or later, and this is {airflow.__version__}. "
        "Upgrade Airflow, or install Rowferry into a Python of its own and use the `rowferry` command."
    )

if TYPE_CHECKING or RELEASE >= (3, 2):
    from airflow.sdk import CronDataIntervalTimetable, conf
    from airflow.sdk.exceptions import AirflowFailException, AirflowNotFoundException
    from airflow.sdk.plugins_manager import AirflowPlugin
else:
    from airflow.configuration import conf
    from airflow.exceptions import AirflowFailException, AirflowNotFoundException
    from airflow.plugins_manager import AirflowPlugin
    from airflow.timetables.interval import CronDataIntervalTimetable

if TYPE_CHECKING or RELEASE >= (3, 1):
    from airflow.sdk import BaseHook
else:
    from airflow.hooks.base import BaseHook

if TYPE_CHECKING:
    from airflow.models import DagRun
    from airflow.sdk import Context
    from airflow.sdk.execution_time.comms import DagResult
    from sqlalchemy.orm import Session

__all__ = [
    "AirflowFailException",
    "AirflowNotFoundException",
    "AirflowPlugin",
    "BaseHook",
    "CronDataIntervalTimetable",
    "conf",
]

# Airflow 3.0's UI can't show a plugin's page, and sets no cookie that would identify the user to it.
SHOWS_PAGES = RELEASE >= (3, 1)
DRAINS_DAGS = RELEASE >= (3, 4)
_TASKS_CAN_READ_DAGS = RELEASE >= (3, 2)
# A follower that can't read its DAG keeps its runs this short, since a pause takes effect when one ends.
BLIND_RUN_SECONDS = 60.0
_HAS_STATE_STORE = RELEASE >= (3, 3)


def silence_the_sdk() -> None:
    """Turn off the debug lines that Airflow 3.0's SDK prints outside a task, whatever the logging level."""
    if RELEASE < (3, 1):
        import structlog

        structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))


def stats() -> Any:
    if TYPE_CHECKING or RELEASE >= (3, 3):
        from airflow.sdk.observability import stats as metrics
    elif RELEASE >= (3, 2):
        from airflow.sdk.observability.stats import Stats as metrics
    else:
        from airflow.stats import Stats as metrics
    return metrics


def start_stats() -> None:
    """Give `stats` its backend, as Airflow does for a task. Before 3.2, it finds that by itself."""
    if RELEASE < (3, 2):
        return
    from airflow.sdk.observability.metrics import stats_utils

    factory_of: Any = stats_utils.get_stats_factory
    if RELEASE >= (3, 3):
        from airflow.sdk._shared.observability.metrics.stats import initialize

        initialize(factory=factory_of(), export_legacy_names=conf.getboolean("metrics", "legacy_names_on"))
    else:
        stats().initialize(factory=factory_of(stats()))


def dag_serializer() -> Any:
    from airflow.serialization import serialized_objects

    return getattr(serialized_objects, "DagSerialization" if RELEASE >= (3, 2) else "SerializedDAG")


def masked(text: str) -> str:
    """Return the text without the secrets that Airflow hides in logs."""
    if TYPE_CHECKING or RELEASE >= (3, 1):
        from airflow.sdk._shared.secrets_masker import redact
    else:
        from airflow.sdk.execution_time.secrets_masker import redact
    return str(redact(text))


def find_connection(conn_id: str) -> Any:
    from airflow.sdk import Connection

    if RELEASE >= (3, 1):
        return Connection.get(conn_id)
    try:
        return Connection.get(conn_id)
    except ImportError:
        # No environment variable or secrets backend has the connection, and outside a task there is no
        # supervisor to ask.
        if os.environ.get("_AIRFLOW_PROCESS_CONTEXT") != "server":
            raise AirflowNotFoundException(conn_id) from None
    from airflow.models import Connection as StoredConnection

    return StoredConnection.get_connection_from_secrets(conn_id)


def read_variable(key: str) -> str | None:
    """Read a Variable in a task. Return None only if it does not exist.

    `Variable.get` also returns its default when the API server or its database fails.
    """
    from airflow.sdk import Variable
    from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

    text: str | None = Variable.get(key, None)
    if text is not None:
        return text
    if not hasattr(Variable, "keys"):
        # No request for a Variable raises when the API server fails, so make another request that does.
        RuntimeTaskInstance.get_dr_count("rowferry", run_ids=[""])
        text = Variable.get(key, None)
    elif key in Variable.keys(prefix=key):
        raise TransientError(
            f"Airflow has the Variable '{key}', but did not give its value. Check the API server's log."
        )
    return text


def stored_dag(context: "Context") -> "DagResult | None":
    """Return what Airflow's database holds of the task's DAG, or None before Airflow 3.2."""
    task = context["ti"]
    return task.get_dag(task.dag_id) if _TASKS_CAN_READ_DAGS else None


def bundle_version(context: "Context") -> str | None:
    """Return the version of the DAG bundle that the task runs, or None if it has none."""
    task: Any = context["ti"]
    version: str | None = task.bundle_instance.version
    return version


class Pauses:
    """Tells which DAGs are paused.

    Before Airflow 3.2 a task can't ask, so this infers it from queued runs.
    """

    _MAX_QUEUE_SECONDS = 20.0

    def __init__(self, context: "Context") -> None:
        self._task = context["ti"]
        self._waits_since: dict[str, float] = {}

    def is_paused(self, dag_id: str) -> bool:
        task, now = self._task, time.monotonic()
        if _TASKS_CAN_READ_DAGS:
            return bool(task.get_dag(dag_id).is_paused)
        # A paused DAG's runs stay queued although none is running.
        if task.get_dr_count(dag_id, states=["running"]) or not task.get_dr_count(dag_id, states=["queued"]):
            self._waits_since.pop(dag_id, None)
            return False
        return now - self._waits_since.setdefault(dag_id, now) > self._MAX_QUEUE_SECONDS


def team_argument(team: str | None) -> dict[str, Any]:
    """Return the keyword argument that scopes a connection or a Variable to a team."""
    return {"team_name": team} if RELEASE >= (3, 2) else {}


def task_state(context: "Context") -> Any:
    """Return a store with `get(key)` and `set(key, value)`, whose values survive the task's retries."""
    return context["task_state_store"] if _HAS_STATE_STORE else _XComState(context["ti"])


def stored_task_state(session: "Session", run: "DagRun", task_id: str, map_index: int, key: str) -> Any:
    """Read a value of `task_state` from Airflow's database, for the API server."""
    from airflow.models import TaskInstance
    from airflow.models.xcom import XComModel
    from sqlalchemy import select

    if _HAS_STATE_STORE:
        from airflow.state import TaskScope, get_state_backend

        scope = TaskScope(run.dag_id, run.run_id, task_id, map_index)
        # Since Airflow 3.4, a mapped task's state lies in the region of its expansion.
        if hasattr(TaskInstance, "region_id"):
            task = {"dag_id": run.dag_id, "run_id": run.run_id, "task_id": task_id, "map_index": map_index}
            region = select(TaskInstance.region_id, TaskInstance.region_index).filter_by(**task)
            if found := session.execute(region).first():
                scope = TaskScope(run.dag_id, run.run_id, task_id, found.region_index, found.region_id)
        return get_state_backend().get(scope, key, session=session)
    address = _xcom_address(task_id, map_index, key)
    return session.scalar(select(XComModel.value).filter_by(dag_run_id=run.id, **address))


class _XComState:
    def __init__(self, task: Any) -> None:
        from airflow.sdk.execution_time.xcom import XCom

        self._task, self._xcom = task, XCom

    def get(self, key: str) -> Any:
        return self._xcom.get_one(**self._address(key))

    def set(self, key: str, value: Any) -> None:
        self._xcom.set(value=value, **self._address(key))

    def _address(self, key: str) -> dict[str, Any]:
        task = self._task
        return {
            "dag_id": task.dag_id,
            "run_id": task.run_id,
            **_xcom_address(task.task_id, task.map_index, key),
        }


def _xcom_address(task_id: str, map_index: int | None, key: str) -> dict[str, Any]:
    """Return the XCom address for a task's state.

    Airflow wipes a task's XComs at each try, so a split's state is stored under `plan`, and ends with that
    plan.
    """
    if map_index is None or map_index < 0:
        return {"task_id": task_id, "map_index": -1, "key": key}
    return {"task_id": "plan", "map_index": -1, "key": f"{key}_{map_index}"}
