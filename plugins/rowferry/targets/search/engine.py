"""What Rowferry needs of a search engine. Every call but `ids` and `search` retries by itself."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec
from xxhash import xxh3_64_intdigest

from rowferry.schema import Field, Record
from rowferry.tally import Reject

FINGERPRINT = "rowferry_fingerprint"
IDS_AT_ONCE = 5000

to_json = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


class Encoded(NamedTuple):
    id: str
    fingerprint: int
    # The document's JSON, fingerprint included.
    body: bytes


def sealed(id: str, stored: Record) -> Encoded:
    """Stored fingerprints are compared with new ones, so this must give the same in every release."""
    body = to_json(stored)
    if b"null" in body:
        _refuse_non_finite(stored, "")
    fingerprint = xxh3_64_intdigest(body) - 2**63
    seal = b'%b"rowferry_fingerprint":%d}' % (b"," if stored else b"", fingerprint)
    return Encoded(id, fingerprint, body[:-1] + seal)


def _refuse_non_finite(value: Any, name: str) -> None:
    """JSON has no NaN or infinity, and its encoder would write null without a word."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"'{name}' is {value}, which no search engine can hold; make it NULL or text")
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else ((name, item) for item in value):
            if type(item) is not str:
                _refuse_non_finite(item, key)


# From an id and a document to what is sent. Raises ValueError for one that the engine can't hold.
Encoder = Callable[[str, Record], Encoded]
# Field names, each with the values that match.
Filters = Mapping[str, Sequence[str]]


class Engine(Protocol):
    def check(self) -> None: ...

    def layout(self, schema: Field) -> Any:
        """The mapping or schema that a new generation gets. Refuses a schema that the engine can't hold."""

    def own_schema(self) -> Any:
        """JSON that changes when the user's own schema does."""

    def encoder(self, schema: Field) -> Encoder: ...

    def behind(self, alias: str) -> list[str]:
        """The indexes that the name leads to: itself if it is an index, none if it is free."""

    def states(self, prefix: str) -> dict[str, str | None]:
        """Rowferry's state on each index whose name starts so; None where there is none."""

    def cut_over_advice(self, name: str) -> str: ...

    def create(self, index: str, schema: Field, state: str, *, is_ledger: bool = False) -> None:
        """Does nothing if the index is there."""

    def store(self, index: str, state: str) -> None: ...

    def point(self, alias: str, index: str) -> None:
        """Ready the index for readers, and move the alias to it in one step."""

    def drop(self, index: str) -> None: ...

    def remnants(self, prefix: str) -> list[str]:
        """Names under which `drop` has something to delete, although there is no such index."""

    def send(self, index: str, documents: Sequence[Encoded]) -> list[Reject]:
        """One request. Raises RefusedError if the engine refuses it whole."""

    def delete(self, index: str, ids: Collection[str]) -> None: ...

    def refresh(self, index: str) -> None: ...

    def count(self, index: str, filters: Filters | None = None) -> int: ...

    def fingerprints(self, index: str, ids: Sequence[str]) -> dict[str, int | None]:
        """For the ids that the index holds; None for a document that Rowferry did not write."""

    def ids(self, index: str, filters: Filters | None = None) -> Iterator[list[str]]: ...

    def search(self, index: str, filters: Filters) -> Iterator[list[Record]]: ...

    def close(self) -> None: ...
