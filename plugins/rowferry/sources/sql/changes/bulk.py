"""The parts of a follower's bulk work on a SQL source."""

from datetime import datetime
from typing import Any, NamedTuple

from rowferry.model.keys import Key
from rowferry.sources.sql.changes.dependencies.affected_keys import ValuesByPath


class LogRange(NamedTuple):
    """Transactions that must be read from the log again."""

    conn_id: str
    # The log's positions, or their stored forms.
    after: Any
    until: Any


class LogValues(NamedTuple):
    """Values from the log that lead to many keys."""

    conn_id: str
    values: ValuesByPath


class Polled(NamedTuple):
    """The rows whose timestamps lie after a watermark, less `lookback`."""

    conn_id: str
    watermark: datetime


class PolledKeys(NamedTuple):
    """Many keys that one poll has found."""

    conn_id: str
    keys: list[Key]
