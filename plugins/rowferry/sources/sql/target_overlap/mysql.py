"""Finds the target's table among those that a job reads from MySQL: also through views and routines."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from rowferry.connectors.sql.table_identity import MySqlServer, mysql_primaries, mysql_server
from rowferry.job.sources import RelationSpec
from rowferry.model.table_identity import Overlap, Written
from rowferry.sources.sql.connection import SourceConnection
from rowferry.sources.sql.dialects.base import Database, Row
from rowferry.sources.sql.statements.fragments import bind, joined, sql
from rowferry.sources.sql.target_overlap.mentions import (
    Mention,
    calls_in,
    in_expression,
    in_query,
    in_routine,
)

Name = tuple[str, str]


class _Use(NamedTuple):
    """The relation of the job through which a table is reached."""

    spec_path: str
    # A view's definition names it, so it exists even if the login can't see it.
    is_behind_view: bool = False


def overlaps(connection: SourceConnection, written: Written) -> Iterator[Overlap]:
    db = connection.db

    def ask(statement: str) -> Sequence[Row]:
        return db.rows(sql(statement), planning=True)

    server = mysql_server(ask)
    own = written.names_on([server.id])
    if not (targets := {server.name(*name) for name in own or written.names_on(mysql_primaries(ask))}):
        return
    walk = _Walk(db, server)
    for spec_path, tables, calls in _mentions(connection):
        walk.add(spec_path, None, tables, calls)
    # Each round goes one view or routine deeper.
    while walk.tables or walk.calls:
        if found := targets & walk.tables.keys():
            yield Overlap(walk.tables[min(found)].spec_path, is_replica=not own)
            return
        yield from walk.descend()


class _Walk:
    """The tables and routines that are still to be looked into."""

    def __init__(self, db: Database, server: MySqlServer) -> None:
        self._db = db
        self._server = server
        self.tables: dict[Name, _Use] = {}
        self.calls: dict[Name, str] = {}
        self._seen_tables: set[Name] = set()
        self._seen_calls: set[Name] = set()

    def add(
        self, spec_path: str, home: str | None, tables: Iterable[Mention], calls: Iterable[Mention]
    ) -> None:
        """Add what the job's own SQL names, or else a definition in the database `home`."""
        for each in tables:
            if (name := self._server.name(each.database or home, each.table)) not in self._seen_tables:
                self.tables[name] = _Use(spec_path, is_behind_view=bool(home) and not each.is_guess)
        for each in calls:
            if (name := self._server.name(each.database or home, each.table.lower())) not in self._seen_calls:
                self.calls[name] = spec_path

    def descend(self) -> Iterator[Overlap]:
        """Replace the views and routines by what they name, and yield those whose definitions are hidden."""
        db, tables, calls = self._db, self.tables, self.calls
        self.tables, self.calls = {}, {}
        self._seen_tables |= tables.keys()
        self._seen_calls |= calls.keys()
        kinds = dict(self._look_up("TABLES", "TABLE", "TABLE_TYPE", tables))
        views = [name for name, kind in kinds.items() if kind == "VIEW"]
        definitions = dict(self._look_up("VIEWS", "TABLE", "VIEW_DEFINITION", views))
        for name, use in tables.items():
            if definition := definitions.get(name):
                self.add(use.spec_path, name[0], in_query(definition), calls_in(definition))
            elif kinds.get(name) == "VIEW" or (use.is_behind_view and name not in kinds):
                view = ".".join(map(db.quote, name))
                yield Overlap(use.spec_path, view, f"SELECT, SHOW VIEW ON {view}")
        for (home, routine), body in self._look_up("ROUTINES", "ROUTINE", "ROUTINE_DEFINITION", calls):
            if not (spec_path := calls.get((home, routine.lower()))):
                continue
            if body:
                self.add(spec_path, home, in_routine(body), calls_in(body))
            else:
                grant = "SHOW_ROUTINE ON *.* (on MariaDB, or before MySQL 8.0.20, SELECT ON *.*)"
                yield Overlap(spec_path, f"through {db.quote(home)}.{db.quote(routine)}", grant)

    def _look_up(
        self, catalog: str, kind: str, column: str, names: Collection[Name]
    ) -> list[tuple[Name, str]]:
        """Read one column of information_schema for all the names at once. It may give other names too."""
        if not names:
            return []
        databases, own = (joined(", ", map(bind, sorted({*parts}))) for parts in zip(*names, strict=True))
        select = f"SELECT {kind}_SCHEMA, {kind}_NAME, {column} FROM information_schema.{catalog}"
        query = sql(select, f" WHERE {kind}_SCHEMA IN (", databases, f") AND {kind}_NAME IN (", own, ")")
        rows = (map(_text, row) for row in self._db.rows(query, planning=True))
        return [(self._server.name(database, name), value) for database, name, value in rows]


def _mentions(connection: SourceConnection) -> Iterator[tuple[str, list[Mention], list[Mention]]]:
    """List the job's tables and calls from its specs alone, so that no shard is described."""
    # All shards have the same SQL.
    in_file = cache(lambda name: (in_query(text := connection.context.include.sql(name)), calls_in(text)))
    in_text = cache(lambda text: (in_expression(text), calls_in(text)))

    def of(spec: RelationSpec, spec_path: str) -> Iterator[tuple[str, list[Mention], list[Mention]]]:
        watched = [name for name, columns in spec.watch.items() if columns]
        for name in [str(spec.table), *watched] if spec.table else watched:
            yield spec_path, [Mention(*connection.db.table_name(name))], []
        for tables, calls in [in_file(spec.sql) if spec.sql else ([], []), *map(in_text, spec.expressions())]:
            yield spec_path, tables, calls
        for name, child in spec.children.items():
            yield from () if child.conn_id else of(child, f"{spec_path}.children.{name}")

    for tree in connection.trees:
        yield from of(tree.spec, tree.spec_path)


def _text(value: str | bytes | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""
