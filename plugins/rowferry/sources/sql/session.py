"""What databases that speak standard SQL share. SQLAlchemy's dialects reflect and quote for them."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sqlalchemy import Dialect, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from rowferry.connections import Connections
from rowferry.databases.catalog import Definition, reflect
from rowferry.errors import FIRST_CONTACT_SECONDS, RowferryError, TransientError, patiently
from rowferry.sources.sql.database import PAGE_SECONDS, PLANNING_SECONDS, Origin, Row
from rowferry.sources.sql.fragments import Sql, enclosed, sql

T = TypeVar("T")

_SAMPLED_ROWS = 64


class Session(ABC):
    ordered_join = "JOIN"
    no_table = ""
    # SQLAlchemy's name for the database and its driver, and its dialect, which must not double a `%`.
    url: str
    dialect: Dialect
    driver_errors: tuple[type[Exception], ...]
    begin_snapshot: str

    def __init__(self, connections: Connections, conn_id: str) -> None:
        self._connections = connections
        self._conn_id = conn_id
        self._connection: Any = None
        self._in_snapshot = False
        self._bytes_read = 0
        self._tables: dict[str, Origin] = {}

    @abstractmethod
    def _open(self) -> Any:
        """A connection as SQLAlchemy expects it."""

    @abstractmethod
    def _prepare(self, connection: Any) -> None:
        """Make a new connection the session's own."""

    @abstractmethod
    def _send(self, query: Sql, seconds: int) -> Any:
        """A cursor that has run the query, within the time limit."""

    @abstractmethod
    def _explain(self, error: Any) -> RowferryError: ...

    def check(self) -> None:
        patiently(lambda: self._execute(sql("SELECT 1", self.no_table)), FIRST_CONTACT_SECONDS)

    def rows(self, query: Sql, *, planning: bool = False) -> Sequence[Row]:
        rows, _ = self._run(query, planning)
        self._bytes_read += _about_the_size_of(rows)
        return rows

    def in_snapshot(self, read: Callable[[], T]) -> T:
        def attempt() -> T:
            self._execute(sql(self.begin_snapshot))
            self._in_snapshot = True
            try:
                result = read()
                self._execute(sql("COMMIT"))
            except BaseException:
                self.close()
                raise
            finally:
                self._in_snapshot = False
            return result

        return patiently(attempt)

    def bytes_read(self) -> int:
        return self._bytes_read

    def table(self, name: str) -> Origin:
        if name not in self._tables:
            self._tables[name] = self._origin(patiently(lambda: self._reflect(name)))
        return self._tables[name]

    def query(self, text: str, alias: str) -> Origin:
        origin = f"{enclosed(text)} {self.quote(alias)}"
        return Origin(origin, self.quote(alias), [column.name for column in self._shape("*", origin)])

    def quote(self, name: str) -> str:
        return self.dialect.identifier_preparer.quote_identifier(name)

    def limit(self, count: int, skip: int = 0) -> str:
        return (f" OFFSET {skip} ROWS" if skip else "") + f" FETCH FIRST {count} ROWS ONLY"

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with contextlib.suppress(*self.driver_errors):
                connection.close()

    def _shape(self, listed: str, origin: str) -> Sequence[Any]:
        """The driver's description of each selected column."""
        return self._run(sql(f"SELECT {listed} FROM {origin} WHERE 1 = 0"))[1]

    def _reflect(self, name: str) -> Definition:
        try:
            with create_engine(self.url, creator=self._open, poolclass=NullPool).connect() as connection:
                return reflect(connection, name, self._conn_id)
        except DBAPIError as error:
            raise self._explain(error.orig) from None
        except self.driver_errors as error:
            raise self._explain(error) from None

    def _stored(self, name: str) -> str:
        """A reflected name as the server's catalog spells it."""
        return name

    def _origin(self, found: Definition) -> Origin:
        def stored(names: Sequence[str]) -> list[str]:
            return [name and self._stored(name) for name in names]

        parts = [self.quote(self._stored(part)) for part in (found.schema, found.name) if part]
        names = stored([column["name"] for column in found.columns])
        return Origin(
            sql=".".join(parts),
            alias=parts[-1],
            names=names,
            is_table=not found.is_view,
            nullable=frozenset(name for name, c in zip(names, found.columns, strict=True) if c["nullable"]),
            primary_key=stored(found.primary_key),
            # A materialized view's unique index does not rule out NULL.
            unique_keys=[] if found.is_view else [stored(key) for key in found.unique_keys],
            indexes=[stored(index) for index in found.indexes],
        )

    def _run(self, query: Sql, planning: bool = False) -> tuple[Sequence[Row], Sequence[Any]]:
        if self._in_snapshot:
            return self._execute(query, planning)
        return patiently(lambda: self._execute(query, planning))

    def _execute(self, query: Sql, planning: bool = False) -> tuple[Sequence[Row], Sequence[Any]]:
        try:
            if self._connection is None:
                connection = self._open()
                self._prepare(connection)
                self._connection = connection
            with self._send(query, PLANNING_SECONDS if planning else PAGE_SECONDS) as cursor:
                description = cursor.description
                return (cursor.fetchall(), description) if description else ((), ())
        except self.driver_errors as error:
            failure = self._explain(error)
            if isinstance(failure, TransientError):
                self.close()
            raise failure from None


def _about_the_size_of(rows: Sequence[Row]) -> int:
    sample = rows[:: len(rows) // _SAMPLED_ROWS + 1]
    size = sum(len(v) if type(v) in (str, bytes) else len(repr(v)) for row in sample for v in row)
    return size * len(rows) // max(1, len(sample))
