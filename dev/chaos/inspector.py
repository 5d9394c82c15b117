"""What must be true after a run. The checks ask the source and the target, and never Rowferry."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from dev.chaos.faults import Kind
from dev.chaos.site import PROBES, REJECT, Site
from dev.stack.commands import say

# Whether it is active, its name and the time of its last change, by id.
Rows = dict[str, tuple[bool, str, object]]


@dataclass
class Outcome:
    faults: Counter[Kind] = field(default_factory=Counter)
    runs: int = 0
    retries: int = 0
    cures: int = 0
    changes: int = 0
    polls: int = 0
    claims: int = 0
    most_redone: int = 0
    violations: list[str] = field(default_factory=list)


class Inspector:
    def __init__(self, site: Site, outcome: Outcome | None = None) -> None:
        self.outcome = outcome or Outcome()
        self._site = site

    def rows(self) -> Rows:
        found = self._site.sql("SELECT id, status = 'active', name, updated_at FROM product")
        return {str(id): (bool(is_active), name, at) for id, is_active, name, at in found}

    def names(self) -> dict[str, str]:
        return {id: document["name"] for id, document in self._site.documents().items()}

    def steady_since(self, before: Rows) -> dict[str, str | None]:
        """The name that each unchanged product's document must have, or None if it must have none."""
        now = self.rows()
        return {
            id: row[1] if row[0] else None
            for id, row in before.items()
            if now.get(id) == row and id != REJECT
        }

    def check_delivered(self, mode: str, before: Rows) -> None:
        """After a run that succeeded, while the writer may be at work."""
        held, steady = self.names(), self.steady_since(before)
        excused = self._site.excused()
        self.require(
            f"rows wrong after a {mode}", {id for id in steady if held.get(id) != steady[id]} - excused
        )
        if mode == "sync":
            return
        # A key above these may be of a row that came and went during the run.
        newest, now = max(map(int, before)), self.rows()
        newer = set(map(str, range(newest + 1, newest + 10_000)))
        orphans = held.keys() - before.keys() - now.keys() - newer
        self.require(f"documents without a row after a {mode}", orphans)
        self.require(f"rejects wrong after a {mode}", (self._site.rejects() - excused) ^ {REJECT})

    def check_probes(self) -> None:
        """Once every run has ended."""
        held, rows = self.names(), self.rows()
        undone = [id for id in PROBES if held.get(id) != rows[id][1]]
        self.require("changes that an overlapping run delivered, and readers don't see", undone)

    def check_equal(self, when: str) -> None:
        """While the shop stands still."""
        site = self._site
        differences = set(site.differences())
        self.require(f"differences {when}", differences ^ {f"{REJECT} is missing"})
        self.require(f"rejects wrong {when}", site.rejects() ^ {REJECT})
        self.check_neighbours(when)

    def check_neighbours(self, when: str) -> None:
        self.require(f"neighbours' data deleted or written {when}", self._site.harmed_neighbours())

    def check_tidy(self) -> None:
        self.require("problems in status", self._site.ferry().status().problems)
        self.require("left behind", self._site.left_behind())

    def require(self, what: str, offenders: Collection[str]) -> None:
        if offenders:
            self.violate(f"{what} ({len(offenders)}): {sorted(offenders)[:5]}")

    def violate(self, message: str) -> None:
        self.outcome.violations.append(f"{self._site.name}: {message}")
        say(f"VIOLATION {self.outcome.violations[-1]}")
