"""What the table target needs of a database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, TableClause, column, create_engine, table
from sqlalchemy.exc import DBAPIError

from rowferry.connectors.sql.catalog import Definition, own_cascades, reflect
from rowferry.errors import RefusedError, RowferryError, TransientError, with_retries
from rowferry.model.connections import Connections
from rowferry.targets.table.spelling import Spelling

T = TypeVar("T")
Row = tuple[Any, ...]

STATEMENT_SECONDS = 300
# Documents may have any mix of fields, and each mix has its own statement.
_MAX_STATEMENTS = 100
GRANT = "Grant SELECT, INSERT, UPDATE and DELETE on the table, on rowferry_state and on rowferry_keys."
DIFFERS = "the table has a row with this key and other values. `write: upsert` would update it"
RESPELT = (
    "the table holds another key that its collation takes for this one. Give the key's columns a collation "
    "that tells them apart, or delete that row"
)


class ConflictError(RefusedError):
    """Another row is in this one's way, as by holding a unique value. A later try may succeed."""

    # The rows at fault, if they are known.
    ids: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Destination:
    schema: str | None
    name: str
    # The unique key by which a row is found.
    key: Sequence[str]
    updates: bool
    # The columns that may take two of the source's keys for one, and what tells those apart.
    spellings: Mapping[str, Spelling] = field(default_factory=dict)

    def table(self, columns: Sequence[str]) -> TableClause:
        return table(self.name, *map(column, columns), schema=self.schema)


class Server(ABC):
    url: str
    driver_error: type[Exception]

    def __init__(self, connections: Connections, conn_id: str) -> None:
        self._connections = connections
        self._conn_id = conn_id
        self._statements: dict[tuple[str, ...], Any] = {}

    @abstractmethod
    def put(
        self, connection: Connection, to: Destination, columns: Sequence[str], rows: Sequence[Row]
    ) -> None:
        """Write the rows, or none of them and raise RefusedError. Writing them again changes nothing."""

    @abstractmethod
    def digest(self, columns: str) -> str:
        """Return SQL for a short hash of these columns' values."""

    @abstractmethod
    def _open(self) -> Any: ...

    @abstractmethod
    def _refusal(self, error: Any) -> RefusedError | None:
        """Return the refusal, if the error is the fault of a row."""

    @abstractmethod
    def _explain(self, error: Any) -> RowferryError: ...

    def among(self, column: str, values: Sequence[int] | Sequence[str]) -> tuple[str, Row]:
        """Return the SQL that finds any of these numbers or texts in a column, and its parameters."""
        return f"{column} IN ({', '.join(['%s'] * len(values))})", tuple(values)

    def reflect(self, connection: Connection, name: str) -> Definition:
        found = reflect(connection, name, self._conn_id)
        return found if found.is_view else replace(found, own_cascades=own_cascades(connection, found))

    def run(self, work: Callable[[Connection], T], patience: float | None = None) -> T:
        """Run idempotent work in one transaction, and retry it after a transient failure."""
        return with_retries(lambda: self._attempt(work), patience)

    def attempt_within(self, connection: Connection, work: Callable[..., None], *arguments: Any) -> None:
        """Run a part of a transaction under a savepoint, so that a refusal undoes only that part."""
        savepoint = connection.begin_nested()
        try:
            work(connection, *arguments)
        except (RefusedError, DBAPIError, self.driver_error) as raised:
            refusal = raised if isinstance(raised, RefusedError) else self._refusal(_original(raised))
            # A deadlock ends the whole transaction, and the savepoint with it.
            if not refusal:
                raise
            savepoint.rollback()
            raise refusal from None
        savepoint.commit()

    def close(self) -> None:
        self.engine.dispose()

    @cached_property
    def engine(self) -> Engine:
        return create_engine(self.url, creator=self._open, pool_size=1)

    def _compiled(
        self, to: Destination, columns: Sequence[str], compile: Callable[[Destination, Sequence[str]], T]
    ) -> T:
        """Compile a write's SQL once. For a few rows, compiling takes longer than writing."""
        if (statement := self._statements.get(key := (repr(to), *columns))) is None:
            if len(self._statements) >= _MAX_STATEMENTS:
                self._statements.clear()
            statement = self._statements[key] = compile(to, columns)
        return statement

    def _attempt(self, work: Callable[[Connection], T]) -> T:
        try:
            with self.engine.begin() as connection:
                return work(connection)
        except (DBAPIError, self.driver_error) as raised:
            if refusal := self._refusal(_original(raised)):
                raise refusal from None
            failure = self._explain(_original(raised))
            if isinstance(failure, TransientError):
                self.close()
            raise failure from None


def _original(error: Exception) -> Any:
    return error.orig if isinstance(error, DBAPIError) else error
