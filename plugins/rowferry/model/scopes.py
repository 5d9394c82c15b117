"""Scopes: which keys a run visits."""

from datetime import datetime
from typing import Any

from msgspec import Struct

# A key as a user gives it: the id's text, or one text for each key column.
GivenKey = str | list[str]


class AllKeys(Struct, frozen=True, tag="all"):
    pass


class Changes(Struct, frozen=True, tag="changes"):
    """What changed after a position, which only the source can read."""

    after: Any


class KeyRange(Struct, frozen=True, tag="range"):
    """Both ends are inclusive, and either may be open."""

    first: GivenKey | None = None
    last: GivenKey | None = None


class KeyList(Struct, frozen=True, tag="list"):
    keys: list[GivenKey]


class TimeWindow(Struct, frozen=True, tag="window"):
    """What changed from `since` up to, but not including, `until`."""

    since: datetime | None = None
    until: datetime | None = None


Backfill = KeyRange | KeyList | TimeWindow
Scope = AllKeys | Changes | Backfill
