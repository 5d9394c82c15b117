"""Writing to MySQL: multi-row inserts, in a session that refuses what it would have to change."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from types import NoneType
from typing import Any

import MySQLdb
from sqlalchemy import ColumnElement, Connection, String, and_, cast, column, func, literal_column, table
from sqlalchemy.dialects import mysql
from sqlalchemy.dialects.mysql.mysqldb import MySQLDialect_mysqldb

from rowferry.connectors.sql.catalog import Definition
from rowferry.connectors.sql.mysql import code_and_text, explain
from rowferry.errors import RefusedError, RowferryError
from rowferry.targets.table.server import (
    DIFFERS,
    GRANT,
    RESPELT,
    STATEMENT_SECONDS,
    ConflictError,
    Destination,
    Row,
    Server,
)
from rowferry.targets.table.spelling import Spelling

_SESSION = """SET time_zone = '+00:00', sql_notes = ON,
    sql_mode = 'STRICT_ALL_TABLES,NO_ZERO_DATE,NO_ZERO_IN_DATE,NO_AUTO_VALUE_ON_ZERO'"""
_COLLATIONS = """SELECT COLUMN_NAME, COLLATION_NAME FROM information_schema.COLUMNS
    WHERE TABLE_SCHEMA = COALESCE(%s, DATABASE()) AND TABLE_NAME = %s"""
_STATEMENT_BYTES = 250_000
_NEW_ROW = "rowferry_new"
_CUT = 1265
# NULL, duplicate, range, length, type, encoding, foreign key, CHECK, JSON, partition, or a trigger's SIGNAL.
_REFUSALS = {
    *(1048, 1062, 1118, 1216, 1217, 1263, 1264, 1265, 1292, 1300, 1364, 1366, 1367, 1406, 1416, 1451, 1452),
    *(1526, 1644, 1690, 3140, 3157, 3643, 3819, 3854, 3988, 4025),
}
# The errors for a duplicate, and for a parent row that is not there yet.
_CONFLICTS = {1062, 1452}
_CURES = dict.fromkeys((1044, 1142, 1143), GRANT)
# An upsert has no way to raise an error, except by arithmetic: one more than these overflows.
_OTHER_ROW, _OTHER_VALUES = "18446744073709551615", "9223372036854775807"
# The same number as _OTHER_ROW, spelt differently, so that the error's text tells the two apart.
_OTHER_SPELLING = "~(0)"
# What the driver would write for these, in a third of its time. Times come without a zone.
_LITERALS: dict[type, Callable[[Any], bytes]] = {
    NoneType: lambda _: b"NULL",
    int: b"%d".__mod__,
    Decimal: lambda number: f"{number:f}".encode(),
    **dict.fromkeys((date, datetime), lambda moment: f"'{moment!s}'".encode()),
}
_DIALECT = MySQLDialect_mysqldb(paramstyle="qmark")


class MySql(Server):
    url = "mysql+mysqldb://"
    driver_error = MySQLdb.Error
    _largest_packet = 0

    def put(
        self, connection: Connection, to: Destination, columns: Sequence[str], rows: Sequence[Row]
    ) -> None:
        driver: Any = connection.connection.driver_connection
        head, tail = self._compiled(to, columns, self._around_values)
        # The driver's executemany does the same, but escapes more slowly.
        listed = _as_literals(driver, rows)
        room = self._largest_packet - len(head) - len(tail) - 16
        chunks = _chunks(listed, min(room, _STATEMENT_BYTES))
        some = next(chunks)
        while some:
            if (size := len(some[0])) > room:
                raise RefusedError(f"the row takes {size:,} bytes, more than the server's max_allowed_packet")
            driver.send_query(b"".join([head, b"(", b"),(".join(some), b")", tail]))
            try:
                # The next chunk is escaped while the server works.
                some = next(chunks, [])
            finally:
                driver.read_query_result()
            # Even a strict session only warns that it cut trailing spaces.
            for _, code, text in driver.show_warnings() if driver.warning_count() else ():
                if int(code) == _CUT:
                    raise RefusedError(text)

    def digest(self, columns: str) -> str:
        return f"LEFT(SHA2(JSON_ARRAY({columns}), 256), 16)"

    def reflect(self, connection: Connection, name: str) -> Definition:
        found = super().reflect(connection, name)
        # SQLAlchemy leaves out a collation that is the table's default.
        rows = connection.exec_driver_sql(_COLLATIONS, (found.schema, found.name))
        collations = {row[0]: row[1] for row in rows}
        for about in found.columns:
            if isinstance(about["type"], String):
                about["type"].collation = collations.get(about["name"])
        return found

    def _around_values(self, to: Destination, columns: Sequence[str]) -> tuple[bytes, bytes]:
        """Return the upsert's text before its rows, and after them."""
        # Newer servers warn of each VALUES(), and fetching the warnings doubles the round trips.
        dialect: Any = self.engine.dialect
        has_alias = not dialect.is_mariadb and dialect.server_version_info >= (8, 0, 20)
        statement = str(_statement(to, columns, has_alias=has_alias).compile(dialect=_DIALECT))
        head, _, tail = statement.partition(f"({', '.join('?' * len(columns))})")
        return head.encode(), (f" AS {_NEW_ROW}" * has_alias + tail).encode()

    def _open(self) -> Any:
        connection = self._connections.open(
            self._conn_id,
            charset="utf8mb4",
            connect_timeout=10,
            read_timeout=STATEMENT_SECONDS,
            write_timeout=STATEMENT_SECONDS,
        )
        connection.query(_SESSION)
        with connection.cursor() as cursor:
            cursor.execute("SELECT @@max_allowed_packet")
            self._largest_packet = cursor.fetchone()[0]
        return connection

    def _refusal(self, error: Any) -> RefusedError | None:
        code, text = code_and_text(error)
        if code == 1690 and _OTHER_ROW in text:
            return ConflictError("another row has the same value in a unique index")
        if code == 1690 and _OTHER_SPELLING in text:
            return ConflictError(RESPELT)
        if code == 1690 and _OTHER_VALUES in text:
            return RefusedError(DIFFERS)
        if code in _CONFLICTS:
            return ConflictError(text)
        return RefusedError(text) if code in _REFUSALS else None

    def _explain(self, error: Any) -> RowferryError:
        return explain(error, self._conn_id, _CURES, "Check the table.")


def _statement(to: Destination, columns: Sequence[str], *, has_alias: bool) -> mysql.Insert:
    """Build the upsert. Its first assignment checks the key, since MySQL updates on any unique index."""
    target = to.table(columns)
    insert = mysql.insert(target)
    old, new = target.c, table(_NEW_ROW, *map(column, columns)).c if has_alias else insert.inserted
    same_key = and_(*(old[name].is_not_distinct_from(new[name]) for name in to.key))
    check = _overflows_unless(same_key, _OTHER_ROW)
    if spelt := [(name, to.spellings[name]) for name in to.key if name in to.spellings]:
        alike = and_(*(_spelt(old[name], how) == _spelt(new[name], how) for name, how in spelt))
        check = func.greatest(check, _overflows_unless(alike, _OTHER_SPELLING))
    if not to.updates:
        same = (cast(old[c], mysql.BINARY).is_not_distinct_from(cast(new[c], mysql.BINARY)) for c in columns)
        check = func.greatest(check, _overflows_unless(and_(*same), _OTHER_VALUES))
    first, *others = dict.fromkeys([*to.key, *columns])
    changes = [(name, new[name]) for name in others if to.updates]
    return insert.on_duplicate_key_update([(first, func.if_(check, new[first], old[first])), *changes])


def _spelt(text: ColumnElement[Any], spelling: Spelling) -> ColumnElement[Any]:
    unicode = cast(text, mysql.CHAR(charset="utf8mb4"))
    return cast(func.lower(unicode) if spelling is Spelling.LETTERS else unicode, mysql.BINARY)


def _as_literals(driver: Any, rows: Iterable[Row]) -> Iterator[bytes]:
    quote, other, literal_of = driver.string_literal, driver.literal, _LITERALS.get
    for row in rows:
        yield b",".join([quote(v.encode()) if type(v) is str else literal_of(type(v), other)(v) for v in row])


def _chunks(rows: Iterable[bytes], most: int) -> Iterator[list[bytes]]:
    """Group rows into chunks of at most `most` bytes. A larger row goes alone."""
    some: list[bytes] = []
    size = 0
    for row in rows:
        if some and size + len(row) > most:
            yield some
            some, size = [], 0
        some.append(row)
        size += len(row) + 3
    yield some


def _overflows_unless(condition: ColumnElement[bool], largest: str) -> ColumnElement[Any]:
    return literal_column(largest).op("+")(func.if_(condition, literal_column("0"), literal_column("1")))
