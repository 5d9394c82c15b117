"""`rowferry import`: writes a DIH config's jobs, all or none, checks them, and says what is left to do."""

from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rowferry.airflow import standalone
from rowferry.cli import output
from rowferry.cli.conflicts import JobConflicts
from rowferry.cli.jobs import open_job
from rowferry.errors import PermanentError, RowferryError
from rowferry.job.include import Include
from rowferry.job.loader import parse_text
from rowferry.run.planning.source_check import check_source_and_target
from rowferry.scaffold import job_files
from rowferry.scaffold.dih.config import read_config
from rowferry.scaffold.dih.convert import Conversion, Converted
from rowferry.scaffold.dih.fields import Schema
from rowferry.scaffold.dih.render import job_text, listed
from rowferry.scaffold.dih.shared_index import owned
from rowferry.scaffold.dih.values import Prober
from rowferry.scaffold.existing_schema import ExistingSchema, like
from rowferry.targets.search.engine_factory import solr_cluster
from rowferry.targets.search.solr.client import Client
from rowferry.targets.search.solr.schema_export import is_cloud


@dataclass(frozen=True)
class Request:
    name: str
    config: Path
    source: str
    target: str
    like: str | None
    in_place: bool


def import_config(include: Include, request: Request) -> bool:
    """Write the jobs. Return whether everything was carried over, and they can run."""
    conversion = Conversion(read_config(request.config), request.name)
    for name in conversion.roots:
        job_files.check_name(include, name)
    connections = standalone.connections()
    connections.get(request.source).of_type("mysql")
    engine = job_files.engine_of(connections, request.target, request.name)
    if engine == "solr" and not request.in_place:
        with closing(Client(solr_cluster(connections.get(request.target)))) as client:
            request = replace(request, in_place=not is_cloud(client))
    index = request.like or (request.name if request.in_place else None)
    model = (
        like(connections, request.target, index, include, request.name, request.in_place) if index else None
    )
    with closing(Prober(connections, request.source)) as db:
        db.check()
        jobs = conversion.jobs(db, Schema(model, engine == "solr"), request.in_place)
    if not jobs:
        lines = "".join(f"\n  {note}" for note in conversion.notes if note.is_unsupported)
        raise PermanentError(f"No job was written: {request.config} has no entity that can be one.{lines}")

    files = dict(model.files) if model else {}
    for job in jobs:
        target = {"type": engine, "conn_id": request.target} | _target_keys(request, job, model) | job.target
        whole = {"source": {"conn_id": request.source} | job.source, "transform": job.steps, "target": target}
        text = job_text(job.name, request.config.name, whole, sorted({*conversion.notes, *job.notes}))
        parse_text(text, "the new job")
        files[_file(job)] = text.encode()
        files |= {f"sql/{name}": sql.encode() for name, sql in job.sql_files.items()}
    job_files.create_all(include.folder, files)

    notes = sorted({*conversion.notes, *(note for job in jobs for note in job.notes)})
    for job in jobs:
        _report(include, job, request.in_place)
    for line in listed(notes):
        output.say(line, "yellow")
    if not model:
        output.say(
            "Without --like, every selected column is a field, and a nested entity's values are lists. DIH "
            "went by the core's schema."
        )
    conflicts = JobConflicts(include)
    ready = [job for job in jobs if not job.is_draft]
    can_run = [_can_run(include, job.name, conflicts) for job in ready]
    for job in ready:
        output.say_what_is_next(job.name)
    return all(can_run) and not any(note.is_unsupported for note in notes)


def _target_keys(request: Request, job: Converted, model: ExistingSchema | None) -> dict[str, Any]:
    if request.in_place:
        return {"name": request.like or request.name, "in_place": True}
    shared = {"aliases": [request.name]} if job.name != request.name else {}
    return {"name": job.name} | shared | (model.target if model else {})


def _file(job: Converted) -> str:
    return f"jobs/{job.name}.yaml" + ".draft" * job.is_draft


def _report(include: Include, job: Converted, in_place: bool) -> None:
    output.say(f"Wrote {job_files.short(include.folder / _file(job))}.", "bold green")
    for name in job.sql_files:
        output.say(f"  It reads {job_files.short(include.folder / 'sql' / name)}.")
    if in_place:
        output.say(
            f"  It can replace {owned(job.identity.shape)}. Run it once with --take-over, to delete "
            "those that have no row."
        )


def _can_run(include: Include, name: str, conflicts: JobConflicts) -> bool:
    try:
        with open_job(include, name) as ctx:
            check_source_and_target(ctx)
            conflicts.add_ids(ctx)
    except RowferryError as error:
        reason = output.explained(error).removeprefix(f"Job '{name}': ")
        output.warn(f"The job '{name}' can't run yet. {reason}")
        return False
    return True
