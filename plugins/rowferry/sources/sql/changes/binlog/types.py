"""The binlog reader's types: tables, positions, change events and errors."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from rowferry.errors import PermanentError
from rowferry.sources.sql.dialects.mysql.table import Table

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


class FileOffset(NamedTuple):
    """A file name and byte offset between two events, valid on one server only."""

    file: str
    offset: int

    def is_before(self, other: "FileOffset") -> bool:
        # The numbers in the files' names grow past their six digits.
        return (len(self.file), self) < (len(other.file), other)


class LogPosition(msgspec.Struct, frozen=True, omit_defaults=True):
    """A resumable position between two transactions. Stored, so its keys must not change."""

    server_uuid: str
    file: str
    offset: int
    # Tells this file from one of the same name that was written after a reset.
    file_id: str = msgspec.field(name="seal")
    # The transactions before this point; None unless gtid_mode is ON.
    gtids: str | None = None

    @property
    def file_offset(self) -> FileOffset:
        return FileOffset(self.file, self.offset)


class LogGapError(PermanentError):
    """A gap: the log does not say what changed. The message is a clause that gives the reason."""


class CorruptEventError(LogGapError):
    """An event is malformed, or fails its checksum."""


@dataclass(slots=True)
class RowChanges:
    """The rows of one event, as tuples of the wanted columns. An update fills both lists, pairwise."""

    table: Table
    before: list[tuple[Any, ...]]
    after: list[tuple[Any, ...]]


@dataclass(slots=True)
class Committed:
    """A transaction boundary: every change before `position` has been yielded."""

    position: LogPosition
    # Of the last commit that was read, in seconds since 1970; the present if the range had none.
    committed_at: float


class RawTransaction(NamedTuple):
    """A transaction that is not decoded yet, since each of several jobs wants other columns of it."""

    # The databases and tables that it wrote to. None if it holds a statement, which may touch any.
    tables: frozenset[tuple[str, str]] | None
    # Each event's kind and body. None if they are too large to hold.
    events: list[tuple[int, bytes]] | None
    size: int = 0


LogItem = RowChanges | RawTransaction | Committed
