"""What a run does, and to which keys."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct


class Mode(StrEnum):
    AUTO = "auto"
    REBUILD = "rebuild"
    SYNC = "sync"
    RECONCILE = "reconcile"
    AUDIT = "audit"
    ROLLBACK = "rollback"


# A key as a user gives it: the id's text, or one text for each key column.
GivenKey = str | list[str]


class Scope(Struct, frozen=True, omit_defaults=True):
    """The keys that a run visits. With nothing set, all of them."""

    # A sync: what changed after this position of the source.
    after: Any = None
    from_key: GivenKey | None = None
    to_key: GivenKey | None = None
    keys: list[GivenKey] | None = None
    since: datetime | None = None
    until: datetime | None = None

    @property
    def is_range(self) -> bool:
        return self.from_key is not None or self.to_key is not None

    @property
    def is_window(self) -> bool:
        return self.since is not None or self.until is not None

    @property
    def is_backfill(self) -> bool:
        return self.is_range or self.is_window or self.keys is not None
