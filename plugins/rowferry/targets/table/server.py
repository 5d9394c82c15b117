"""What the table target needs of a database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Engine, TableClause, column, create_engine, table
from sqlalchemy.exc import DBAPIError

from rowferry.connections import Connections
from rowferry.databases.catalog import Definition, reflect
from rowferry.errors import RefusedError, RowferryError, TransientError, patiently
from rowferry.targets.table.spelling import Spelling

T = TypeVar("T")
Row = tuple[Any, ...]

STATEMENT_SECONDS = 300
GRANT = "Grant SELECT, INSERT, UPDATE and DELETE on the table and on rowferry_state."
DIFFERS = "the table has a row with this key and other values. `write: upsert` would update it"
RESPELT = (
    "the table holds another key that its collation takes for this one. Give the key's columns a collation "
    "that tells them apart, or delete that row"
)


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

    @abstractmethod
    def put(
        self, connection: Connection, to: Destination, columns: Sequence[str], rows: Sequence[Row]
    ) -> None:
        """Write the rows, or none of them and raise RefusedError. Writing them again changes nothing."""

    @abstractmethod
    def spelt(self, text: ColumnElement[Any], spelling: Spelling) -> ColumnElement[Any]:
        """The text in a form that is equal only for the same spelling."""

    @abstractmethod
    def _open(self) -> Any: ...

    @abstractmethod
    def _refusal(self, error: Any) -> str | None:
        """The reason, if the error is the fault of a row."""

    @abstractmethod
    def _explain(self, error: Any) -> RowferryError: ...

    def reflect(self, connection: Connection, name: str) -> Definition:
        return reflect(connection, name, self._conn_id)

    def run(self, work: Callable[[Connection], T], patience: float | None = None) -> T:
        """Do idempotent work in one transaction, again after a transient failure."""
        return patiently(lambda: self._attempt(work), patience)

    def close(self) -> None:
        self.engine.dispose()

    @cached_property
    def engine(self) -> Engine:
        return create_engine(self.url, creator=self._open, pool_size=1)

    def _attempt(self, work: Callable[[Connection], T]) -> T:
        try:
            with self.engine.begin() as connection:
                return work(connection)
        except (DBAPIError, self.driver_error) as raised:
            error = raised.orig if isinstance(raised, DBAPIError) else raised
            if reason := self._refusal(error):
                raise RefusedError(reason) from None
            failure = self._explain(error)
            if isinstance(failure, TransientError):
                self.close()
            raise failure from None
