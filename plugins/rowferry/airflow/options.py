"""A job's `airflow` section, turned into arguments of the DAG and its tasks."""

from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime, time
from typing import Any

from airflow.sdk import DAG
from airflow.sdk.bases.operator import BaseOperator

from rowferry.errors import PermanentError, suggest
from rowferry.job.base import as_duration
from rowferry.job.include import Include

CAPS = ("max_active_tis_per_dagrun", "max_active_tis_per_dag")
_DURATIONS = ("retry_delay", "max_retry_delay", "execution_timeout", "dagrun_timeout")
# These hold the DAG's shape, and with it the guarantees.
_FIXED_ON_THE_DAG = {"dag_id", "schedule", "timetable", "max_active_runs", "params", "default_args"}
_FIXED_ON_TASKS = {"task_id", "dag", "task_group", "params", "default_args", "trigger_rule", "outlets"}
_FIXED_ON_TASKS |= {"map_index_template", "do_xcom_push", "multiple_outputs"}


def for_dag(given: Mapping[str, Any], include: Include) -> dict[str, Any]:
    known = {str(field.alias) for field in DAG.__attrs_attrs__ if field.init}
    options = _converted("airflow.dag", given, known - _FIXED_ON_THE_DAG, include)
    if isinstance(options.get("tags"), str):
        options["tags"] = [options["tags"]]
    return options


def for_tasks(given: Mapping[str, Any], include: Include) -> dict[str, Any]:
    known = set(BaseOperator.__init__._BaseOperatorMeta__param_names)  # type: ignore[attr-defined]
    return _converted("airflow.tasks", given, known - _FIXED_ON_TASKS, include)


def _converted(
    place: str, given: Mapping[str, Any], known: Collection[str], include: Include
) -> dict[str, Any]:
    options = {}
    for name, value in given.items():
        name = {"timeout": "execution_timeout" if "execution_timeout" in known else "dagrun_timeout"}.get(
            name, name
        )
        if name not in known:
            raise PermanentError(f"{place}: '{name}' can't be set. {suggest(name, sorted(known))}")
        try:
            options[name] = _value(name, value, include)
        except ValueError as error:
            raise PermanentError(f"{place}.{name}: {error}") from None
    return options


def _value(name: str, value: Any, include: Include) -> Any:
    if value is not None and name in _DURATIONS:
        return as_duration(value)
    if value is not None and name.endswith("_callback"):
        callbacks = value if isinstance(value, list) else [value]
        return [
            include.function(callback) if isinstance(callback, str) else callback for callback in callbacks
        ]
    if type(value) is date:
        return datetime.combine(value, time(), UTC)
    return value
