"""Builds one DAG for each job, always of the same shape: plan, load, verify, publish."""

import logging
import re
from collections.abc import Callable, Container, Mapping
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, cast

from airflow.sdk import DAG, Param, get_parsing_context

from rowferry.airflow import broken, operators, options
from rowferry.airflow.compat import conf
from rowferry.airflow.dag_validation import validate_dag
from rowferry.airflow.documentation import describe
from rowferry.airflow.job_summary import summary
from rowferry.airflow.options import START_DATE
from rowferry.errors import USERS_FAILURES, RowferryError
from rowferry.job.include import Include
from rowferry.job.loader import load_job, parse_job
from rowferry.job.model import FOLLOW_SUFFIX, Job
from rowferry.job.params import RunParams
from rowferry.job.salvage import SalvagedJob

log = logging.getLogger(__name__)

_FOLLOWERS_DAG_OPTIONS = {"tags", "access_control", "is_paused_upon_creation", "on_failure_callback"}
_FOLLOWERS_TASK_OPTIONS = {
    "owner",
    "queue",
    "executor",
    "executor_config",
    "run_as_user",
    "on_failure_callback",
}
TASK_DEFAULTS = {"retries": 3, "retry_delay": timedelta(seconds=10)}


def build_dags(include: str | Path | None = None) -> dict[str, DAG]:
    folder = _include(include)
    # A task's process needs only its own DAG.
    wanted = get_parsing_context().dag_id
    # If two names map to the same DAG id, the name that equals the id wins.
    by_name = sorted(folder.job_files().items(), key=lambda item: item[0] == _dag_id(item[0]))
    files = {_dag_id(name): paths for name, paths in by_name}
    if not files:
        log.warning("No job files in %s. Add one, or set ROWFERRY_INCLUDE.", folder.folder / "jobs")
    built = [
        _dags_or_broken(
            paths[0].stem, partial(load_job, paths), partial(SalvagedJob.of_files, paths), folder, files
        )
        for dag_id, paths in files.items()
        if wanted in (None, dag_id, dag_id + FOLLOW_SUFFIX)
    ]
    every = {dag.dag_id: dag for dags in built for dag in dags}
    # If every DAG is refused, return them anyway, so that Airflow's import error shows the reason.
    return {dag_id: dag for dag_id, dag in every.items() if broken.INVALID not in dag.tags} or every


def build_dag(name: str, job: Mapping[str, Any], include: str | Path | None = None) -> DAG:
    read = partial(parse_job, job, "the job given to build_dag")
    salvaged = SalvagedJob(job if isinstance(job, Mapping) else {})
    dag, *followers = _dags_or_broken(name, read, lambda: salvaged, _include(include), ())
    for follower in followers:
        # Airflow finds a DAG that was used in a `with` block, although no variable holds it.
        with follower:
            pass
    return dag


def _include(given: str | Path | None) -> Include:
    if given:
        return Include(Path(given).resolve())
    return Include.find(Path(str(conf.get("core", "dags_folder"))).parent / "include")


def _dag_id(name: str) -> str:
    return re.sub(r"[^\w.-]|\.(?=\.)", "_", name)[:250]


def _dags_or_broken(
    name: str,
    read: Callable[[], Job],
    salvaged: Callable[[], SalvagedJob],
    include: Include,
    taken: Container[str],
) -> list[DAG]:
    """Build a job's DAGs, or a placeholder DAG if the job is invalid.

    It never raises: one error in a DAG file would take every job of that file off the schedule.
    """
    try:
        if name != _dag_id(name):
            raise RowferryError(f"its name is no valid DAG id. Name it '{_dag_id(name)}'.")
        named, follower = operators.NamedJob(name, read(), include), name + FOLLOW_SUFFIX
        if named.job.follow and follower in taken:
            raise RowferryError(
                f"its follower needs the DAG id of the job '{follower}'. Rename one of the two."
            )
        # A worker may have other settings, so it validates only to learn why the DAG processor refused the
        # job.
        task_id = get_parsing_context().task_id
        for dag in _dags(named) if task_id in (None, broken.TASK_ID) else ():
            validate_dag(dag, kind=repr((dag.task_ids, named.job.airflow)))
        if task_id == broken.TASK_ID:
            raise RowferryError(
                "it was refused, as the DAG's description says. If it is mended, run it anew."
            )
        return _dags(named)
    except RowferryError as error:
        message = f"Job '{name}': {error}"
    # A cluster policy is the user's own Python, and may end the process.
    except USERS_FAILURES as error:
        message = f"Job '{name}': Airflow refuses it ({_cause(error)}). Correct the keys under `airflow`."
    return [broken.placeholder_dag(_dag_id(name), message, salvaged(), include)]


def _cause(error: BaseException) -> str:
    """Return the first line of the underlying error, which Airflow's serializer wraps in one of its own."""
    while type(error).__name__ in ("SerializationError", "DeserializationError") and error.__context__:
        error = error.__context__
    return str(error).partition("\n")[0][:500] or type(error).__name__


def _dags(named: operators.NamedJob) -> list[DAG]:
    return [_dag(named), *([_follower(named)] if named.job.follow else [])]


def _dag(named: operators.NamedJob) -> DAG:
    job = named.job
    dag_options: dict[str, Any] = {"start_date": START_DATE, "catchup": False, "doc_md": describe(job)}
    dag_options |= options.for_dag(job.airflow.dag, named.include)
    dag_options["tags"] = {*operators.tags_of(job), *dag_options.get("tags", ())}
    task_options = options.for_tasks(job.airflow.tasks, named.include)
    load_caps = {name: task_options.pop(name) for name in options.CAPS if name in task_options}
    dag = DAG(
        named.name,
        schedule=options.schedule(named.name, job.schedule),
        max_active_runs=1,
        params=_params(),
        default_args=TASK_DEFAULTS | task_options,
        **dag_options,
    )
    common: dict[str, Any] = {"named_job": named, "dag": dag}
    # A server that is down should be reported soon; the next run tries again anyway.
    plan = operators.PlanOperator(
        task_id="plan", retries=task_options.get("retries", 1), doc_json=summary(job), **common
    )
    load = operators.LoadOperator.partial(
        task_id="load",
        map_index_template="{{ task.key_range }}",
        **(load_caps or {"max_active_tis_per_dagrun": job.parallel_splits}),
        **common,
    ).expand(split=plan.output)
    # With no splits, load is skipped.
    verify = operators.VerifyOperator(task_id="verify", trigger_rule="none_failed", **common)
    publish = operators.PublishOperator(task_id="publish", outlets=[operators.asset_of(named.name)], **common)
    load >> verify >> publish
    return dag


def _follower(named: operators.NamedJob) -> DAG:
    """Build the follower's DAG.

    It takes the job's Airflow options, except those that would end the task or hold a pool's slot for ever.
    """
    given = named.job.airflow
    for_dag, for_task = (
        options.for_dag(given.dag, named.include),
        options.for_tasks(given.tasks, named.include),
    )
    on_the_dag = {name: for_dag[name] for name in for_dag.keys() & _FOLLOWERS_DAG_OPTIONS}
    on_the_task = {name: for_task[name] for name in for_task.keys() & _FOLLOWERS_TASK_OPTIONS}
    on_the_dag["tags"] = {*operators.tags_of(named.job), "follower", *on_the_dag.get("tags", ())}
    dag = DAG(
        named.name + FOLLOW_SUFFIX,
        description=f"Delivers the changes of the job {named.name} as they come. Pause it to stop it.",
        schedule="@continuous",
        start_date=START_DATE,
        catchup=False,
        max_active_runs=1,
        **on_the_dag,
    )
    operators.FollowOperator(task_id="follow", named_job=named, retries=0, dag=dag, **on_the_task)
    return dag


def _params() -> dict[str, Any]:
    defaults = RunParams().model_dump(mode="json")
    return {
        name: Param(
            defaults[name],
            description=" ".join(str(field.description).split()),
            **cast(dict[str, Any], field.json_schema_extra),
        )
        for name, field in RunParams.model_fields.items()
    }
