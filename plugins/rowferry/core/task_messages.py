"""What one task hands to the next, as small JSON. Rows never travel here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from rowferry.core.pending import Pending
from rowferry.errors import PermanentError
from rowferry.model.modes import SWITCHES, Mode
from rowferry.model.scopes import AllKeys, Backfill, Scope
from rowferry.model.source_identity import Origins
from rowferry.model.stats import AuditStats
from rowferry.state.records import Generation
from rowferry.util.json_text import to_json

# Airflow maps a task over 1,024 items at most, by default.
MAX_SPLITS = 1000


def as_json(message: Any) -> Any:
    """Convert a message to JSON's own types, since Airflow takes no tuple."""
    return msgspec.json.decode(to_json(message))


@dataclass(frozen=True)
class Run:
    id: str
    # Whether the run with this id is over; None if that can't be known from here.
    has_ended: Callable[[str], bool | None] = lambda _: None
    max_splits: int = MAX_SPLITS


class Baseline(Struct):
    """What the guard protects: this many documents, and these children in them (None for all)."""

    documents: int = 0
    children: list[str] | None = []
    # If not, the documents are what a shared target or a foreign index held before the job's first run.
    is_of_a_run: bool = True


class Plan(Struct, kw_only=True):
    """What `plan` has decided, for all later tasks of the run."""

    # Tells this plan from every other, also from an earlier one of the same run.
    token: str
    run: str
    started_at: datetime
    mode: Mode
    scope: Scope
    takes_over: bool = False
    source_moved: bool = False
    definition: str
    # The digests of its Python steps' code.
    code: dict[str, str] = {}
    # The job's `endpoints`, which every task of the run must share.
    endpoints: str = ""
    # The databases that it was planned on, and that every task must read.
    origins: Origins | None = None
    # The generation that is written, and what it will hold.
    generation: str
    position: Any
    replica_lag: float | None = 0.0
    unseen: list[str] = []
    untraced: list[str] = []
    splits: int
    # Whether some splits are bundles of the source's own splits.
    has_bundles: bool = False
    # What readers saw at planning, or last saw. For a switch, its generation as it was then.
    before: Generation | None
    baseline: Baseline = msgspec.field(default_factory=Baseline)
    # Whether the run fills a new generation, which has no readers and no other writer.
    builds_anew: bool = False
    # Ids that two shards yield. The splits leave them to `verify`.
    repeated_ids: list[str] = []
    # Whether a new generation waits for the mode promote, also if it passes its checks.
    holds: bool = False
    # The generation that a promotion or a rollback leaves.
    leaves: str | None = None
    # Why that switch can't catch its generation up, and what may be stale. It then has no splits.
    stale: str | None = None
    # Whether the generation's stored job builds the documents, as the job on disk has another definition.
    uses_stored_job: bool = False
    # Why the run fails after it has kept the live generation up.
    fails_with: str | None = None
    # Whether the splits fill the row-hash cache and, in a reconcile, skip the rows that it knows.
    uses_row_hashes: bool = False
    # Whether the splits compare by searches first, and get only the ids that differ.
    compares_by_search: bool = False

    @property
    def visits_all(self) -> bool:
        return isinstance(self.scope, AllKeys) and not self.stale

    @property
    def is_switch(self) -> bool:
        return self.mode in SWITCHES

    @property
    def shows_anew(self) -> bool:
        """Whether readers are to move to a generation that they have never seen."""
        return self.builds_anew or self.mode is Mode.PROMOTE

    @property
    def is_backfill(self) -> bool:
        return isinstance(self.scope, Backfill)

    @classmethod
    def from_json(cls, given: Mapping[str, Any]) -> "Plan":
        """Read a plan. One of another release is refused, since what it lacks would get defaults."""
        if not given.keys() >= {"baseline", "endpoints", "holds"}:
            raise PermanentError("Another release of Rowferry planned this run. Start a new run.")
        return msgspec.convert(given, cls)


class SplitResult(Struct):
    token: str
    number: int
    label: str
    # The web page reads this key in the results of earlier runs too.
    stats: AuditStats = msgspec.field(name="tally")
    pending: Pending
    # The generation that was written; empty if the split was left to `verify`.
    generation: str


def total_of(splits: list[SplitResult]) -> AuditStats:
    total = AuditStats()
    for split in splits:
        total.add(split.stats)
    return total


class VerifyResult(Struct):
    token: str
    total: AuditStats
    splits: list[SplitResult]
    generation: str
    failed_checks: list[str] = []
    # As in the plan, also if catching up has failed since.
    stale: str | None = None
