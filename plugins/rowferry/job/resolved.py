"""The sections of a job that a generation keeps, and the job that they give together with the one on disk.

Whoever can write to the target can change what is kept there. So the job on disk alone says where to connect.
"""

from typing import Any

import yaml
from pydantic import ValidationError

from rowferry.errors import PermanentError
from rowferry.job.base import Spec
from rowferry.job.loader import explain, parse_yaml
from rowferry.job.model import Job
from rowferry.job.shards import expand, is_many
from rowferry.job.sources import SqlSourceSpec
from rowferry.job.targets import KeyedTargetSpec

# The keys that the job on disk decides. Of a SQL source, all are kept, since its shards need their conn_id.
_PLACE = {"type", "conn_id", "name", "topic", "path"}
_OF_THE_TARGET = _PLACE | {"in_place", "aliases", "replicas", "replicas_while_loading", "checks", "write"}


def to_yaml(job: Job) -> str:
    """Return the sections that shape a document. Unlike JSON, YAML keeps a child's `default` a date."""
    source, target = _given(job.source), _given(job.target)
    sections = {
        "source": source if isinstance(job.source, SqlSourceSpec) else _without(source, _PLACE),
        "transform": list(map(_given, job.transform)),
        "target": _without(target, _OF_THE_TARGET) | _deletes(job, job.deletes),
    }
    try:
        return yaml.dump(sections, Dumper=yaml.CSafeDumper, sort_keys=False)
    except yaml.YAMLError:
        raise PermanentError("A child's `default` is no value that a job file could hold.") from None


def from_yaml(text: str, on_disk: Job, *, reads_children: bool = True) -> Job:
    """Return the job on disk with the kept sections. No variable is filled in."""
    kept = parse_yaml(text, "The stored job")
    try:
        source = dict(kept["source"])
        if not isinstance(on_disk.source, SqlSourceSpec):
            source = _with(source, on_disk.source, _PLACE)
        target = _with(kept["target"], on_disk.target, _OF_THE_TARGET)
        target |= _deletes(on_disk, on_disk.deletes and bool(target.get("deletes")))
        job = Job.model_validate({"source": source, "transform": kept["transform"], "target": target})
    except ValidationError as error:
        raise PermanentError(explain(error)) from None
    except (KeyError, TypeError, ValueError, AttributeError):
        raise PermanentError("It is damaged.") from None
    # A step that is still there runs with today's options, such as its batch_size.
    steps = [
        next((now for now in on_disk.transform if now.definition() == step.definition()), step)
        for step in job.transform
    ]
    source_spec = _on_named_connections(job, on_disk, reads_children)
    return on_disk.model_copy(update={"source": source_spec, "transform": steps, "target": job.target})


def _on_named_connections(job: Job, on_disk: Job, reads_children: bool) -> Spec:
    """Return the kept source, if it uses only connections that the job on disk names."""
    kept, now = job.source, on_disk.source
    if not isinstance(now, SqlSourceSpec):
        return kept
    if not isinstance(kept, SqlSourceSpec):
        raise PermanentError("It has another type of source.")
    if not (job.is_sharded or is_many(now.conn_id)):
        kept = kept.model_copy(update={"conn_id": now.conn_id})
    named, places = now.conn_ids(), now.remote_places()
    # The generation's origins tell whether a renamed connection leads to the same database.
    renamed = [path for path, conn_id in kept.remote_places().items() if conn_id not in named]
    kept = kept.with_remote_places({path: places[path] for path in renamed if path in places})
    if gone := (kept.conn_ids() if reads_children else {*expand(kept.conn_id)}) - named:
        raise PermanentError(f"The job no longer names the connection '{min(gone)}'.")
    return kept


def _deletes(job: Job, deletes: bool) -> dict[str, bool]:
    return {"deletes": deletes} if isinstance(job.target, KeyedTargetSpec) else {}


def _given(spec: Spec) -> dict[str, Any]:
    return spec.model_dump(by_alias=True, exclude_defaults=True)


def _without(section: dict[str, Any], keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in section.items() if key not in keys}


def _with(kept: dict[str, Any], on_disk: Spec, keys: set[str]) -> dict[str, Any]:
    return _without(kept, keys) | {key: value for key, value in _given(on_disk).items() if key in keys}
