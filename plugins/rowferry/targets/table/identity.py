"""Names the table that a target writes to, so that a source can tell whether it reads it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sqlalchemy import select, table, true

from rowferry.databases.identity import mysql_server, postgres_server
from rowferry.identities import Identity, Written
from rowferry.job.table import TableTargetSpec
from rowferry.targets.table.server import Server

# A write to a table also reaches its partitions, and the tables that inherit from it.
_FAMILY = """WITH RECURSIVE family (id) AS (
        SELECT to_regclass(concat_ws('.', quote_ident(%s), quote_ident(%s)))::oid
        UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = id)
    SELECT id::text FROM family WHERE id IS NOT NULL"""


def written_table(server: Server, spec: TableTargetSpec, has_state: Callable[[], bool]) -> Written:
    schema, _, name = spec.name.partition(".") if "." in spec.name else (None, "", spec.name)
    label, ask = f"the table '{spec.name}' (connection '{spec.conn_id}')", partial(_rows, server)

    def has_foreign_rows() -> bool:
        any_row = select(true()).select_from(table(name, schema=schema)).limit(1)
        # Rows first: a run that overlaps stores its state before its first row.
        return bool(server.run(lambda connection: connection.execute(any_row).all())) and not has_state()

    if server.engine.name == "mysql":
        mysql = mysql_server(ask)
        identities = [Identity(id, mysql.name(schema, name)) for id in (mysql.id, mysql.uuid) if id]
        return Written("mysql", label, identities, has_foreign_rows)
    postgres, family = postgres_server(ask), ask(_FAMILY, schema, name)
    identities = [Identity(id, (oid,)) for id in (postgres.id, postgres.cluster) if id for (oid,) in family]
    return Written("postgres", label, identities, has_foreign_rows)


def _rows(server: Server, query: str, *values: str | None) -> Sequence[Sequence[Any]]:
    return server.run(lambda connection: connection.exec_driver_sql(query, values).all())
