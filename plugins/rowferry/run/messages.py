"""What one step hands to the next. Small, and plain JSON on the way: rows never travel here."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from rowferry.modes import Mode, Scope
from rowferry.state import Generation
from rowferry.tally import Tally


def as_json(message: Any) -> Any:
    """In JSON's own types: Airflow takes no tuple."""
    return msgspec.json.decode(msgspec.json.encode(message))


@dataclass(frozen=True)
class Run:
    id: str
    # Whether the run with this id is over; None if that can't be known from here.
    has_ended: Callable[[str], bool | None] = lambda _: None


class Plan(Struct, kw_only=True):
    # Tells this plan from every other, also from an earlier one of the same run.
    token: str
    run: str
    started_at: datetime
    mode: Mode
    scope: Scope
    allow_shrink: bool
    definition: str
    # The generation that is written, and what it will hold.
    generation: str
    position: Any
    splits: int
    # What readers saw at planning.
    live: Generation | None
    live_count: int | None

    @property
    def visits_all(self) -> bool:
        return self.scope == Scope() and self.mode is not Mode.ROLLBACK

    def still_holds(self, live: Generation | None) -> bool:
        """Whether nothing was published since planning."""
        if live is None or self.live is None:
            return live is self.live
        return (live.name, live.state.token) == (self.live.name, self.live.state.token)


class SplitResult(Struct):
    token: str
    number: int
    label: str
    tally: Tally


class Verdict(Struct):
    token: str
    total: Tally
    splits: list[SplitResult]
