"""An Oracle session: in UTC, with binary comparisons, exact numbers and times as text."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import oracledb
from sqlalchemy.dialects.oracle.oracledb import OracleDialect_oracledb

from rowferry.errors import PermanentError, RowferryError, TransientError
from rowferry.sources.sql.dialects.base import Origin
from rowferry.sources.sql.dialects.columns import TIMES, Column
from rowferry.sources.sql.dialects.oracle.types import MAX_VALUES, PADDED, TIME_TYPES, to_column
from rowferry.sources.sql.dialects.standard import StandardSession
from rowferry.sources.sql.statements.fragments import Sql, sql

_SESSION = """ALTER SESSION SET TIME_ZONE = '+00:00' NLS_SORT = BINARY NLS_COMP = BINARY
    NLS_NUMERIC_CHARACTERS = '.,' NLS_CALENDAR = 'GREGORIAN'"""
_ROWS_PER_FETCH = 1000
_LOBS_AS_VALUES = {
    oracledb.DB_TYPE_CLOB: oracledb.DB_TYPE_LONG,
    oracledb.DB_TYPE_NCLOB: oracledb.DB_TYPE_LONG_NVARCHAR,
    oracledb.DB_TYPE_BLOB: oracledb.DB_TYPE_LONG_RAW,
}
# No listener, a lost connection, a start or shutdown, too many sessions, a snapshot that is too old.
_TRANSIENT = {
    *("DPY-1001", "DPY-4011", "DPY-6000", "DPY-6005", "DPI-1010", "DPI-1080"),
    *(f"ORA-{code:05}" for code in (18, 20, 28, 1033, 1034, 1089, 1466, 1555, 3113, 3114, 3135)),
    *(f"ORA-{code}" for code in (12170, 12516, 12519, 12520, 12528, 12537, 12541)),
}
_TOO_SLOW = "Create the indexes that `plan` lists, or lower page_size."
_CURES = {
    "ORA-00942": "Check the table's name, and grant SELECT on it.",
    "ORA-01017": "Correct the connection's login and password.",
    "ORA-01031": "Grant SELECT on the table.",
    "DPY-4024": _TOO_SLOW,
    "DPI-1067": _TOO_SLOW,
}


class _Char(str):
    """Text that is bound as a CHAR. Oracle ignores trailing blanks only between two of those."""


class Oracle(StandardSession):
    no_table = " FROM DUAL"
    url = "oracle+oracledb://"
    sql_dialect = "oracle"
    dialect = OracleDialect_oracledb()  # type: ignore[no-untyped-call]
    # The driver lets a failed name lookup through as it is.
    driver_errors = (oracledb.Error, OSError)
    begin_snapshot = "SET TRANSACTION READ ONLY"

    def now(self) -> datetime:
        text = self.rows(sql("SELECT SYS_EXTRACT_UTC(SYSTIMESTAMP) FROM DUAL"))[0][0]
        return datetime.fromisoformat(text).replace(tzinfo=UTC)

    def describe(
        self, origin: Origin, expressions: Sequence[tuple[str, str]], zone: ZoneInfo
    ) -> list[Column]:
        listed = ", ".join(f"{expression} AS c{at}" for at, (_, expression) in enumerate(expressions))
        return [
            to_column(name, expression, about, zone)
            for (name, expression), about in zip(expressions, self._shape(listed, origin.sql), strict=True)
        ]

    def scanned_tables(self, query: Sql) -> list[str]:
        # EXPLAIN PLAN writes to a table, which a reader may not.
        return []

    def comparable(self, expression: str, like: Column) -> str:
        return like.placeholder if expression == "%s" else expression

    def as_bytes(self, text_expression: str) -> str:
        return text_expression

    def as_joined(self, column: Column, parent: Column) -> Column:
        return replace(column, parse=_as_char) if column.type_name == parent.type_name == PADDED else column

    def match_form(self, expression: str, like: Column) -> str | None:
        if like.parse is _as_char:
            # Without the dot, a value of blanks alone would become NULL.
            return f"CASE WHEN {expression} IS NOT NULL THEN RTRIM({expression}) || '.' END"
        return f"CAST({expression} AS TIMESTAMP)" if like.family in TIMES else None

    def _ask_lag(self) -> float | None:
        # A standby shows its lag only in views that a reader may not see.
        role = self._ask("SELECT SYS_CONTEXT('USERENV', 'DATABASE_ROLE') FROM DUAL")[0][0]
        return 0.0 if role == "PRIMARY" else None

    def _stored(self, name: str) -> str:
        return str(self.dialect.denormalize_name(name))  # type: ignore[no-untyped-call]

    def _open(self) -> Any:
        return self._connections.open(self._conn_id)

    def _prepare(self, connection: Any) -> None:
        connection.outputtypehandler = _as_plain_values
        with connection.cursor() as cursor:
            cursor.execute(_SESSION)

    def _limit_time(self, seconds: int) -> None:
        self._connection.call_timeout = seconds * 1000

    def _send(self, query: Sql, planning: bool) -> Any:
        if len(query.values) > MAX_VALUES:
            raise PermanentError(
                f"A query would bind {len(query.values):,} values, and Oracle takes {MAX_VALUES:,}. "
                "Lower page_size."
            )
        cursor = self._connection.cursor()
        cursor.arraysize = _ROWS_PER_FETCH
        cursor.setinputsizes(*map(_bound_type, query.values))
        values = [str(value) if type(value) is _Char else value for value in query.values]
        cursor.execute(query.text % tuple(f":v{at + 1}" for at in range(len(values))), values)
        return cursor

    def _explain(self, error: Any) -> RowferryError:
        text = " ".join(str(error).split("\nHelp:")[0].split()).rstrip(".")
        said = f"Oracle (connection '{self._conn_id}') says: {text}."
        code = getattr(error.args[0], "full_code", "")
        if code in _TRANSIENT or isinstance(error, OSError):
            return TransientError(f"{said} Check that the server is up, and the connection's host and port.")
        default_cure = "Correct the job's SQL." if self._connection else "Check the connection."
        return PermanentError(f"{said} {_CURES.get(code, default_cure)}")


def _as_char(text: str) -> _Char:
    return _Char(text.rstrip(" ") or " ")


def _bound_type(value: Any) -> Any:
    if type(value) is _Char:
        return oracledb.DB_TYPE_CHAR
    # A time would be bound as a DATE, which has no fraction of a second.
    return oracledb.DB_TYPE_TIMESTAMP if isinstance(value, datetime) and value.microsecond else None


def _as_plain_values(cursor: Any, about: Any) -> Any:
    """Fetch exact numbers and whole LOBs. The driver would round to floats, and request each LOB apart."""
    if about.type_code is oracledb.DB_TYPE_NUMBER:
        return cursor.var(Decimal, arraysize=cursor.arraysize, outconverter=_int_if_whole)
    if about.type_code in TIME_TYPES:
        return cursor.var(about.type_code, arraysize=cursor.arraysize, outconverter=str)
    if about.type_code in _LOBS_AS_VALUES:
        return cursor.var(_LOBS_AS_VALUES[about.type_code], arraysize=cursor.arraysize)
    if about.is_json and about.type_code is not oracledb.DB_TYPE_JSON:
        # The driver would parse text that has an IS JSON constraint, with its fractions as floats.
        return cursor.var(about.type_code, size=about.display_size, arraysize=cursor.arraysize)
    return None


def _int_if_whole(number: Decimal) -> int | Decimal:
    return int(number) if number == number.to_integral_value() else number
