"""A page after its steps: what a target is handed."""

from dataclasses import dataclass, field

from rowferry.schema import Record
from rowferry.tally import Reject


@dataclass
class Batch:
    documents: list[Record]
    # One for each document; empty for a target that has no ids.
    ids: list[str]
    # Ids that should have no document: their row is gone, or a step dropped it.
    absent: list[str] = field(default_factory=list)
    # Input that never became a document.
    rejects: list[Reject] = field(default_factory=list)
