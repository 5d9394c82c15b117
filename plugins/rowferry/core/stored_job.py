"""A generation's stored job: storing it, and building the generation's documents after the job has changed.

The definition's hash is the judge. A stored job is used only if it gives the hash in the generation's state.
"""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from rowferry.core.context import JobContext
from rowferry.core.definition import Definition, leaves
from rowferry.core.deletions_context import DeletionsContext, narrowed_jobs
from rowferry.errors import PermanentError
from rowferry.job import resolved
from rowferry.job.include import sql_path
from rowferry.job.sources import SqlSourceSpec
from rowferry.model.modes import Mode
from rowferry.model.schema import Field, Kind
from rowferry.sources.base import Pinnable
from rowferry.state.job_record import JobFiles, JobRecord
from rowferry.state.records import Generation
from rowferry.transform.stored_steps import refuse_foreign_code
from rowferry.util.sql_names import fold

log = logging.getLogger(__name__)

# The parts of a definition that decide which key and id a row has, and where a table holds that.
_KEY = ("source.key", "source.shard_names", "source.timezone")
_IDENTITY = (
    *("source.table", "source.sql", *_KEY),
    *("target.id", "target.row_key", "target.key", "target.family", "target.timezone"),
)
_TEXT_TYPE = re.compile(rf'\b({Kind.TEXT}|{Kind.KEYWORD})(?="|$)')


def ensure_stored(ctx: JobContext, live: Generation) -> None:
    """Store the context's job with a generation of its definition, unless that is stored already.

    In place, a job that can't sync stores none, since nothing can follow it. A refusal only warns, since the
    documents are right without it.
    """
    target = ctx.updatable
    if not (
        target and (ctx.aliased or Mode.SYNC in ctx.modes) and ctx.definition.fits(live.state.definition)
    ):
        return
    try:
        stored = _record_of(ctx, live)
        if (stored and ctx.include.stored) or _has_other_shards(ctx, live):
            return
        record = _resolve(ctx, live)
        if record != stored and not _has_lost_rejects(ctx, live) and _is_unedited(ctx, record):
            target.store_job(live.name, record.encoded())
    except PermanentError as error:
        log.warning(
            "The job can't be stored with %s, so after an edit that is neither followed nor caught up: %s",
            live.name,
            error,
        )


def context_of(ctx: JobContext, live: Generation, *, is_broken: bool = False) -> JobContext:
    """Return a new context that builds the generation's documents. The caller closes it.

    If the job on disk `is_broken`, a stored one goes first. A PermanentError's message is a clause.
    """
    with _as_clause("the job that it was built with can't be read"):
        record = _record_of(ctx, live)
    if not (is_broken and record):
        with suppress(PermanentError), _closed_on_error(ctx.copy()) as own:
            return _fitting(own, live)
    if not record:
        raise PermanentError("the job that it was built with is not stored")
    with (
        _as_clause("the job that it was built with no longer works"),
        _closed_on_error(_restored(ctx, live, record)) as old,
    ):
        refuse_foreign_code(old.job.transform, ctx.job.transform, ctx.include)
        return _fitting(old, live)


def deletions_context_of(ctx: JobContext, live: Generation, *, syncs: bool = True) -> JobContext:
    """Return a new context that reads only the root's key, to delete in the generation. The caller closes it.

    If it `syncs`, it also tells which rows changed, but its watches are not those of the stored position.
    The message of a PermanentError is a clause.
    """
    with _as_clause("its deleted rows can't be told"):
        if not (isinstance(ctx.job.source, SqlSourceSpec) and ctx.comparable):
            raise PermanentError("That needs a SQL source, and a search target or one with `deletes`.")
        if record := _record_of(ctx, live):
            fields = {name: Field(kind) for name, kind in record.fields.items()}
            return _narrowed(_restored(ctx, live, record), live, record.key, record.identity, fields, syncs)
        return _narrowed_from_disk(ctx, live, syncs)


def keys_context_of(ctx: JobContext, generation: Generation) -> JobContext:
    """Return a new context that tells the generation's ids, and which have a row. The caller closes it.

    The message of a PermanentError is a clause.
    """
    with suppress(PermanentError), _closed_on_error(_held_to_origins(ctx, generation)) as own:
        fits = own.definition.fits(generation.state.definition) and not _has_other_shards(own, generation)
        if fits and own.comparable_pair:
            return own
        own.close()
    return deletions_context_of(ctx, generation, syncs=False)


def has_same_keys(one: JobContext, other: JobContext) -> bool:
    """Tell whether two jobs give a row the same key, whatever ids they make of it."""

    def keys(ctx: JobContext) -> list[object]:
        source, names = ctx.job.source, {fold(part.name) for part in ctx.source.key}
        assert isinstance(source, SqlSourceSpec)
        computed = [text for name, text in source.computed() if fold(name) in names]
        return [computed, *map(ctx.definition.described.get, _KEY)]

    return keys(one) == keys(other)


def lacks_its_filter(ctx: JobContext) -> bool:
    """Tell whether a narrowed job does without its `where`, and so finds rows that the whole one did not."""
    whole = ctx.whole_job if isinstance(ctx, DeletionsContext) else ctx.job
    return getattr(whole.source, "where", None) != getattr(ctx.job.source, "where", None)


def _record_of(ctx: JobContext, live: Generation) -> JobRecord | None:
    record = JobRecord.decoded(ctx.updatable.read_job(live.name)) if ctx.updatable else None
    # In place, a run may have died between storing a new state and its job.
    return record if record and live.state.definition in record.definitions else None


def _resolve(ctx: JobContext, live: Generation) -> JobRecord:
    spec, source = ctx.job.source, ctx.source
    files = ctx.index.job_files() if ctx.index else JobFiles()
    paths = map(sql_path, spec.sql_files() if isinstance(spec, SqlSourceSpec) else ())
    return JobRecord(
        format=1,
        definitions=sorted({ctx.definition.digest, live.state.definition}),
        yaml=resolved.to_yaml(ctx.job),
        files=JobFiles(files.texts | {path: ctx.include.text(path) for path in paths}, files.configset),
        columns=source.column_names() if isinstance(source, Pinnable) else {},
        key=source.key_names() if isinstance(source, Pinnable) else [],
        identity=_identity(ctx.definition.described),
        fields={name: field.kind for name, field in ctx.pipeline.schema.fields.items()},
    )


def _is_unedited(ctx: JobContext, record: JobRecord) -> bool:
    """Tell whether the record's files are still those of the context's definition, which was read earlier."""
    with closing(replace(ctx, include=replace(ctx.include, stored=record.files))) as again:
        return Definition(ctx.source, ctx.job, again.target).digest == ctx.definition.digest


def _has_other_shards(ctx: JobContext, live: Generation) -> bool:
    """Tell whether the generation was filled from other shards, which no run has mended yet."""
    origins = live.position and live.position.origins
    return bool(origins and origins.shards != ctx.job.shards_digest)


def _has_lost_rejects(ctx: JobContext, live: Generation) -> bool:
    """Tell whether the ledger is gone. Storing a job would make a new one, and so hide that loss."""
    # A generation that is still being built shares the ledger with the live one.
    shown = ctx.target.live() if ctx.aliased and not live.position else live
    position, rejects = shown and shown.position, ctx.rejects(live.name)
    return bool(position and position.rejects and rejects and not rejects.exists())


def _restored(ctx: JobContext, live: Generation, record: JobRecord) -> JobContext:
    job = resolved.from_yaml(record.yaml, ctx.job)
    if isinstance(job.source, SqlSourceSpec):
        job = job.model_copy(update={"source": job.source.with_pinned(record.columns)})
    return _held_to_origins(replace(ctx, job=job, include=replace(ctx.include, stored=record.files)), live)


def _held_to_origins(ctx: JobContext, live: Generation) -> JobContext:
    """Return a copy that reads no other databases than those that the generation was filled from."""
    return replace(ctx, origins=(live.position and live.position.origins) or ctx.origins)


def _fitting(ctx: JobContext, live: Generation) -> JobContext:
    if not ctx.definition.fits(live.state.definition):
        changes = ctx.definition.changes_since(live.state.described)
        raise PermanentError(changes or "Its tables have changed.")
    _ = ctx.pipeline
    return ctx


def _narrowed_from_disk(ctx: JobContext, live: Generation, syncs: bool) -> JobContext:
    """Narrow the job on disk, if the state shows that it gives the generation's ids to the same rows."""
    source, described = ctx.job.source, live.state.described
    assert isinstance(source, SqlSourceSpec)
    knows_shards = live.position and live.position.origins
    if not described or _has_other_shards(ctx, live) or (ctx.job.is_sharded and not knows_shards):
        raise PermanentError("Its job is not stored, and may have read other tables.")
    computed = {fold(name) for name, _ in source.computed()}
    deciding = ["where", *["columns"] * any(fold(name) in computed for name in source.key or ())]
    given = leaves({"source": source.record_shape()})
    for path in (f"source.{name}" for name in deciding):
        if given.get(path) != described.get(path):
            raise PermanentError(f"Its job is not stored, and {path} has changed.")
    with closing(_held_to_origins(ctx, live)) as whole:
        # Only a table needs the fields, to find its unique key.
        fields = whole.pipeline.schema.fields if ctx.job.target.type == "table" else {}
    return _narrowed(whole.copy(), live, source.key, _identity(described), fields, syncs)


def _narrowed(
    whole: JobContext,
    live: Generation,
    key: list[str] | None,
    identity: Mapping[str, str],
    fields: Mapping[str, Field],
    syncs: bool,
) -> JobContext:
    """Return the first narrowed job that works, and whose key and ids are those of `identity`."""
    errors: list[PermanentError] = []
    for job in narrowed_jobs(whole.job, key, syncs=syncs):
        narrow = DeletionsContext(
            whole.name,
            job,
            whole.connections,
            whole.include,
            whole.origins,
            whole.pool,
            whole_job=whole.job,
            digest=live.state.definition,
            # Open, since the target may have lost a column too.
            schema=Field(Kind.OBJECT, fields, open=True),
        )
        try:
            with _closed_on_error(narrow):
                return _with_same_ids(narrow, identity, syncs)
        except PermanentError as error:
            errors.append(error)
    raise errors[-1]


def _with_same_ids(ctx: JobContext, identity: Mapping[str, str], syncs: bool) -> JobContext:
    now = _identity(ctx.definition.described)
    # Whole numbers that are texts now keep their digits, and so their ids.
    if not syncs and _TEXT_TYPE.sub(Kind.LONG, now.get("source.key", "")) == identity.get("source.key"):
        now["source.key"] = identity["source.key"]
    if changed := [path for path in _IDENTITY if now.get(path) != identity.get(path)]:
        raise PermanentError(f"{changed[0]} has changed.")
    if not ctx.comparable or (syncs and Mode.SYNC not in ctx.source.modes):
        raise PermanentError("Its job had no `deletes`, or nothing that tells which of its own rows changed.")
    return ctx


def _identity(described: Mapping[str, str]) -> dict[str, str]:
    return {path: described[path] for path in _IDENTITY if path in described}


@contextmanager
def _closed_on_error(ctx: JobContext) -> Iterator[JobContext]:
    try:
        yield ctx
    except BaseException:
        ctx.close()
        raise


@contextmanager
def _as_clause(summary: str) -> Iterator[None]:
    try:
        yield
    except PermanentError as error:
        raise PermanentError(f"{summary} ({str(error).removesuffix('.')})") from error.__cause__
