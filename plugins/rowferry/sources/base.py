"""What a source is: pages of records, in splits that can be read apart and resumed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from msgspec import Struct

from rowferry.errors import PermanentError, TransientError
from rowferry.model.columns import Columns
from rowferry.model.keys import Key, KeyPart
from rowferry.model.modes import Mode
from rowferry.model.schema import Field, Record
from rowferry.model.scopes import GivenKey, KeyRange, Scope
from rowferry.model.stats import Rejection
from rowferry.util.session_pool import SessionPool

NEEDS_CLOCKS = (
    "since/until, and so Airflow's backfills, need `updated_at` or `changed` on the source. "
    "Set one, or give keys."
)


class Split(Struct, omit_defaults=True):
    """A part of a run's keys, which one `load` task reads."""

    label: str
    # About how many rows it holds, for the time left; 0 if unknown.
    rows: int
    # JSON that only the source understands.
    bounds: Any
    # In place of bounds: splits that one task reads in turn, since the source made more than can run.
    parts: list["Split"] = []


@dataclass
class Page:
    """The records of one read, and the cursor that follows them."""

    # Below their top level they may share lists and objects, so copy those before changing them.
    records: list[Record]
    # One for each record; None if the source has no key.
    keys: list[Key] | None
    # JSON that says where the next page starts.
    cursor: Any = None
    # Keys that were visited and have no record any more.
    gone: list[Key] = field(default_factory=list)
    # Input that could not be made a record.
    rejects: list[Rejection] = field(default_factory=list)
    # The records that can't be documents, by their positions in the page, with the reasons.
    invalid: dict[int, str] = field(default_factory=dict)
    zero_dates: int = 0
    # For each child that was asked for rows, whether it had any.
    children: dict[str, bool] = field(default_factory=dict)
    # For each record, the dependency tags by which its document can be found again. Empty if none are needed.
    dependency_tags: list[list[str]] = field(default_factory=list)
    # Roughly; 0 if unknown.
    size_in_bytes: int = 0
    # When each key's version was made, from a log whose splits may hold the same key.
    times: dict[Key, int] = field(default_factory=dict)
    # In place of `records`, if they were asked for.
    columns: Columns | None = None

    @property
    def size(self) -> int:
        """The number of records, in either form."""
        return len(self.records if self.columns is None else self.columns)


# Keys, and the cursor that follows them.
KeyBatch = tuple[list[Key], Any]


def pages_of_batches(
    batches: Iterable[KeyBatch], cursor: Any, read: Callable[[Sequence[Key]], Iterator[Page]]
) -> Iterator[Page]:
    """Read each batch of keys. Only a batch's last page carries the cursor that follows the batch."""
    for keys, passed in batches:
        # The last page of these keys is held back, to carry the new cursor.
        last = None
        for page in read(keys):
            if last:
                yield last
            last, page.cursor = page, cursor
        cursor = passed
        if last:
            last.cursor = cursor
            yield last


@dataclass
class ReadPlan:
    """How a run will read the source."""

    splits: list[Split]
    # JSON: what the target will hold once the splits are loaded.
    position: Any
    # The schema, with the field names that come from the data filled in where that was affordable.
    schema: Field
    advice: list[str] = field(default_factory=list)
    # A limit that the data has passed. It stops a new definition, but not one that has grown past it.
    excess: str | None = None
    # The splits' rows are changed rows, and each may lead to any number of documents.
    fans_out: bool = False
    # Changes that a sync does not see, in words.
    unseen: list[str] = field(default_factory=list)
    # Changes that can't be traced to records, and so make a sync visit every key, in words.
    untraced: list[str] = field(default_factory=list)
    # Whether pages will have dependency tags.
    has_dependency_tags: bool = False
    # How far the source was behind its primary before the position was taken. None if it can't tell.
    replica_lag: float | None = 0.0

    @property
    def rows(self) -> int:
        return sum(split.rows for split in self.splits)


# Gives the keys of the live documents that bear one of the dependency tags. It may stop past the limit.
FindTagged = Callable[[Sequence[str], int | None], Iterator[list[Key]]]
# Is told of dependency tags before the target is searched for them.
OnTags = Callable[[Sequence[str]], None]


class GapError(PermanentError):
    """The source can't tell what changed, so every key must be visited. The message is a clause."""


class TablesChangedError(TransientError):
    """What was read since the source was opened may have been read wrongly. It must be opened again."""


class Source(Protocol):
    @property
    def modes(self) -> frozenset[Mode]: ...

    @property
    def schema(self) -> Field: ...

    @property
    def key(self) -> Sequence[KeyPart]:
        """The key's columns; empty if records have no key."""

    def check(self) -> None:
        """Fail quickly if the source can't be reached."""

    def definition(self) -> Any:
        """Return JSON of every setting here that shapes a record."""

    def read_plan(self, scope: Scope, split_count: Callable[[int], int]) -> ReadPlan:
        """Cut the scope into about `split_count(rows)` splits of equal size."""

    def pages(self, scope: Scope, split: Split, cursor: Any, page_size: int) -> Iterator[Page]:
        """Read the split's pages, from the one after `cursor`, or from the first if it is None."""

    def close(self) -> None: ...


@runtime_checkable
class OffersColumns(Protocol):
    """A source that can give a page without making a record of each row."""

    def pages_in_columns(self, scope: Scope, split: Split, cursor: Any, page_size: int) -> Iterator[Page]:
        """Read the same pages as `pages`, as columns. Any of them may still hold records."""


@runtime_checkable
class HasCompatibleDefinitions(Protocol):
    """A source that gives the same records under other definitions: one table for shards, or the reverse."""

    def compatible_definitions(self) -> Iterable[Any]: ...


@runtime_checkable
class Borrows(Protocol):
    """A source that can share its connections with other jobs."""

    def borrow_from(self, pool: SessionPool) -> None: ...

    def release(self) -> None:
        """Give the connections back. The next read borrows again."""


@runtime_checkable
class MayLag(Protocol):
    """A source that may be a replica."""

    def progress_at(self, position: Any, conn_id: str) -> dict[str, int]:
        """Return what a stored position says of a connection's transactions, as `Origin.progress` does."""


class Retention(Struct, kw_only=True):
    """How much of its log a server keeps in one replication slot."""

    conn_id: str
    slot: str
    # False for a slot of the same job's name, with another target.
    is_own: bool = True
    # None if the slot is lost, or is not there.
    bytes: int | None = None
    # Past this the server gives the slot up. None if it has no limit.
    max_bytes: int | None = None


@runtime_checkable
class RetainsLog(Protocol):
    """A source whose servers may keep their log for the job, until that acknowledges it."""

    def retain_for(self, job: str, deployment: Callable[[], str]) -> None:
        """Say for whom. `deployment` tells this job from one of the same name with another target."""

    def reserve(self) -> None:
        """Have the log kept from now on, unless it is."""

    def acknowledge(self, position: Any, others: Sequence[Any]) -> None:
        """Let the log go up to this position, but not past the others while there is room. None keeps all.

        It uses connections of its own, so any thread may call it.
        """

    def retention(self) -> list[Retention]: ...


@runtime_checkable
class Pinnable(Protocol):
    """A source of tables, which a job can pin to the columns that they have today."""

    def column_names(self) -> dict[str, list[str]]:
        """Return the columns of each table or query, by its path in the job file."""

    def key_names(self) -> list[str]:
        """Return what `source.key` would have to say to give today's key."""


@runtime_checkable
class Tracing(Protocol):
    """A source that may meet changes that can't be traced to records. A follower goes on past them."""

    def take_untraced(self, *, has_dropped: bool) -> str | None:
        """Say, as a clause, why every key must be visited for what was read since the last read plan.

        `has_dropped` tells that a step has left some record without a document.
        """


@runtime_checkable
class Sampled(Protocol):
    """A source that `diff` can read: whole, or keys from all over its range without sending the others."""

    def every_page(self, page_size: int) -> Iterator[Page]:
        """Read all rows in the order of their keys, without a plan."""

    def sample(self, size: int) -> dict[Key, float]:
        """Return about `size` keys, each with the number of rows that it stands for."""


@runtime_checkable
class Lookup(Protocol):
    """A source that can also be asked about single keys, and so can be compared with an index."""

    def fetch(self, keys: Sequence[Key]) -> Iterator[Page]: ...

    def existing(self, keys: Sequence[Key]) -> set[Key]:
        """Return the keys of the rows that these keys find. Cheaper than `fetch`."""

    def has_row(self, key: Key) -> bool:
        """Whether a row has exactly this key, even one that the job's condition leaves out."""

    def could_give(self, key: Key) -> bool:
        """Whether a row could have exactly this key, by the types and ranges of the key's columns."""

    def given_key(self, given: GivenKey) -> Key:
        """Parse a key as a person writes it, or raise PermanentError."""

    def first_pages(self, first_size: int, page_size: int) -> Iterator[Page]:
        """Read from the start, with nothing counted or verified beforehand. Pages grow from `first_size`."""

    def sampled_schema(self) -> Field:
        """Return the schema with the field names that the first rows of `by` children give."""

    def within(self, scope: Scope, keys: Sequence[Key]) -> set[Key]:
        """Return those of the keys that a run of this scope visits."""

    def every_key(self) -> Iterator[list[Key]]:
        """List all keys in no order, by one statement that is independent of the paging that it checks."""

    def may_repeat_keys(self) -> bool:
        """Whether `every_key` may give a key twice. `fetch` makes it a reject, if two rows really have it."""

    def possible_keys(self, scope: KeyRange, most: int) -> Iterator[list[Key]] | None:
        """List every key that a row in the range could have; None if there are more than `most`."""

    def is_empty(self, child: str) -> bool:
        """Whether the table of one of a page's children has no row at all."""

    def find_tagged_with(self, find: FindTagged) -> None:
        """Accept a finder of keys by dependency tag, since only the target knows what a cascade reached."""

    def refuse_unstable_key(self) -> None:
        """Fail if two reads of the same rows give other keys."""

    def recheck(self) -> None:
        """Raise TablesChangedError if the tables are no longer as they were described."""
