"""The parts of a follower's bulk work on a SQL source. Each holds its connection's `name`."""

from datetime import datetime
from typing import Any, NamedTuple

from rowferry.model.keys import Key
from rowferry.sources.sql.changes.dependencies.affected_keys import ValuesByPath


class LogRange(NamedTuple):
    """Transactions that must be read from the log again."""

    connection: str
    # The log's positions, or their stored forms.
    after: Any
    until: Any


class LogValues(NamedTuple):
    """Values from the log that lead to many keys."""

    connection: str
    values: ValuesByPath


class Polled(NamedTuple):
    """The rows whose timestamps lie after a watermark, less `lookback`."""

    connection: str
    watermark: datetime


class PolledKeys(NamedTuple):
    """Keys that one poll has found, or whose documents could not be looked up at once."""

    connection: str
    keys: list[Key]
