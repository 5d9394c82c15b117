"""What one step hands to the next. Small, and plain JSON on the way: rows never travel here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from rowferry.json_text import to_json
from rowferry.modes import Mode
from rowferry.scopes import AllKeys, Backfill, Changes, KeyList, KeyRange, Scope, TimeWindow
from rowferry.state.migrations import converted
from rowferry.state.records import Generation
from rowferry.tally import Tally


def as_json(message: Any) -> Any:
    """In JSON's own types: Airflow takes no tuple."""
    return msgspec.json.decode(to_json(message))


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
    # The job's `whereabouts`, which every task of the run must share.
    whereabouts: str = ""
    # The generation that is written, and what it will hold.
    generation: str
    position: Any
    unseen: list[str] = []
    splits: int
    # What readers saw at planning, or last saw.
    before: Generation | None
    # What the guard protects: that many documents, and these children in them (None for all).
    guarded_documents: int = 0
    guarded_children: list[str] | None = []
    in_place: bool = False
    # The generation that a rollback leaves.
    leaves: str | None = None
    # Whether the splits pass over the rows that read as they did in the last reconcile.
    recalls: bool = False

    @property
    def builds_anew(self) -> bool:
        """A rebuild in place has readers and other writers, and goes as a reconcile that sends everything."""
        return self.mode is Mode.REBUILD and not self.in_place

    @property
    def visits_all(self) -> bool:
        return isinstance(self.scope, AllKeys) and self.mode is not Mode.ROLLBACK

    @property
    def is_backfill(self) -> bool:
        return isinstance(self.scope, Backfill)

    @classmethod
    def from_json(cls, given: Mapping[str, Any]) -> "Plan":
        """A run that was planned before an upgrade goes on after it."""
        return msgspec.convert(given if "before" in given else _from_format_1(given), cls)


class SplitResult(Struct):
    token: str
    number: int
    label: str
    tally: Tally
    # Where it was written. Format 1 did not say, and kept its deletions elsewhere.
    generation: str | None = None


class Verdict(Struct):
    token: str
    total: Tally
    splits: list[SplitResult]
    generation: str | None = None


def _from_format_1(plan: Mapping[str, Any]) -> dict[str, Any]:
    given, live = plan["scope"], plan["live"]
    scope: Scope = AllKeys()
    if "after" in given:
        scope = Changes(given["after"])
    elif "keys" in given:
        scope = KeyList(given["keys"])
    elif given.keys() & {"from_key", "to_key"}:
        scope = KeyRange(given.get("from_key"), given.get("to_key"))
    elif given:
        scope = TimeWindow(given.get("since"), given.get("until"))
    before = live and converted(live["name"], live["state"], live["name"])
    return {
        **plan,
        **as_json({"scope": scope, "before": before, "guarded_documents": plan["live_count"] or 0}),
    }
