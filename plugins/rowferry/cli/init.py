"""`rowferry init`: writes a checked job file for a table, and says what was guessed."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from rowferry.airflow import standalone
from rowferry.cli import output
from rowferry.core.context import JobContext
from rowferry.core.wording import counted
from rowferry.errors import PermanentError, RowferryError, suggest
from rowferry.job.include import Include
from rowferry.job.loader import parse_text
from rowferry.scaffold import job_files
from rowferry.scaffold.existing_schema import ExistingSchema, like
from rowferry.scaffold.init import names, visibility
from rowferry.scaffold.init.catalog import Catalog
from rowferry.scaffold.init.dialects import open_dialect
from rowferry.scaffold.init.dialects.base import Log
from rowferry.scaffold.init.draft import Draft, draft_of
from rowferry.scaffold.init.profile import Profile
from rowferry.scaffold.init.render import JobText, by_reason
from rowferry.scaffold.init.tree import build_tree
from rowferry.scaffold.init.variations import add_variations
from rowferry.targets.search.fields import schema_fit
from rowferry.util.sql_names import fold

_UTC = ("UTC", "GMT", "+00:00", "Etc/UTC")


@dataclass(frozen=True)
class Request:
    name: str
    source: str
    table: str
    target: str
    key: Sequence[str]
    like: str | None = None


def write_job(include: Include, request: Request) -> None:
    job_files.check_name(include, request.name)
    connections = standalone.connections()
    with closing(open_dialect(connections, request.source)) as dialect:
        engine = job_files.engine_of(connections, request.target, request.name)
        model = (
            like(connections, request.target, request.like, include, request.name) if request.like else None
        )
        dialect.db.check()
        catalog = Catalog(dialect)
        root = build_tree(catalog, dialect.find(request.table))
        add_variations(catalog, root)
        key = _key(catalog, root.profile, request.key)
        # Solr's uniqueKey is the document id, which only the whole key equals.
        id_field = (model.unique_key if model else "id") if engine == "solr" else None
        draft = draft_of(catalog, root, {id_field} if id_field and key != [id_field] else set())
        if model:
            _respell(draft, model)
        given_key = [] if key == list(root.profile.origin.primary_key) else key
        job = JobText(request.name, request.source, request.target, engine, given_key, draft, dialect, model)
        log = dialect.log(root.profile.table, parse_text(str(job), "the new job"), include)
        job = replace(job, offered_log=log)
        text, warnings = str(job), list(_warnings(catalog, draft, key, log))

    parsed = parse_text(text, "the new job")
    if model:
        # The checks read the copied schema.
        job_files.create_all(include.folder, model.files)
    with closing(JobContext(request.name, parsed, connections, include)) as ctx:
        schema = ctx.pipeline.schema
        try:
            ctx.target.check(schema)
            schema_fit.refuse(ctx.index.review(schema).refusals if ctx.index else ())
        except RowferryError as error:
            warnings.append(f"The job can't run yet. {error}")
    job_files.create_all(include.folder, {f"jobs/{request.name}.yaml": text.encode()})
    if model and model.files:
        output.say(
            f"Copied the schema of {request.like} to "
            f"{job_files.short(include.folder / model.target['schema'])}."
        )
    _report(include.folder / "jobs" / f"{request.name}.yaml", request.name, draft, job.log)
    for warning in warnings:
        output.warn(warning)


def _respell(root: Draft, model: ExistingSchema) -> None:
    """Rename each field that the existing schema declares in another letter case."""
    taken = {*root.columns, *root.children, model.unique_key}

    def spelt(name: str) -> str:
        declared = model.named(name)
        return name if not declared or declared in taken else declared

    root.columns = {spelt(name): column for name, column in root.columns.items()}
    root.computed = {spelt(name): sql for name, sql in root.computed.items()}
    root.children = {spelt(name): child for name, child in root.children.items()}


def _key(catalog: Catalog, profile: Profile, given: Sequence[str]) -> list[str]:
    origin, table = profile.origin, profile.table.name
    known = {fold(name): name for name in origin.declared} | {name: name for name in origin.declared}
    if hidden := [name for name in given if name in profile.hidden]:
        raise PermanentError(f"The login may not read '{hidden[0]}'. Grant it SELECT on that column.")
    if unknown := [name for name in given if known.keys().isdisjoint((name, fold(name)))]:
        raise PermanentError(f"'{table}' has no column '{unknown[0]}'. {suggest(unknown[0], origin.names)}")
    usable = [list(key) for key in origin.unique_keys if all(key) and origin.nullable.isdisjoint(key)]
    usable.sort(key=lambda key: (any(map(names.is_secret, key)), len(key), key))
    key = (
        [known.get(name) or known[fold(name)] for name in given]
        or list(origin.primary_key)
        or next(iter(usable), [])
    )
    if not key and catalog.hides_primary_key(profile.table):
        raise PermanentError(
            f"The login may not read the primary key of '{table}'. Grant it SELECT on those columns, or name "
            "others that identify a row with --key."
        )
    if not key:
        raise PermanentError(
            f"'{table}' has no primary key. Name the column that identifies a row with --key."
        )
    return key


def _warnings(catalog: Catalog, draft: Draft, key: Sequence[str], log: Log | None) -> Iterator[str]:
    profile, dialect = draft.node.profile, catalog.dialect
    if log and log.obstacles:
        heading = f"With `{log.key}: true`, runs would see every change, deletions included. That takes this:"
        yield "\n  ".join([heading, *log.obstacles])
    for column in filter(names.is_secret, key):
        yield f"The key '{column}' looks like a secret, and is part of each document's id. Set another `key`."
    unset = [column.name for column in catalog.columns(profile.table) if column.is_null_by_default]
    if (not log or log.obstacles) and draft.updated_at in unset:
        yield (
            f"'{draft.updated_at}' is NULL by default. A new row that leaves it so is indexed by the next "
            "reconcile, not by the next sync."
        )
    if draft.has_wall_times() and (zone := dialect.server_zone()) not in _UTC:
        yield (
            f"{dialect.name}'s clock is in the zone {zone}. If {dialect.wall_time} columns are too, set "
            "`timezone` in the job."
        )
    yield from _table_warnings(catalog, draft)
    if draft.node.where:
        yield f"Only rows that look public are indexed. Check the guess: {draft.node.where}"
    elif flags := visibility.flags(profile):
        yield f"Every row is indexed. If {' or '.join(flags)} hides some from the public, set `where`."
    shown = dict.fromkeys(column for member in draft.family() for column in member.columns.values())
    if private := list(filter(names.is_private, shown)):
        yield f"The documents show {', '.join(private)}. Take what is confidential out of `columns`."
    if any(one.node.is_guessed for one in draft.family()):
        yield "Check the joins that have no foreign key. They are guessed from names and sampled values."


def _table_warnings(catalog: Catalog, root: Draft) -> Iterator[str]:
    tables = {draft.table: draft.node.profile.table for draft in root.family()}
    if guarded := [name for name, table in tables.items() if catalog.dialect.hides_rows(table)]:
        yield (
            f"Row-level security applies to {', '.join(guarded)}. Rows that its policies hide from the login "
            "are not indexed."
        )
    indexes = dict.fromkeys(
        f"CREATE INDEX ON {node.profile.origin.sql} ({', '.join(map(catalog.db.quote, node.key_columns))});"
        for node in root.node.family()
        if node.lacks_index
    )
    if indexes:
        yield "\n  ".join(["Some joins have no index. Before their tables grow large, run this:", *indexes])


def _report(path: Path, name: str, root: Draft, log: Log | None) -> None:
    output.say(f"Wrote {job_files.short(path)}.", "bold green")
    output.say(f"  Each row of {root.table} becomes a document with {counted(len(root.columns), 'column')}.")
    for field, child in root.children.items():
        tables = dict.fromkeys(member.table for member in child.family())
        naming = child.node.naming
        shape = "" if not naming else ", as translations" if naming.is_translation else ", as attributes"
        output.say(f"  The field {field} comes from {', '.join(tables)}{shape}.")
        for line in _guesses(root, child):
            output.say(f"    {line}")
    if html := root.html_fields():
        output.say(f"  HTML becomes plain text in {', '.join(html)}.")
    if log:
        output.say(f"  Runs find changed and deleted rows in the {log.name}.")
    elif root.updated_at:
        output.say(f"  Runs find changed rows by {root.updated_at}.")
    else:
        output.say("  No column tells when a row changed, so each run compares every row.")
    for line in dict.fromkeys(_omissions(root)):
        output.say(f"  {line}.", "yellow")
    output.say_what_is_next(name)


def _guesses(parent: Draft, child: Draft) -> Iterator[str]:
    if guess := child.node.key and child.node.key.guess:
        for own, parents in child.join.items():
            yield f"{child.table}.{own} = {parent.table}.{parents} is {guess.value}."
    for below in child.children.values():
        yield from _guesses(child, below)


def _omissions(root: Draft) -> Iterator[str]:
    for draft in root.family():
        yield from (f"Left out: {draft.table}.{name} ({why})" for name, why in draft.node.left_out.items())
        if draft.node.naming:
            yield from by_reason(f"Left out of {draft.table}", draft.node.naming.invalid)
    for draft in root.family():
        yield from by_reason("Not followed", draft.node.not_followed)
