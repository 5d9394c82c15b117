"""A PostgreSQL session: read-only, in the job's zone, with times and unusual types as text."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import psycopg
from psycopg.pq import Format
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from rowferry.connectors.sql import postgres
from rowferry.connectors.sql.load import Gauge, PostgresGauge
from rowferry.connectors.sql.replica_lag import postgres_lag
from rowferry.connectors.sql.source_identity import postgres_origin
from rowferry.errors import PermanentError, RowferryError
from rowferry.model import source_identity
from rowferry.model.connections import Connection
from rowferry.sources.sql.dialects.base import (
    AGGREGATE_CURE,
    BAD_VALUE_CURE,
    SMALL_TABLE_ROWS,
    BadValueError,
    Origin,
    Row,
)
from rowferry.sources.sql.dialects.columns import TIMES, Column, Family
from rowferry.sources.sql.dialects.postgres.types import NATIVE_TYPES, ServerType, to_column
from rowferry.sources.sql.dialects.standard import StandardSession
from rowferry.sources.sql.statements.fragments import Sql, sql

_TYPE = """SELECT typname, format_type(oid, -1), typcollation <> 0, typbasetype,
        CASE WHEN typcategory = 'A' THEN typelem END,
        CASE WHEN typtype = 'e' THEN ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid) END
    FROM pg_type t WHERE oid = %s"""
# By SQLSTATE or its class: a data exception, and a subquery that finds several rows.
_ABOUT_A_VALUE = ("22", "21000")
_CURES = {
    "42501": "Grant USAGE on the schema and SELECT on the table.",
    "42803": AGGREGATE_CURE,
    "57014": "Create the indexes that `plan` lists, or lower page_size.",
}


class Postgres(StandardSession):
    url = "postgresql+psycopg://"
    sql_dialect = "postgres"
    dialect = PGDialect_psycopg(paramstyle="named")  # type: ignore[no-untyped-call]
    driver_errors = (psycopg.Error,)
    begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._types: dict[int, ServerType] = {}
        self._settings = ""

    def stream(self, query: Sql) -> Iterator[Sequence[Row]]:
        yield from super().stream(query)
        self._execute(sql("COMMIT"))

    def now(self) -> datetime:
        return datetime.fromisoformat(self.rows(sql("SELECT clock_timestamp()"))[0][0]).astimezone(UTC)

    def describe(
        self, origin: Origin, expressions: Sequence[tuple[str, str]], zone: ZoneInfo
    ) -> list[Column]:
        listed = ", ".join(f"{expression} AS c{at}" for at, (_, expression) in enumerate(expressions))
        shape = self._shape(listed, origin.sql)
        types = [self._type(about.type_code) for about in shape]
        # The outer join makes one row of NULLs, which still have their columns' collations.
        asked = ", ".join(f"pg_collation_for(c{at})" if t.collates else "NULL" for at, t in enumerate(types))
        no_rows = f"SELECT {listed} FROM {origin.sql} LIMIT 0"
        collations = self.rows(sql(f"SELECT {asked} FROM (SELECT 1) a LEFT JOIN ({no_rows}) b ON TRUE"))[0]
        return [
            replace(
                to_column(name, expression, type, about.precision or 0, about.scale or 0, zone),
                collation=None if type.element else collation,
            )
            for (name, expression), type, about, collation in zip(
                expressions, types, shape, collations, strict=True
            )
        ]

    def scanned_tables(self, query: Sql) -> list[str]:
        plan = json.loads(self.rows(sql("EXPLAIN (FORMAT JSON, VERBOSE) ", query), planning=True)[0][0])
        size = "SELECT reltuples FROM pg_class WHERE oid = format('%%I.%%I', %s, %s)::regclass"
        return [
            table
            for schema, table in _scans(plan[0]["Plan"])
            if self.rows(Sql(size, (schema, table)))[0][0] > SMALL_TABLE_ROWS
        ]

    def comparable(self, expression: str, like: Column) -> str:
        cast = f"CAST({expression} AS {like.type_name})"
        return f"{cast} COLLATE {like.collation}" if like.collation else cast

    def as_bytes(self, text_expression: str) -> str:
        return f'CAST({text_expression} AS text) COLLATE "C"'

    def match_form(self, expression: str, like: Column) -> str | None:
        # COALESCE keeps the result from taking its column's name, which `order_by` would find twice.
        if like.family is Family.INSTANT:
            return f"COALESCE(CAST({expression} AS timestamptz) AT TIME ZONE 'UTC')"
        if like.family in TIMES:
            return f"COALESCE(CAST({expression} AS timestamp))"
        if not like.collation:
            return None
        is_exact = Sql("SELECT collisdeterministic FROM pg_collation WHERE oid = %s::regcollation")
        if self.rows(replace(is_exact, values=(like.collation,)))[0][0] == "f":
            raise PermanentError(
                f"'{like.name}' has the nondeterministic collation {like.collation}, so it can't be joined "
                'exactly. Join computed columns, such as lower(name) COLLATE "C".'
            )
        if like.type_name.endswith("citext"):
            return f'lower(CAST({expression} AS text) COLLATE "default")'
        return f"rtrim(CAST({expression} AS text))" if like.type_name == "bpchar" else None

    def _identify(self, to: Connection) -> source_identity.Origin:
        return postgres_origin(self._ask, to)

    def _ask_lag(self) -> float | None:
        return postgres_lag(self._ask)

    def gauge(self) -> Gauge:
        return PostgresGauge(self._ask)

    def _type(self, oid: int) -> ServerType:
        if oid not in self._types:
            name, spelling, collates, base, element, labels = self.rows(Sql(_TYPE, (oid,)))[0]
            self._types[oid] = (
                self._type(base)
                if base
                else ServerType(name, spelling, collates == "t", element and self._type(element), labels)
            )
        return self._types[oid]

    def _open(self) -> Any:
        return postgres.connect(self._connections, self._conn_id)

    def _prepare(self, connection: Any) -> None:
        connection.autocommit = True
        adapters = connection.adapters
        as_text = adapters.get_loader(adapters.types["text"].oid, Format.TEXT)
        for type in adapters.types:
            if type.name not in NATIVE_TYPES:
                adapters.register_loader(type.oid, as_text)

    def _limit_time(self, seconds: int) -> None:
        self._settings = (
            f"{postgres.settings(seconds, self._zone.key)}; SET LOCAL jit = off; SET TRANSACTION READ ONLY"
        )

    def _send(self, query: Sql, planning: bool) -> Any:
        # Bound in the driver: the server takes only 65,535 parameters, and plans better with the values.
        # Statements that are sent as one text share a transaction.
        cursor = psycopg.ClientCursor(self._connection).execute(
            f"{self._settings}; {query.text}", query.values
        )
        while cursor.nextset():
            pass
        return cursor

    def _send_unbuffered(self, query: Sql) -> Any:
        statement = psycopg.ClientCursor(self._connection).mogrify(query.text, query.values)
        self._connection.execute(f"BEGIN; {self._settings}")
        return self._connection.cursor("rowferry").execute(statement)

    def _explain(self, error: Any) -> RowferryError:
        if (error.sqlstate or "").startswith(_ABOUT_A_VALUE):
            return BadValueError(postgres.explain(error, self._conn_id, {}, BAD_VALUE_CURE))
        return postgres.explain(error, self._conn_id, _CURES, "Correct the job's SQL.")


def _scans(step: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if step["Node Type"] == "Seq Scan":
        yield step["Schema"], step["Relation Name"]
    for inner in step.get("Plans", ()):
        yield from _scans(inner)
