"""A MySQL session: read-only, in UTC, and loud about values that were cut."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import MySQLdb
from MySQLdb.constants import FIELD_TYPE
from MySQLdb.cursors import SSCursor

from rowferry.databases.mysql import code_and_text, explain
from rowferry.errors import PermanentError, RowferryError, suggest
from rowferry.sources.sql.columns import TIMES, Column, Family
from rowferry.sources.sql.database import PLANNING_SECONDS, SMALL_TABLE_ROWS, Origin, Row
from rowferry.sources.sql.fragments import Sql, sql
from rowferry.sources.sql.mysql_types import ResultColumn, converted, to_column
from rowferry.sources.sql.session import Session

# Users' SQL compares with zero dates, and the defaults cut GROUP_CONCAT and give up on long IN lists.
_SESSION = """SET time_zone = '+00:00', group_concat_max_len = 16777216, sort_buffer_size = 33554432,
    sql_select_limit = DEFAULT, sql_mode = CONCAT(
        REPLACE(REPLACE(REPLACE(@@sql_mode, 'NO_ZERO_IN_DATE', ''), 'NO_ZERO_DATE', ''), 'TRADITIONAL', ''),
        ',ALLOW_INVALID_DATES')
    /*!80000 , range_optimizer_max_mem_size = 134217728 */"""
_TIMES_AS_TEXT = dict.fromkeys(
    (FIELD_TYPE.DATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP, FIELD_TYPE.TIME), str
)

_CUT_VALUE = {1260, 1265, 1301, 1406}
_WRONG_VALUE = 1292
_NO_SUCH_TABLE = 1146
_CURES = {
    1044: "Check the connection's schema, and grant SELECT on it.",
    1142: "Check the table's name, and grant SELECT on it.",
    1143: "Grant SELECT on the column, or list other columns.",
    1969: "Create the indexes that `plan` lists, or lower page_size.",
    3024: "Create the indexes that `plan` lists, or lower page_size.",
}


class NoSuchTableError(PermanentError):
    pass


class MySql(Session):
    ordered_join = "STRAIGHT_JOIN"
    no_rows = " LIMIT 0"
    driver_errors = (MySQLdb.Error, UnicodeDecodeError)
    begin_snapshot = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"
    _bytes_taken = 0

    def now(self) -> datetime:
        return datetime.fromisoformat(self.rows(sql("SELECT UTC_TIMESTAMP(6)"))[0][0]).replace(tzinfo=UTC)

    def marks(self) -> list[str]:
        # The server's own id stays when it is reached by another address; the address, after a failover.
        schema = self._connections.get(self._conn_id).schema
        ids = self.rows(sql("SHOW VARIABLES LIKE 'server_uuid'"))
        return super().marks() + [repr([uuid, schema]) for _, uuid in ids]

    def take_bytes_read(self) -> int:
        sent = int(self.rows(sql("SHOW SESSION STATUS LIKE 'Bytes_sent'"))[0][1])
        taken, self._bytes_taken = sent - self._bytes_taken, sent
        return taken

    def describe(
        self, origin: Origin, expressions: Sequence[tuple[str, str]], zone: ZoneInfo
    ) -> list[Column]:
        listed = ", ".join(f"{expression} AS c{at}" for at, (_, expression) in enumerate(expressions))
        no_rows = f"SELECT {listed} FROM {origin.sql} LIMIT 0"
        result = self._run(sql(no_rows))
        # The outer join makes one row of NULLs, which still have their columns' collations.
        asked = ", ".join(f"COLLATION(c{at})" for at in range(len(expressions)))
        collations = self.rows(sql(f"SELECT {asked} FROM (SELECT 1) a LEFT JOIN ({no_rows}) b ON TRUE"))[0]
        declared = {f"{origin.alias}.{self.quote(name)}": type for name, type in origin.declared.items()}
        return [
            to_column(
                name,
                expression,
                ResultColumn(about[1], about[3], about[5], flags, collation, declared.get(expression, "")),
                zone,
            )
            for (name, expression), about, flags, collation in zip(
                expressions, result.description, result.flags, collations, strict=True
            )
        ]

    def scanned_tables(self, query: Sql) -> list[str]:
        result = self._run(sql("EXPLAIN /*!80000 FORMAT=TRADITIONAL */ ", query), planning=True)
        names = [about[0] for about in result.description]
        steps = [dict(zip(names, row, strict=True)) for row in result.rows]
        return [
            step["table"]
            for step in steps
            if step["type"] in ("ALL", "index")
            and int(step["rows"] or 0) > SMALL_TABLE_ROWS
            and not step["table"].startswith("<")
        ]

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def limit(self, count: int, skip: int = 0) -> str:
        return f" LIMIT {skip}, {count}" if skip else f" LIMIT {count}"

    def comparable(self, expression: str, like: Column) -> str:
        return converted(expression, like.collation) if like.collation else expression

    def as_bytes(self, text_expression: str) -> str:
        return f"CAST({text_expression} AS BINARY)"

    def match_form(self, expression: str, like: Column) -> str | None:
        if like.family in TIMES:
            return f"CAST({expression} AS DATETIME(6))"
        if like.family is Family.DURATION:
            return f"CAST({expression} AS TIME(6))"
        if not like.collation:
            return None
        text = self.comparable(expression, like)
        pads_with_spaces = "_0900_" not in like.collation and "nopad" not in like.collation
        return f"WEIGHT_STRING(RTRIM({text}))" if pads_with_spaces else f"WEIGHT_STRING({text})"

    def _read_catalog(self, name: str) -> Origin:
        parts = [self.quote(part) for part in name.split(".", 1)]
        table = ".".join(parts)
        try:
            columns = self.rows(sql(f"SHOW COLUMNS FROM {table}"))
        except NoSuchTableError:
            known = [row[0] for row in self.rows(sql("SHOW TABLES"))]
            raise PermanentError(
                f"The database of connection '{self._conn_id}' has no table '{name}'. {suggest(name, known)}"
            ) from None
        indexes: dict[str, list[str]] = {}
        unique = set()
        for _, repeats, index, _, column, _, _, _, _, _, kind, *_ in self.rows(
            sql(f"SHOW INDEX FROM {table}")
        ):
            if kind not in ("FULLTEXT", "SPATIAL"):
                indexes.setdefault(index, []).append(column or "")
                unique |= set() if int(repeats) else {index}
        return Origin(
            sql=table,
            alias=parts[-1],
            names=[column[0] for column in columns if "INVISIBLE" not in (column[5] or "")],
            declared={column[0]: _text(column[1]) for column in columns},
            is_table=bool(indexes) or self._is_stored(name),
            nullable=frozenset(column[0] for column in columns if column[2] == "YES"),
            primary_key=indexes.get("PRIMARY", ()),
            unique_keys=[indexes[index] for index in unique],
            indexes=list(indexes.values()),
        )

    def _is_stored(self, name: str) -> bool:
        schema, _, table = name.partition(".") if "." in name else (None, "", name)
        query = """SELECT 1 FROM information_schema.TABLES WHERE TABLE_TYPE = 'BASE TABLE'
            AND TABLE_SCHEMA = COALESCE(%s, DATABASE()) AND TABLE_NAME = %s"""
        return bool(self.rows(Sql(query, (schema, table))))

    def _open(self) -> Any:
        found = self._connections.get(self._conn_id)
        if found.conn_type in ("postgres", "oracle"):
            raise PermanentError(
                f"Connection '{self._conn_id}' has the type '{found.conn_type}'. Set source.type to 'sql'."
            )
        found.of_type("mysql")
        return self._connections.open(
            self._conn_id, charset="utf8mb4", connect_timeout=10, read_timeout=PLANNING_SECONDS + 60
        )

    def _prepare(self, connection: Any) -> None:
        self._bytes_taken = 0
        connection.converter.update(_TIMES_AS_TEXT)
        connection.autocommit(True)
        connection.query(_SESSION)
        connection.query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def _limit_time(self, seconds: int) -> None:
        if "MariaDB" in self._connection.get_server_info():
            self._connection.query(f"SET max_statement_time = {seconds}")
        else:
            self._connection.query(f"SET max_execution_time = {seconds * 1000}")

    def _send(self, query: Sql, planning: bool) -> Any:
        cursor = self._connection.cursor()
        cursor.execute(query.text, query.values)
        if self._connection.warning_count() and not planning:
            _refuse_cut_values(self._connection.show_warnings())
        return cursor

    def _send_unbuffered(self, query: Sql) -> Any:
        cursor = self._connection.cursor(SSCursor)
        cursor.execute(query.text, query.values)
        return cursor

    def _explain(self, error: Exception) -> RowferryError:
        if isinstance(error, UnicodeDecodeError):
            return PermanentError(
                f"MySQL sent text that is not UTF-8 ({error.object[:40]!r}). Mend the value, or select the "
                "column as CAST(... AS BINARY)."
            )
        failure = explain(error, self._conn_id, _CURES, "Correct the job's SQL.")
        return NoSuchTableError(failure) if code_and_text(error)[0] == _NO_SUCH_TABLE else failure


def _refuse_cut_values(warnings: Sequence[Row]) -> None:
    for _, code, text in warnings:
        if int(code) in _CUT_VALUE or (int(code) == _WRONG_VALUE and text.startswith("Truncated")):
            raise PermanentError(
                f"MySQL cut a value: {text} (warning {code}). Change the job's SQL so that nothing is cut; "
                "a child can replace a long GROUP_CONCAT."
            )


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
