"""A MySQL session: read-only, in UTC, and failing where the server warns that it changed a value."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import MySQLdb
from MySQLdb.constants import FIELD_TYPE, FLAG
from MySQLdb.cursors import SSCursor

from rowferry.connectors.sql.load import Gauge, MySqlGauge
from rowferry.connectors.sql.mysql import code_and_text, explain
from rowferry.connectors.sql.replica_lag import mysql_lag
from rowferry.connectors.sql.source_identity import mysql_origin
from rowferry.errors import PermanentError, RowferryError, suggest
from rowferry.model import source_identity
from rowferry.model.connections import Connection
from rowferry.sources.sql.dialects.base import (
    AGGREGATE_CURE,
    BAD_VALUE_CURE,
    PLANNING_SECONDS,
    SMALL_TABLE_ROWS,
    BadValueError,
    Origin,
    Row,
)
from rowferry.sources.sql.dialects.columns import TIMES, Column, Family
from rowferry.sources.sql.dialects.mysql.descriptions import Descriptions
from rowferry.sources.sql.dialects.mysql.surrogates import SurrogateText, bindable, with_stand_ins
from rowferry.sources.sql.dialects.mysql.types import ResultColumn, converted, to_column
from rowferry.sources.sql.dialects.mysql.warnings import refuse_changed_values
from rowferry.sources.sql.dialects.pooled_session import PooledSession
from rowferry.sources.sql.dialects.session import Link, Result
from rowferry.sources.sql.statements.fragments import Sql, sql
from rowferry.util.keepalive import keep_alive
from rowferry.util.sql_names import TableName, dot_in_name, fold
from rowferry.util.versions import version_of

# Users' SQL compares with zero dates, and the defaults cut GROUP_CONCAT and give up on long IN lists.
# Warnings of divisions by zero would crowd out those that matter. A skip scan sorts all the rest of a table
# for each page.
_SESSION = """SET time_zone = '+00:00', group_concat_max_len = 16777216, sort_buffer_size = 33554432,
    sql_select_limit = DEFAULT, sql_notes = ON, sql_quote_show_create = ON, sql_mode = CONCAT(
        REPLACE(REPLACE(REPLACE(REPLACE(@@sql_mode, 'NO_ZERO_IN_DATE', ''), 'NO_ZERO_DATE', ''),
            'TRADITIONAL', ''), 'ERROR_FOR_DIVISION_BY_ZERO', ''),
        ',ALLOW_INVALID_DATES')
    /*!50709 , range_optimizer_max_mem_size = 134217728 */ /*!80013 , optimizer_switch = 'skip_scan=off' */"""
_TIMES_AS_TEXT = dict.fromkeys(
    (FIELD_TYPE.DATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP, FIELD_TYPE.TIME), str
)
_TEXTS_OF_KEYS = dict.fromkeys(
    (FIELD_TYPE.STRING, FIELD_TYPE.VAR_STRING, FIELD_TYPE.VARCHAR, FIELD_TYPE.BLOB),
    ((FLAG.BINARY, bytes), (None, with_stand_ins)),
)

_SPACE = "' '"
_INTEGER = re.compile(r"(tiny|small|medium|big)?int\b")
_REWRITTEN_QUERY = 1003
_NO_SUCH_DATABASE = 1049
_NO_SUCH_TABLE = 1146
_NO_SHOW_VIEW = 1345
_ABOUT_A_VALUE = {
    # A subquery or a function finds several rows, or a recursion finds no end.
    *(1172, 1242, 3636),
    # A number, a time or a text does not fit or convert.
    *(1264, 1265, 1292, 1300, 1365, 1366, 1406, 1411, 1690, 3854),
    # JSON.
    *(3140, 3141, 3143, 3146, 3150, 3151, 3155, 3156, 3157, 3158, 3665, 3666, 3669, 3966, 3967),
    # Shapes.
    *(1416, 3033, 3037, 3548, 3616, 3617),
    # A regular expression gives up.
    *(3698, 3699),
}
_CURES = {
    **dict.fromkeys(_ABOUT_A_VALUE, BAD_VALUE_CURE),
    **dict.fromkeys((1111, 1140, 3029), AGGREGATE_CURE),
    1044: "Check the connection's schema, and grant SELECT on it.",
    1142: "Check the table's name, and grant SELECT on it.",
    1143: "Grant SELECT on the column, or list other columns.",
    1969: "Create the indexes that `plan` lists, or lower page_size.",
    3024: "Create the indexes that `plan` lists, or lower page_size.",
}
_CURES_ON_5_7 = {
    1064: "Correct the job's SQL. The server is MySQL 5.7, which has no WITH, LATERAL, JSON_TABLE or window "
    "functions such as ROW_NUMBER().",
}


class NoSuchTableError(PermanentError):
    pass


class UnexplainableError(PermanentError):
    """The login may not EXPLAIN the query: one that reads a view needs more than SELECT."""


_KINDS: dict[int, type[PermanentError]] = {
    _NO_SUCH_TABLE: NoSuchTableError,
    _NO_SHOW_VIEW: UnexplainableError,
    **dict.fromkeys(_ABOUT_A_VALUE, BadValueError),
}


class MySql(PooledSession):
    ordered_join = "STRAIGHT_JOIN"
    no_rows = " LIMIT 0"
    sql_dialect = "mysql"
    driver_errors = (MySQLdb.Error, UnicodeDecodeError)
    begin_snapshot = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"
    # In seconds: how long the server may be silent before the connection counts as lost.
    read_timeout = PLANNING_SECONDS + 60
    _bytes_taken = 0
    # What MySQL said about the last statement.
    _warnings: Sequence[Row] = ()

    def now(self) -> datetime:
        return datetime.fromisoformat(self.rows(sql("SELECT UTC_TIMESTAMP(6)"))[0][0]).replace(tzinfo=UTC)

    @property
    def has_windows(self) -> bool:
        return version_of(self._version) >= (8,)

    @cached_property
    def _version(self) -> str:
        return str(self.rows(sql("SELECT VERSION()"))[0][0])

    def _identify(self, to: Connection) -> source_identity.Origin:
        return mysql_origin(self._ask, to)

    def _ask_lag(self) -> float | None:
        return mysql_lag(self._ask, self._ask_by_name)

    def gauge(self) -> Gauge:
        return MySqlGauge(self._ask, self._ask_by_name)

    def _ask_by_name(self, statement: str) -> list[dict[str, Any]]:
        return _named(self._execute(sql(statement)))

    def table_name(self, text: str) -> TableName:
        """Parse a table's name. Of several dots, the first that gives a table ends the database's name."""
        if "`" in text or text.count(".") < 2:
            return TableName.parse(text)
        readings = [TableName(text[:at], text[at + 1 :]) for at, each in enumerate(text) if each == "."]
        return next((name for name in readings if self._type_of(name)), readings[0])

    def quoted_table(self, name: str) -> str:
        return self._quoted(self.table_name(name))

    def _quoted(self, name: TableName) -> str:
        return ".".join(self.quote(part) for part in name if part is not None)

    def identity(self, table: str) -> str:
        database, folds_case, *server = self._server
        schema, name = self.table_name(table)
        names = [schema or database or "", name]
        return repr([server, list(map(fold, names)) if folds_case else names])

    @cached_property
    def _server(self) -> Row:
        # A cloned server may have its original's id, and MariaDB has none.
        facts = "DATABASE(), @@lower_case_table_names, @@hostname, @@port, @@datadir, @@server_id"
        return *self.rows(sql(f"SELECT {facts}"))[0], self.rows(sql("SHOW VARIABLES LIKE 'server_uuid'"))

    @property
    def _estimates_bytes(self) -> bool:
        # The server's count covers all who have borrowed the connection.
        return self.is_pooled

    def take_bytes_read(self) -> int:
        if self._estimates_bytes:
            return super().take_bytes_read()
        sent = int(self.rows(sql("SHOW SESSION STATUS LIKE 'Bytes_sent'"))[0][1])
        taken, self._bytes_taken = sent - self._bytes_taken, sent
        return taken

    def describe(
        self, origin: Origin, expressions: Sequence[tuple[str, str]], zone: ZoneInfo
    ) -> list[Column]:
        declared = {f"{origin.alias}.{self.quote(name)}": type for name, type in origin.declared.items()}
        columns = []
        found = self._descriptions.of(origin, [expression for _, expression in expressions], list(declared))
        for (name, expression), (type, length, scale, flags, collation) in zip(
            expressions, found, strict=True
        ):
            declaration = declared.get(expression, "")
            is_known = declaration == "point" or (declaration and origin.is_table)
            is_point = (
                type == FIELD_TYPE.GEOMETRY and not is_known and self._gives_a_point(origin, expression)
            )
            about = ResultColumn(
                type, length, scale, flags, collation, declaration, is_point, self._is_projected
            )
            columns.append(to_column(name, expression, about, zone))
        return columns

    def forget_tables(self) -> None:
        super().forget_tables()
        vars(self).pop("_descriptions", None)

    @cached_property
    def _descriptions(self) -> Descriptions:
        return Descriptions(self._run, self.quote(self._to.schema or ""))

    def _is_projected(self, srid: int) -> bool:
        return srid in self._projected_srids

    @cached_property
    def _projected_srids(self) -> frozenset[int]:
        # MySQL 5.7 and MariaDB know no reference systems.
        if not self.rows(sql("SHOW TABLES FROM information_schema LIKE 'ST_SPATIAL_REFERENCE_SYSTEMS'")):
            return frozenset()
        systems = "information_schema.ST_SPATIAL_REFERENCE_SYSTEMS"
        rows = self.rows(sql(f"SELECT SRS_ID FROM {systems} WHERE LEFT(DEFINITION, 6) = 'PROJCS'"))
        return frozenset(srid for (srid,) in rows)

    def scanned_tables(self, query: Sql) -> list[str]:
        return [
            step["table"]
            for step in self._plan(query)
            if step["type"] in ("ALL", "index")
            and int(step["rows"] or 0) > SMALL_TABLE_ROWS
            and not step["table"].startswith("<")
        ]

    def in_order(self, table: Origin, columns: Sequence[str], probe: Sql) -> str:
        # An index on a filter's column holds each value's rows in the order of the primary key.
        step = next(iter(self._plan(probe)), {})
        if step.get("type") == "ref" and "filesort" not in (step["Extra"] or ""):
            return f"{table.sql} FORCE INDEX ({self.quote(step['key'])})"
        indexes: dict[str, list[str | None]] = {}
        for part in self._named_rows(sql(f"SHOW INDEX FROM {table.sql}")):
            is_ordered = part["Collation"] and not part["Sub_part"]
            is_usable = part.get("Visible") != "NO" and part.get("Ignored") != "YES"
            column = part["Column_name"] if is_ordered and is_usable else None
            indexes.setdefault(part["Key_name"], []).append(column)
        fitting = [
            self.quote(name) for name, held in indexes.items() if held[: len(columns)] == list(columns)
        ]
        return f"{table.sql} FORCE INDEX ({fitting[0]})" if fitting else table.sql

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def limit(self, count: int, skip: int = 0) -> str:
        return f" LIMIT {skip}, {count}" if skip else f" LIMIT {count}"

    def comparable(self, expression: str, like: Column) -> str:
        return converted(expression, like.collation) if like.collation else expression

    def as_joined(self, column: Column, parent: Column) -> Column:
        for one, other in ((column, parent), (parent, column)):
            if one.type_name and other.family is not Family.TEXT:
                raise PermanentError(
                    f"'{column.name}' and '{parent.name}' can't be joined: only one is of the type "
                    f"{one.type_name}. Join a computed column that CASTs the other to that type."
                )
        return column

    def as_bytes(self, text_expression: str) -> str:
        return f"CAST({text_expression} AS BINARY)"

    def match_form(self, expression: str, like: Column) -> str | None:
        if like.family in TIMES:
            return f"CAST({expression} AS DATETIME(6))"
        if like.family is Family.DURATION:
            return f"CAST({expression} AS TIME(6))"
        if like.type_name:
            return f"CAST({expression} AS {like.type_name})"
        if not like.collation:
            return None
        # Bytes are read as UTF-8, whatever the column's character set.
        unicode = f"CONVERT({expression} USING utf8mb4)"
        text = self.comparable(unicode, like)
        weights = f"WEIGHT_STRING({text})"
        if "_0900_" not in like.collation and "nopad" not in like.collation:
            # Trailing spaces don't count, nor does whatever weighs as one.
            space = f"WEIGHT_STRING({self.comparable(_SPACE, like)})"
            weights = f"TRIM(TRAILING {space} FROM WEIGHT_STRING(RTRIM({text})))"
        if like.collation.startswith("utf8mb4"):
            return weights
        # A character that the column's set lacks becomes a question mark, and must not match one.
        back = f"CONVERT({text} USING utf8mb4)"
        return f"IF({self.as_bytes(unicode)} = {self.as_bytes(back)}, {weights}, NULL)"

    def _gives_a_point(self, origin: Origin, expression: str) -> bool:
        from rowferry.sources.sql.dialects.mysql.points import PointTracer

        def declared_type(database: str, table: str, column: str) -> str:
            query = """SELECT DATA_TYPE FROM information_schema.COLUMNS
                WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s AND COLUMN_NAME = %s"""
            return "".join(_text(type) for (type,) in self.rows(Sql(query, (database, table, column))))

        # A query that is merged into ours is printed without its WITH clause.
        probe = f"SELECT /*+ NO_MERGE({origin.alias}) */ {expression} AS c FROM {origin.sql} LIMIT 0"
        if not self._plan(sql(probe)):
            return False
        notes = [text for _, code, text in self._warnings if int(code) == _REWRITTEN_QUERY]
        return any(map(PointTracer(declared_type).selects_a_point, notes))

    def _plan(self, query: Sql) -> list[dict[str, Any]]:
        """Return the steps of EXPLAIN, or none if the login may not see them."""
        try:
            return self._named_rows(sql("EXPLAIN /*!80000 FORMAT=TRADITIONAL */ ", query))
        except UnexplainableError:
            return []

    def _named_rows(self, query: Sql) -> list[dict[str, Any]]:
        return _named(self._run(query, planning=True))

    def _read_catalog(self, name: TableName) -> Origin:
        table, home = self._quoted(name), self._connections.get(self._conn_id).schema
        if name.schema == home and (own := TableName(None, name.name)) in self._tables:
            return replace(self._tables[own], sql=table)
        try:
            columns = self.rows(sql(f"SHOW COLUMNS FROM {table}"))
        except PermanentError as error:
            # If the connection itself is at fault, this fails too, and says so.
            known = [row[0] for row in self.rows(sql("SHOW TABLES"))] if home else []
            if name.schema and str(name) in known:
                raise dot_in_name(str(name), str(home)) from None
            if not isinstance(error, NoSuchTableError):
                raise
            raise PermanentError(
                f"The database of connection '{self._conn_id}' has no table '{name}'. "
                f"{suggest(str(name), known)}"
            ) from None
        indexes: dict[str, list[str]] = {}
        unique, leading = set(), set()
        for _, repeats, index, place, column, _, _, _, _, _, kind, *_ in self.rows(
            sql(f"SHOW INDEX FROM {table}")
        ):
            if kind not in ("FULLTEXT", "SPATIAL"):
                indexes.setdefault(index, []).append(column or "")
                unique |= set() if int(repeats) else {index}
                leading |= {column} if kind == "BTREE" and int(place) == 1 else set()
        declared = {column[0]: _text(column[1]) for column in columns}
        return Origin(
            sql=table,
            alias=self.quote(name.name),
            names=[column[0] for column in columns if "INVISIBLE" not in (column[5] or "")],
            declared=declared,
            is_table=bool(indexes) or self._type_of(name) == "BASE TABLE",
            nullable=frozenset(column[0] for column in columns if column[2] == "YES"),
            primary_key=indexes.get("PRIMARY", ()),
            unique_keys=[indexes[index] for index in unique],
            indexes=list(indexes.values()),
            ranged=frozenset(name for name in leading if _INTEGER.match(declared.get(name, ""))),
            has_virtual_columns=any("VIRTUAL" in (column[5] or "") for column in columns),
        )

    def _type_of(self, name: TableName) -> str | None:
        query = """SELECT TABLE_TYPE FROM information_schema.TABLES
            WHERE TABLE_SCHEMA = COALESCE(%s, DATABASE()) AND TABLE_NAME = %s"""
        return next((_text(type) for (type,) in self.rows(Sql(query, name))), None)

    def _open(self) -> Any:
        found = self._connections.get(self._conn_id)
        if found.conn_type in ("postgres", "oracle"):
            raise PermanentError(
                f"Connection '{self._conn_id}' has the type '{found.conn_type}'. Set source.type to 'sql'."
            )
        found.of_type("mysql")
        return self._connections.open(
            self._conn_id, charset="utf8mb4", connect_timeout=10, read_timeout=self.read_timeout
        )

    def _prepare(self, connection: Any) -> None:
        self._bytes_taken = 0
        keep_alive(connection.fileno())
        connection.converter.update(_TIMES_AS_TEXT)
        connection.encoders[SurrogateText] = SurrogateText.literal
        connection.for_values, connection.for_keys = (
            connection.converter,
            connection.converter | _TEXTS_OF_KEYS,
        )
        connection.autocommit(True)
        connection.query(_SESSION)
        connection.query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def _take_over(self, link: Link) -> None:
        if self._to.schema and link.schema != self._to.schema:
            link.connection.select_db(self._to.schema)
            link.schema = self._to.schema

    def _limit_time(self, seconds: int) -> None:
        if "MariaDB" in self._connection.get_server_info():
            self._connection.query(f"SET max_statement_time = {seconds}")
        else:
            self._connection.query(f"SET max_execution_time = {seconds * 1000}")

    def _send(self, query: Sql, planning: bool) -> Any:
        connection = self._connection
        connection.converter = connection.for_keys if planning else connection.for_values
        cursor = connection.cursor()
        if set(map(type, query.values)) == {int}:
            # What the driver would send, without its three calls for each of a page's thousands of keys.
            cursor.execute(query.text % query.values)
        else:
            cursor.execute(query.text, bindable(query.values))
        self._warnings = connection.show_warnings() if connection.warning_count() else ()
        if not planning:
            refuse_changed_values(self._warnings)
        return cursor

    def _send_unbuffered(self, query: Sql) -> Any:
        self._connection.converter = self._connection.for_keys
        cursor = self._connection.cursor(SSCursor)
        cursor.execute(query.text, bindable(query.values))
        return cursor

    def _explain(self, error: Exception) -> RowferryError:
        if isinstance(error, UnicodeDecodeError):
            return BadValueError(
                f"MySQL sent text that is not UTF-8 ({error.object[:40]!r}). Mend the value, or select the "
                "column as CAST(... AS BINARY)."
            )
        # Once connected, an unknown database is one that the job names.
        cures = _CURES | {_NO_SUCH_DATABASE: "Correct its name in the job."} if self._connection else _CURES
        if self._connection and self._connection.get_server_info().startswith("5.7."):
            cures = cures | _CURES_ON_5_7
        failure = explain(error, self._conn_id, cures, "Correct the job's SQL.")
        return kind(failure) if (kind := _KINDS.get(code_and_text(error)[0])) else failure


def _named(result: Result) -> list[dict[str, Any]]:
    names = [about[0] for about in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.rows]


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
