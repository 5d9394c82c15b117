"""Finds the target's table among those that a job reads from PostgreSQL.

The server locks every table of a query, also behind views and partitions. So its locks name them.
It takes none for a function that it does not call, so those are read as text.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

from rowferry.connectors.sql.table_identity import postgres_server
from rowferry.model.table_identity import Overlap, Written
from rowferry.sources.sql.connection import SourceConnection
from rowferry.sources.sql.dialects.base import Database
from rowferry.sources.sql.relations.relation import Child
from rowferry.sources.sql.statements.fragments import Sql, joined, sql
from rowferry.sources.sql.target_overlap.mentions import Mention, calls_in, in_routine

_LOCKED = "SELECT relation::text FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation'"
_VIEWS = "SELECT pg_get_viewdef(oid) FROM pg_class WHERE relkind = 'v' AND oid = ANY(%s::oid[])"
_FUNCTIONS = """SELECT coalesce(nullif(prosrc, ''), pg_get_functiondef(p.oid))
    FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE lanname IN ('sql', 'plpgsql')
    AND pronamespace <> 'pg_catalog'::regnamespace AND proname = ANY(%s::name[])"""
# By `schema.name`, or by `.name` for one on the search path.
_RELATIONS = """SELECT c.oid::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    JOIN unnest(%s::text[]) given ON given IN (nspname || '.' || relname, '.' || relname)
    WHERE left(given, 1) <> '.' OR pg_table_is_visible(c.oid)"""
# The server's table of locks is small.
_QUERIES_AT_ONCE = 50


def overlaps(connection: SourceConnection, written: Written) -> Iterator[Overlap]:
    db = connection.db
    server = postgres_server(lambda statement: db.rows(sql(statement), planning=True))
    own = written.names_on([server.id])
    copied = written.names_on([server.cluster] if server.is_standby and server.cluster else [])
    if not (targets := own or copied):
        return
    for spec_path, queries in _queries(connection):
        for at in range(0, len(queries), _QUERIES_AT_ONCE):
            # One text is one transaction, also behind a pool.
            statements = joined("; ", [*queries[at : at + _QUERIES_AT_ONCE], _LOCKED])
            locked = {oid for (oid,) in db.rows(statements, planning=True)}
            if any((oid,) in targets for oid in locked | _behind_functions(db, statements.text, locked)):
                yield Overlap(spec_path, is_replica=not own)
                return


def _behind_functions(db: Database, text: str, locked: set[str]) -> set[str]:
    """List the relations that are named by the functions that this SQL, or one of these views, calls."""

    def ask(statement: str, values: Iterable[str]) -> set[str]:
        given = sorted(values)
        return {cell for (cell,) in db.rows(Sql(statement, (given,)), planning=True)} if given else set()

    def names(mentions: Iterable[Mention]) -> set[str]:
        return {spelling for each in mentions for spelling in (each.table, each.table.lower())}

    found: set[str] = set()
    seen: set[str] = set()
    calling = {text, *ask(_VIEWS, locked)}
    while calling := calling - seen:
        seen |= calling
        bodies = ask(_FUNCTIONS, names(each for one in calling for each in calls_in(one)))
        reading = bodies | (calling if found else set())
        tables = (each for one in reading for each in in_routine(one))
        found |= ask(
            _RELATIONS, (f"{each.database or ''}.{name}" for each in tables for name in names([each]))
        )
        calling = bodies | ask(_VIEWS, found)
    return found


def _queries(connection: SourceConnection) -> Iterator[tuple[str, list[Sql]]]:
    """List queries for no rows, by relation. All shards have the same SQL, so only one is described."""
    each = (
        zip(alike[0].root.local_family(), *(tree.spec.local_family() for tree in alike), strict=True)
        for alike in connection.alike_trees()
    )
    for relation, *specs in chain.from_iterable(each):
        order = f" ORDER BY {relation.order}\n" if isinstance(relation, Child) else ""
        queries = [sql(relation.select(relation.filter), order, " LIMIT 0")]
        # Without the filter too: a sync also reads the partitions that it rules out.
        for table in dict.fromkeys(str(spec.table) for spec in specs if spec.table):
            quoted = ".".join(map(connection.db.quote, filter(None, connection.db.table_name(table))))
            queries.append(sql(f"SELECT 1 FROM {quoted} LIMIT 0"))
        yield relation.spec_path, queries
