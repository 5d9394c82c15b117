"""What the waits for commits have in common."""

import time
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from rowferry.sources.sql.changes.binlog.protocol.gtids import GtidSet
from rowferry.sources.sql.changes.binlog.server import BinlogStatus
from rowferry.sources.sql.changes.binlog.types import FileOffset, LogPosition

LISTED_EVENTS = 2000


class Visible(NamedTuple):
    """An offset before which all is committed, and the GTIDs before it, if every transaction has one."""

    file_offset: FileOffset
    gtids: GtidSet | None


class Commits(Protocol):
    def once_visible(self, status: BinlogStatus, last: LogPosition | None, deadline: float) -> Visible | None:
        """Wait for the commits before the status's offset, or before a later one.

        `last` is an earlier result in the same file. Return None at the deadline, or if the log has moved on
        so far that it is cheaper to start again.
        """


def pauses(deadline: float) -> Iterator[float]:
    """Yield growing pauses until the deadline, and at least one."""
    yield (pause := 0.001)
    while time.monotonic() < deadline:
        yield (pause := min(pause * 2, 0.05))
