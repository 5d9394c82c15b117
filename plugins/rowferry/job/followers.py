"""Merges the Airflow options of the jobs that share a follower, and finds those that disagree."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

from rowferry.errors import PermanentError
from rowferry.job.model import Job

# The options that a follower takes from its jobs. Others would end its task, or hold a pool's slot for ever.
_SINGLE_OPTIONS = {
    "dag": ("access_control", "is_paused_upon_creation"),
    "tasks": ("owner", "queue", "executor", "executor_config", "run_as_user"),
}
_LIST_OPTIONS = {"dag": ("tags", "on_failure_callback"), "tasks": ("on_failure_callback",)}


def by_follower(jobs: Mapping[str, Job]) -> dict[str, dict[str, Job]]:
    groups: dict[str, dict[str, Job]] = {}
    for name, job in sorted(jobs.items()):
        if follower := job.follower_name(name):
            groups.setdefault(follower, {})[name] = job
    return groups


def refuse_taken_id(name: str, job: Job, job_names: Container[str]) -> None:
    if (dag_id := job.follower_dag_id(name)) and dag_id in job_names:
        raise PermanentError(f"its follower needs the DAG id of the job '{dag_id}'. Rename one of the two.")


def merged_options(jobs: Mapping[str, Job], section: str) -> dict[str, Any]:
    """Return a follower's `dag` or `tasks` options. It has the tags and the callbacks of all its jobs."""
    merged = {}
    for option in _SINGLE_OPTIONS[section]:
        if given := _given(jobs, section, option):
            merged[option] = _most_common(given.values())
    for option in _LIST_OPTIONS[section]:
        for value in _given(jobs, section, option).values():
            items = merged.setdefault(option, [])
            for item in value if isinstance(value, list | tuple | set) else [value]:
                if item not in items:
                    items.append(item)
    return merged


def disagreements(jobs: Mapping[str, Job]) -> dict[str, str]:
    """Return an error message for each job that gives its follower another value than most of its jobs do."""
    messages: dict[str, str] = {}
    for follower, members in by_follower(jobs).items():
        for section, options in _SINGLE_OPTIONS.items():
            for option in options:
                agreeing = {name: job for name, job in members.items() if name not in messages}
                given = _given(agreeing, section, option)
                usual = _most_common(given.values())
                others = [name for name, value in given.items() if value == usual]
                for name in given.keys() - others:
                    messages[name] = (
                        f"airflow.{section}.{option} is not that of the job '{others[0]}', with which it "
                        f"shares the follower '{follower}'. Give both the same, or name another follower."
                    )
    return messages


def _given(jobs: Mapping[str, Job], section: str, option: str) -> dict[str, Any]:
    values = {name: getattr(job.airflow, section).get(option) for name, job in jobs.items()}
    return {name: value for name, value in values.items() if value is not None}


def _most_common(values: Iterable[Any]) -> Any:
    listed = list(values)
    return max(listed, key=listed.count, default=None)
