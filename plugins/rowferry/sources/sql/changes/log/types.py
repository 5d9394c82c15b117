"""What every log speaks in: wanted tables, positions, change events and gaps."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from rowferry.errors import PermanentError
from rowferry.sources.sql.dialects.table import Table

# A wildcard. Watching it yields a row of (database, table) for each change in any table.
ANY_TABLE = Table("", "")


class WantedColumns(NamedTuple):
    """What a reader of the log wants of one table."""

    # The columns whose values it gets, in this order.
    keys: tuple[str, ...] = ()
    # Folded names, or None for all columns. An update is left out if it changes none of these and no key.
    read: frozenset[str] | None = None


Wanted = Mapping[Table, WantedColumns]


def merge_wanted(several: Iterable[Wanted]) -> dict[Table, WantedColumns]:
    """Return what serves all these readers at once."""
    merged: dict[Table, WantedColumns] = {}
    for wanted in several:
        for table, (keys, read) in wanted.items():
            known = merged.get(table, WantedColumns((), frozenset()))
            merged[table] = WantedColumns(
                tuple(dict.fromkeys(known.keys + keys)),
                None if known.read is None or read is None else known.read | read,
            )
    return merged


class Position(Hashable, Protocol):
    """A resumable position between two transactions. Each log has a Struct of its own, which is stored."""

    @property
    def server(self) -> str:
        """What names the server, or the history, in which the position counts."""

    @property
    def label(self) -> str: ...

    def is_ahead_of(self, other: Any) -> bool:
        """Tell whether both are of one server, and this one is later."""


class LogGapError(PermanentError):
    """A gap: the log does not say what changed. The message is a clause that gives the reason."""


@dataclass(slots=True)
class RowChanges:
    """The rows of one event, as tuples of the wanted columns. An update fills both lists, pairwise."""

    table: Table
    before: list[tuple[Any, ...]]
    after: list[tuple[Any, ...]]


@dataclass(slots=True)
class Committed:
    """A transaction boundary: every change before `position` has been yielded."""

    # Of the log's own type.
    position: Any
    # Of the last commit that was read, in seconds since 1970; the present if the range had none.
    committed_at: float


# Tables, as the log's events name them.
LoggedTables = frozenset[Any]
# An event's kind and body.
RawEvent = tuple[int, bytes]


class RawTransaction(NamedTuple):
    """A transaction that is not decoded yet, since each of several jobs wants other columns of it."""

    # The tables that it wrote to. None if it may have touched any, as by a statement.
    tables: LoggedTables | None
    # None if they are too large to hold.
    events: list[RawEvent] | None
    size: int = 0
