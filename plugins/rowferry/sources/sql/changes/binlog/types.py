"""The binlog reader's types: its positions and errors, beside those of every log."""

from typing import NamedTuple

import msgspec

from rowferry.sources.sql.changes.log.types import (
    ANY_TABLE,
    Committed,
    LogGapError,
    RawTransaction,
    RowChanges,
    Wanted,
    WantedColumns,
)

__all__ = [
    "ANY_TABLE",
    "Committed",
    "CorruptEventError",
    "FileOffset",
    "LogGapError",
    "LogItem",
    "LogPosition",
    "RawTransaction",
    "RowChanges",
    "Wanted",
    "WantedColumns",
]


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

    @property
    def server(self) -> str:
        return self.server_uuid

    @property
    def label(self) -> str:
        return f"{self.file}:{self.offset}"

    def is_ahead_of(self, other: "LogPosition") -> bool:
        return self.server_uuid == other.server_uuid and other.file_offset.is_before(self.file_offset)


class CorruptEventError(LogGapError):
    """An event is malformed, or fails its checksum."""


LogItem = RowChanges | RawTransaction | Committed
