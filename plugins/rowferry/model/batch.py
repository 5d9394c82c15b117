"""A page after its steps: what a target is handed."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any

from rowferry.model.columns import Columns
from rowferry.model.schema import Record
from rowferry.model.stats import Rejection
from rowferry.util.json_text import to_lenient_json


@dataclass
class Batch:
    documents: list[Record]
    # One for each document; empty for a target that has no ids.
    ids: list[str]
    # Ids that should have no document: their row is gone, or a step dropped it.
    absent: list[str] = field(default_factory=list)
    # Input that never became a document.
    rejects: list[Rejection] = field(default_factory=list)
    # In place of `documents`, for a target that takes columns.
    columns: Columns | None = None
    # The fingerprints of those documents that the target can hold, if they were worked out already.
    fingerprints: dict[str, int] | None = None
    # By id, documents in the form that the target gave them for that. It may send them so.
    encoded: Mapping[str, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """The number of documents, in either form."""
        return len(self.documents if self.columns is None else self.columns)

    def records(self) -> list[Record]:
        """Return the documents, from either form."""
        return self.documents if self.columns is None else self.columns.records()

    @property
    def visited(self) -> list[str]:
        return [*self.ids, *self.absent, *(reject.id for reject in self.rejects)]

    def only(self, ids: Container[str]) -> "Batch":
        kept = [at for at, id in enumerate(self.ids) if id in ids]
        return Batch(
            [self.documents[at] for at in kept],
            [self.ids[at] for at in kept],
            [id for id in self.absent if id in ids],
            [reject for reject in self.rejects if reject.id in ids],
            fingerprints=self.fingerprints,
            encoded=self.encoded,
        )

    def reject(self, reasons: Mapping[int, str]) -> None:
        """Reject the documents at these positions. The lists are replaced, so a copy keeps its own."""
        if not reasons:
            return
        self.rejects = self.rejects + [
            Rejection(self.ids[at] if self.ids else name_of(self.documents[at]), _encodable(reason))
            for at, reason in reasons.items()
        ]
        self.documents = [document for at, document in enumerate(self.documents) if at not in reasons]
        self.ids = [id for at, id in enumerate(self.ids) if at not in reasons]


def name_of(document: Record) -> str:
    """Name a document that has no id by its first field, which is most often the key."""
    try:
        name, value = next(iter(document.items()))
        text = value if isinstance(value, str) else to_lenient_json(value).decode().strip('"')
    except (StopIteration, TypeError, ValueError, RecursionError):
        return "?"
    return _encodable(f"{name}={text[:80]}")


def _encodable(text: str) -> str:
    """Escape lone surrogates, with which a reject could not be stored."""
    return text.encode(errors="backslashreplace").decode()
