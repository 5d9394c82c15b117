"""What happened to the rows of a page, a split or a run."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, field

SAMPLE_SIZE = 10
LONGEST_SAMPLE = 300


class Reject(NamedTuple):
    id: str
    reason: str


class Tally(Struct, omit_defaults=True):
    read: int = 0
    written: int = 0
    unchanged: int = 0
    dropped: int = 0
    rejected: int = 0
    deleted: int = 0
    zero_dates: int = 0
    # Documents that the target is known to hold, which `verify` compares with its count.
    held: int = 0
    # An audit's findings, and the differences that it excuses.
    missing: int = 0
    stale: int = 0
    extra: int = 0
    waiting: int = 0
    known_rejects: int = 0
    seconds: float = 0.0
    read_seconds: float = 0.0
    transform_seconds: float = 0.0
    target_seconds: float = 0.0
    samples: dict[str, list[str]] = field(default_factory=dict)

    def count(self, name: str, examples: Iterable[str]) -> None:
        """Count `examples` under the field `name`, and keep the first few."""
        listed = list(examples)
        setattr(self, name, getattr(self, name) + len(listed))
        self._sample(name, listed)

    def reject(self, rejects: Iterable[Reject]) -> None:
        self.count("rejected", (f"{id[:100]}: {reason}" for id, reason in rejects))

    def add(self, other: "Tally") -> None:
        for name in self.__struct_fields__:
            if name != "samples":
                setattr(self, name, getattr(self, name) + getattr(other, name))
        for name, examples in other.samples.items():
            self._sample(name, examples)

    def _sample(self, name: str, examples: list[str]) -> None:
        if examples:
            kept = self.samples.setdefault(name, [])
            kept += [example[:LONGEST_SAMPLE] for example in examples[: SAMPLE_SIZE - len(kept)]]
