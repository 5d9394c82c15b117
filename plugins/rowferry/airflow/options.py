"""A job's `airflow` section, turned into arguments of the DAG and its tasks."""

from collections.abc import Collection, Mapping
from datetime import datetime
from functools import cache
from typing import Annotated, Any

from airflow.sdk import DAG
from airflow.sdk.bases.operator import BaseOperator
from pydantic import Field, TypeAdapter, ValidationError

from rowferry.errors import PermanentError, suggest
from rowferry.job.base import as_duration
from rowferry.job.include import Include
from rowferry.job.loader import explain

CAPS = ("max_active_tis_per_dagrun", "max_active_tis_per_dag")
_DURATIONS = ("retry_delay", "max_retry_delay", "execution_timeout", "dagrun_timeout")
# These hold the DAG's shape, and with it the guarantees.
_FIXED_ON_THE_DAG = {"dag_id", "schedule", "timetable", "max_active_runs", "params", "default_args"}
_FIXED_ON_TASKS = {"task_id", "dag", "task_group", "params", "default_args", "trigger_rule", "outlets"}
_FIXED_ON_TASKS |= {"map_index_template", "do_xcom_push", "multiple_outputs"}
# Airflow checks these only when it stores the DAG, where an error would stop every job of the DAG file.
_NAME = Annotated[str, Field(min_length=1, max_length=250)]
_COUNT = Annotated[int, Field(ge=1, lt=2**31)]
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("owner", "pool", "queue", "dag_display_name", "task_display_name"), _NAME),
    **dict.fromkeys((*CAPS, "max_active_tasks", "pool_slots"), _COUNT),
    **dict.fromkeys(("description", "doc_md"), str),
    **dict.fromkeys(("catchup", "is_paused_upon_creation", "fail_fast", "depends_on_past"), bool),
    **dict.fromkeys(("retries", "max_consecutive_failed_dag_runs"), Annotated[int, Field(ge=0, lt=2**31)]),
    **dict.fromkeys(("start_date", "end_date"), datetime),
    "priority_weight": int,
    "tags": list[Annotated[str, Field(max_length=100)]],
}


def for_dag(given: Mapping[str, Any], include: Include) -> dict[str, Any]:
    known = {str(field.alias) for field in DAG.__attrs_attrs__ if field.init}
    return _converted("airflow.dag", given, known - _FIXED_ON_THE_DAG, include)


def for_tasks(given: Mapping[str, Any], include: Include) -> dict[str, Any]:
    known = set(BaseOperator.__init__._BaseOperatorMeta__param_names)  # type: ignore[attr-defined]
    return _converted("airflow.tasks", given, known - _FIXED_ON_TASKS, include)


def _converted(
    place: str, given: Mapping[str, Any], known: Collection[str], include: Include
) -> dict[str, Any]:
    options = {}
    for name, value in given.items():
        if name == "timeout":
            name = "execution_timeout" if "execution_timeout" in known else "dagrun_timeout"
        if name not in known:
            raise PermanentError(f"{place}: '{name}' can't be set. {suggest(name, sorted(known))}")
        if value is None:
            continue
        try:
            options[name] = _value(name, value, include)
        except ValidationError as error:
            raise PermanentError(f"{place}.{name}: {explain(error)}") from None
        except ValueError as error:
            raise PermanentError(f"{place}.{name}: {error}") from None
    return options


def _value(name: str, value: Any, include: Include) -> Any:
    if name in _DURATIONS:
        return as_duration(value)
    if name.endswith("_callback"):
        return [_callback(one, include) for one in (value if isinstance(value, list) else [value])]
    if name == "tags" and isinstance(value, str):
        value = [value]
    return _checker(name).validate_python(value) if name in _TYPES else value


@cache
def _checker(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(_TYPES[name])


def _callback(given: Any, include: Include) -> Any:
    callback = include.function(given) if isinstance(given, str) else given
    if not callable(callback):
        raise ValueError(f"{given!r} is no function. Write its import path, like 'alerts:page'.")
    return callback
