"""What parsing a DAG file hands to its tasks, and the check that a worker parsed the same."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from rowferry.errors import PermanentError
from rowferry.job.include import Include
from rowferry.job.model import Job


def tags_of(job: Job) -> set[str]:
    """Return the DAG's tags, from which a worker learns what variables the DAG processor saw."""
    return {"rowferry", *([f"variables:{job.variables_digest}"] if job.variables_digest else [])}


@dataclass(frozen=True)
class NamedJob:
    # Airflow stores a mapped task's arguments as text, so the repr shows only the name.
    name: str
    job: Job = field(repr=False)
    include: Include = field(repr=False)


@dataclass(frozen=True)
class NamedFollower:
    name: str
    include: Include = field(repr=False)
    # The job of `build_dag`. Without it, the task finds its jobs in their files.
    given: Mapping[str, Job] = field(default_factory=dict, repr=False)
    parsed_at: float = field(default_factory=time.time, repr=False)


def refuse_changed_variables(job: Job, parsed_tags: Collection[str]) -> None:
    if job.variables_digest and not tags_of(job).issubset(parsed_tags):
        raise PermanentError(
            "Its environment variables have other values on this worker than where the DAG was last "
            "parsed. Give the DAG processor and all workers the same. If you have just changed one, "
            "restart them, and start a new run."
        )
