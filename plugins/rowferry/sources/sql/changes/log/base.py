"""What the change feed needs of a server's log."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Protocol

from rowferry.sources.sql.changes.log.types import (
    Committed,
    LoggedTables,
    Position,
    RawEvent,
    RawTransaction,
    RowChanges,
    Wanted,
)
from rowferry.sources.sql.dialects.base import Database


class ChangeLog(Protocol):
    """One job's view of a log. It takes only positions of its own type."""

    @property
    def title(self) -> str:
        """Its name in messages."""

    @property
    def position_type(self) -> type[Position]: ...

    def problems(self) -> list[str]:
        """List the settings and grants that stop the log from being read, each with its remedy."""

    def advice(self) -> list[str]: ...

    def end(self) -> Position:
        """Return the end of the log. A SELECT that starts after this call sees everything before it."""

    def table_versions(self) -> str:
        """Return a hash that DDL on the job's tables changes, or '' if the log itself shows DDL."""

    def read(
        self, after: Any, until: Any, wanted: Wanted, checked: Any = None
    ) -> Iterator[RowChanges | Committed]:
        """Yield the wanted tables' changes, with a `Committed` after each such transaction and at the end.

        The last position is `until` itself. `checked` is how far an earlier read of these tables, from
        `after` or before, came without a gap.
        """

    def subscription(self, wanted: Wanted) -> "Subscription": ...

    def release(self) -> None:
        """Close the log's own connections that no read is using, until they are next needed."""

    def close(self) -> None: ...


class Subscription(Protocol):
    """One job's share of the stream that a follower reads for all its jobs."""

    @property
    def stream_key(self) -> Hashable:
        """Equal for the jobs that one stream can serve."""

    @property
    def server(self) -> str:
        """The server that the job's sessions read, as a position names it."""

    def open_stream(self) -> "LogStream":
        """Open a stream with connections of its own. The reader's thread calls this."""

    def wants(self, tables: LoggedTables) -> bool:
        """The reader's thread calls this, and so it must not ask the server."""

    def refuse_unlogged(self, position: Any) -> None:
        """Raise LogGapError if, at this position, the server keeps a wanted table out of its log."""

    def changes(self, held: Iterable[RawEvent], until: Any) -> Iterator[RowChanges]:
        """Decode the transaction that ends at this position."""

    def forget_tables(self) -> None:
        """Drop what is cached of the tables, since an undecoded transaction may have altered one."""

    def disconnect(self) -> None:
        """Have the job's session connect again."""


class LogStream(Protocol):
    """All transactions of a log, as they come."""

    @property
    def db(self) -> Database: ...

    def end(self) -> Position:
        """Return the end of the log. Any read up to there yields only transactions that a SELECT sees."""

    def read_raw(self, after: Any, until: Any) -> Iterator[RawTransaction | Committed]:
        """Yield every transaction undecoded, with a `Committed` after each and at the end."""

    def bytes_between(self, after: Any, until: Any) -> int | None:
        """Return how much streaming a jump over this range would save, or None if that is not known."""

    def wait(self, at: Any) -> None:
        """Block until the log grows past what was just its end, or for about a second."""

    def close(self) -> None: ...
