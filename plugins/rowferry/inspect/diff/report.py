"""What a diff has found. Its size does not grow with the number of documents."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct, field

from rowferry.model.modes import Mode

MAX_EXAMPLES = 3


class Example(Struct, omit_defaults=True):
    id: str
    # For a field: the value's path, such as `offers[1].price`, and both values. A vector has neither.
    path: str | None = None
    live: Any = None
    new: Any = None
    # For a reject.
    reason: str | None = None


class Count(Struct):
    """The documents that differ in one way."""

    found: int = 0
    # How many those stand for. Without a sample, it is `found`.
    estimate: float = 0
    examples: list[Example] = []

    def add(self, example: Example, weight: float) -> None:
        self.found += 1
        self.estimate += weight
        # The first by id, whatever the order of comparing.
        examples = sorted([*self.examples, example], key=lambda each: (len(each.id), each.id))
        self.examples = examples[:MAX_EXAMPLES]


class Change(StrEnum):
    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"
    # The vector is of another text or model.
    EMBEDDED = "embedded"


class FieldCount(Count, kw_only=True):
    field: str
    change: Change


class Side(Struct):
    """How many rows, or live documents, were compared, and about how many there are."""

    compared: int = 0
    total: int = 0


class Report(Struct, kw_only=True):
    job: str
    differs: bool = False
    # None if nothing is live.
    generation: str | None = None
    fresh_as_of: datetime | None = None
    definition_changes: list[str] = []
    # None if the next run would not deliver this job's documents, as when they are held.
    next_mode: Mode | None = None
    next_mode_reason: str = ""
    is_sample: bool = False
    rows: Side = field(default_factory=Side)
    documents: Side = field(default_factory=Side)
    added: Count = field(default_factory=Count)
    removed: Count = field(default_factory=Count)
    changed: Count = field(default_factory=Count)
    rejected: Count = field(default_factory=Count)
    # Rows that are rejects already, and so no difference.
    known_rejects: Count = field(default_factory=Count)
    # Of the changed documents, the most frequent first.
    fields: list[FieldCount] = []
    # Fields that the index does not give back.
    not_compared: list[str] = []

    def finish(self) -> None:
        """Draw the verdict, and round the estimates."""
        differences = (self.added, self.removed, self.changed, self.rejected)
        self.differs = any(count.found for count in differences)
        for count in (*differences, self.known_rejects, *self.fields):
            count.estimate = round(count.estimate)
        self.fields.sort(key=lambda each: (-each.estimate, each.field, each.change))
