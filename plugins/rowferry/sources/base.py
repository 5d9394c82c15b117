"""What a source is: pages of records, in splits that can be read apart and resumed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from msgspec import Struct

from rowferry.keys import Key, KeyPart
from rowferry.modes import Mode, Scope
from rowferry.schema import Field, Record
from rowferry.tally import Reject


class Split(Struct):
    label: str
    # About how many rows it holds, for the time left; 0 if unknown.
    rows: int
    # JSON that only the source understands.
    bounds: Any


@dataclass
class Page:
    records: list[Record]
    # One for each record; None if the source has no key.
    keys: list[Key] | None
    # JSON that says where the next page starts.
    cursor: Any = None
    # Keys that were visited and have no record any more.
    gone: list[Key] = field(default_factory=list)
    # Input that could not be made a record.
    rejects: list[Reject] = field(default_factory=list)
    zero_dates: int = 0


@dataclass
class Survey:
    """How a run will read the source."""

    splits: list[Split]
    # JSON: what the target will hold once the splits are loaded.
    position: Any
    # The schema, with the field names that come from the data filled in where that was affordable.
    schema: Field
    advice: list[str] = field(default_factory=list)


class Source(Protocol):
    @property
    def modes(self) -> frozenset[Mode]: ...

    @property
    def schema(self) -> Field: ...

    @property
    def key(self) -> Sequence[KeyPart]:
        """Empty if records have no key."""

    def check(self) -> None:
        """Fail quickly if the source can't be reached."""

    def definition(self) -> Any:
        """JSON of everything here that shapes a record."""

    def survey(self, scope: Scope, split_count: Callable[[int], int]) -> Survey:
        """Cut the scope into about `split_count(rows)` splits of equal size."""

    def pages(self, scope: Scope, split: Split, cursor: Any, page_size: int) -> Iterator[Page]:
        """The split's pages, from the one after `cursor`, or from the first if it is None."""

    def close(self) -> None: ...


@runtime_checkable
class Lookup(Protocol):
    """A source that can also be asked about single keys, and so can be compared with an index."""

    def fetch(self, keys: Sequence[Key]) -> Iterator[Page]: ...

    def existing(self, keys: Sequence[Key]) -> set[Key]:
        """The keys of the rows that these keys find. Cheaper than `fetch`."""

    def within(self, scope: Scope, keys: Sequence[Key]) -> set[Key]:
        """Those of the keys that a run of this scope visits."""
