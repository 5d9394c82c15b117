"""Finds the include folder, and opens the jobs in it."""

import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from rowferry.airflow import standalone
from rowferry.core.context import JobContext, opened
from rowferry.errors import PermanentError, suggest
from rowferry.job.include import Include
from rowferry.job.loader import load_job
from rowferry.job.model import Job
from rowferry.model.connections import Connections


def find_include(given: Path | None) -> Include:
    folder = given or Path("include")
    if not given and not folder.is_dir() and (dags := standalone.dags_folder()).is_dir():
        folder = dags.parent / "include"
    folder = folder.resolve()
    # Python steps may live in the project's other folders, which Airflow would put on the path.
    sys.path += [str(path) for name in ("dags", "plugins") if (path := folder.parent / name).is_dir()]
    return Include(folder)


def job_names(include: Include, wanted: str | None) -> list[str]:
    """Return the name of the wanted job, which may be given as its file, or else of all jobs."""
    names = list(include.job_files())
    if not names:
        raise PermanentError(
            f"There is no job file in {include.folder / 'jobs'}. Write one with `rowferry init`, or name "
            "another folder with --include."
        )
    if wanted is None:
        return names
    for name, paths in include.job_files().items():
        if wanted == name or any(wanted == path.name or Path(wanted).resolve() == path for path in paths):
            return [name]
    raise PermanentError(f"There is no job '{wanted}' in {include.folder / 'jobs'}. {suggest(wanted, names)}")


def read_job(include: Include, name: str) -> Job:
    return load_job(include.job_files()[name])


def valid_jobs(include: Include, names: Iterable[str]) -> dict[str, Job]:
    jobs, files = {}, include.job_files()
    for name in names:
        with suppress(PermanentError):
            jobs[name] = load_job(files[name])
    return jobs


def open_job(include: Include, wanted: str, *, runs_steps: bool = True) -> AbstractContextManager[JobContext]:
    (name,) = job_names(include, wanted)
    job = read_job(include, name)
    return opened(name, job, connections_for([job] if runs_steps else []), include)


def connections_for(jobs: Iterable[Job]) -> Connections:
    """Return the command's connections, with Airflow imported if one of the jobs runs the user's Python."""
    has_python = any(
        getattr(job.target, "reduce", None) or any(step.function for step in job.transform) for job in jobs
    )
    return standalone.connections(for_python=has_python)
