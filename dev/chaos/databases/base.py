"""One shop's database, and the statements that the drill needs in each server's own SQL."""

from abc import ABC, abstractmethod
from contextlib import closing
from typing import Any, ClassVar

import MySQLdb
import psycopg

from dev.chaos.faults import Kind
from dev.seed.database import connect

# A server that is down, a session that was killed, or a deadlock.
REFUSALS = (MySQLdb.OperationalError, psycopg.OperationalError)


class Database(ABC):
    """The database and the job's login have the same name."""

    # The keys of a job's source that name the kind of server, and that make it read the log.
    source_keys: ClassVar[dict[str, object]]
    log_keys: ClassVar[dict[str, object]]
    # Faults of the follower that no other server has. See `strike`.
    own_faults: ClassVar[tuple[Kind, ...]] = ()
    # Otherwise a JSON column is one of text.
    has_json = True
    # SQL for the schema that holds the shop's tables.
    _SCHEMA: ClassVar[str]

    def __init__(self, server: dict[str, Any], name: str) -> None:
        self.name, self._server = name, server
        self.connection = server | {"schema": name}

    def sql(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        return execute(self.connection, statement, *values)

    def type_of(self, table: str, column: str) -> str | None:
        """Return the column's type, or None if there is no such column."""
        found = self.sql(
            "SELECT data_type FROM information_schema.columns"
            f" WHERE table_schema = {self._SCHEMA} AND table_name = %s AND column_name = %s",
            table,
            column,
        )
        return found[0][0] if found else None

    def strike(self, kind: Kind) -> bool:
        """Cause one of `own_faults`, and tell whether it took effect."""
        raise NotImplementedError(kind)

    def keeps_log(self) -> bool:
        """Tell whether the server keeps the log for the job."""
        return True

    def compression(self, is_on: bool) -> list[str]:
        """Return the statements that decide whether the log compresses the session's next transaction."""
        return []

    @abstractmethod
    def seed(self, products: int) -> None:
        """Create the catalogue, and a login that may read it."""

    @abstractmethod
    def allow_following(self) -> None: ...

    @abstractmethod
    def note_showings(self) -> None:
        """From now on, set `product.shown_at` to the time in UTC when a hidden product becomes active."""

    @abstractmethod
    def kill_connections(self) -> bool:
        """End the sessions of the job's login, and tell whether there was one."""

    @abstractmethod
    def rotate_log(self) -> None: ...

    @abstractmethod
    def toggle_index(self, table: str, columns: str) -> None:
        """Drop the drill's index on the table, or add one on these columns."""

    @abstractmethod
    def add_column(self, table: str, column: str) -> None:
        """Add a column of integers, before the others if the server can."""

    @abstractmethod
    def retype(self, table: str, column: str, type: str) -> None: ...

    @abstractmethod
    def rewrite(self, table: str) -> None: ...

    @abstractmethod
    def swap_for_copy(self, table: str) -> None: ...


def execute(connection: dict[str, Any], statement: str, *values: object) -> list[tuple[Any, ...]]:
    with closing(connect(connection, autocommit=True)) as database:
        cursor = database.cursor()
        cursor.execute(statement, values or None)
        return list(cursor.fetchall()) if cursor.description else []
