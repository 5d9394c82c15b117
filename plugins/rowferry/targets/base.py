"""What a target is: generations that take batches of documents and carry their own state."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Protocol, runtime_checkable

from rowferry.batch import Batch
from rowferry.keys import KeyPart
from rowferry.modes import Mode
from rowferry.schema import Field
from rowferry.state.records import Generation, Position, State
from rowferry.tally import Rejection, Tally

MOST_REJECTS_IN_PLACE = 5000


@dataclass(frozen=True)
class Load:
    """One split's writing."""

    generation: str
    schema: Field
    mode: Mode
    # Names the run's plan, and this split within it.
    token: str
    split: int
    # The source's key, whose parts an id joins.
    key: Sequence[KeyPart]


class Writer(Protocol):
    @property
    def concurrency(self) -> int:
        """How many calls of `write` may run at once, each in a thread."""

    @property
    def resumes(self) -> bool:
        """Whether a written batch outlives a crash. If not, a retry starts the split again."""

    def write(self, batch: Batch) -> Tally:
        """Return once the target has acknowledged every document and deletion, or rejected it by name."""

    def finish(self) -> None:
        """Called after the split's last batch."""


class Target(Protocol):
    @property
    def modes(self) -> frozenset[Mode]: ...

    @property
    def has_ids(self) -> bool: ...

    def check(self, schema: Field | None) -> None:
        """Fail quickly if the target can't be reached, is someone else's or can't hold the schema."""

    def layout(self, schema: Field) -> object:
        """JSON that shows people how the schema will be stored."""

    def definition(self) -> object:
        """JSON of everything here that shapes what is stored."""

    def live(self) -> Generation | None:
        """The generation that readers see."""

    def find(self, generation: str) -> Generation | None: ...

    def create(self, schema: Field, state: State) -> str:
        """Prepare a generation for a rebuild, and name it."""

    def writer(self, load: Load) -> Writer: ...

    def confirm(self, generation: str, total: Tally) -> None:
        """Fail if the target can tell by itself that it lacks what the splits delivered."""

    def publish(self, generation: Generation) -> None:
        """Store its state and position, and show it to readers, all at once. Idempotent."""

    def prune(self, is_abandoned: Callable[[Generation], bool]) -> list[str]:
        """Delete generations that are neither live, kept for rollback nor being built; name them."""

    def close(self) -> None: ...


@runtime_checkable
class TakesColumns(Protocol):
    """A target whose writers can take a batch's columns in place of its documents."""

    def takes_columns(self, schema: Field) -> bool: ...


@runtime_checkable
class Updatable(Protocol):
    """A target whose live generation later runs write to."""

    def store_state(self, generation: str, state: State) -> None: ...

    def store_position(self, generation: str, position: Position) -> None: ...


class Review(NamedTuple):
    """How a job's fields fit a schema that the user made."""

    # What the target would refuse, at least of some documents.
    refusals: list[str]
    advice: list[str]


class Difference(StrEnum):
    MISSING = "missing"
    STALE = "stale"
    EXTRA = "extra"


class FieldDiff(NamedTuple):
    field: str
    # None where that side lacks the field. Both are None for an embedded vector, which is never shown.
    index: Any
    source: Any


class Diff(NamedTuple):
    fields: list[FieldDiff]
    # The fields that the index does not give back.
    unread: list[str]


class Near(NamedTuple):
    field: str
    vector: list[float]


# Words, any of which may match, or a vector.
Wanted = str | Near


class Hit(NamedTuple):
    id: str
    score: float
    # As the engine gives it back.
    document: dict[str, Any]


class Ledger(Protocol):
    """A generation's rejects."""

    def is_there(self) -> bool: ...

    def count_rejects(self) -> int: ...

    def rejects(self) -> Iterator[Rejection]: ...

    def rejected_by_others(self, token: str) -> Iterator[list[str]]:
        """The ids that another plan than this one noted last."""

    def rejected_among(self, ids: Sequence[str]) -> set[str]: ...

    def forget_rejects(self, ids: Iterable[str]) -> None: ...


class Memos(Protocol):
    """Notes that one run leaves for its own proof, and for the next run. Any of them may get lost."""

    def put(self, token: str, place: str, anchors: Sequence[str], note: bytes) -> None: ...

    def get(self, token: str, places: Sequence[str]) -> Iterator[bytes]:
        """Those that are there at this moment."""

    def about(self, anchors: Sequence[str]) -> list[bytes]:
        """Earlier runs' notes that have one of these."""

    def keep_only(self, token: str) -> None:
        """And let `about` find them."""


@runtime_checkable
class Index(Protocol):
    """A target that can also be read back, and so can be compared with its source."""

    def ledger(self, generation: str) -> Ledger: ...

    def memos(self, generation: str) -> Memos | None: ...

    def seals(self, schema: Field, batch: Batch) -> dict[str, int]:
        """The fingerprints of those documents that can be sent."""

    def differences(self, generation: str, schema: Field, batch: Batch) -> dict[str, Difference]:
        """By what the generation holds at this moment, refreshed or not."""

    def diffs(self, generation: str, schema: Field, batch: Batch) -> dict[str, Diff]:
        """For each of the batch's ids that it holds, by the values themselves. It fetches whole documents."""

    def unsendable(self, schema: Field, batch: Batch) -> list[Rejection]:
        """What would be rejected before it is sent."""

    def review(self, schema: Field) -> Review: ...

    def find_hits(self, wanted: Wanted, limit: int) -> list[Hit]:
        """The best of the job's documents that readers see."""

    def held_among(self, generation: str, ids: Sequence[str]) -> list[str]: ...

    def vectors(
        self, generation: str, ids: Sequence[str], digests: Collection[str]
    ) -> dict[str, list[float]]:
        """The vectors of those of these texts that the ids hold, by digest."""

    def refresh(self, generation: str) -> None:
        """Let readers, and the four calls below, see all that was written."""

    def show(self, generation: str) -> None:
        """The same, as cheaply as the engine can, for a follower."""

    def count(self, generation: str) -> int: ...

    def refuse_misplaced(self, generation: str) -> None:
        """Fail if it holds documents that a search finds, and their ids may not."""

    def ids(self, generation: str) -> Iterator[list[str]]: ...

    def fingerprints(self, generation: str) -> Iterator[dict[str, int | None]]: ...

    def keep_marks(self, generation: str) -> None:
        """Give it the field for marks, if it lacks that."""

    def replicate(self, generation: str) -> None:
        """Give a new generation its replicas, whole. To copy an index is quicker than to index twice."""

    def marked(self, generation: str, marks: Sequence[str]) -> Iterator[list[str]]:
        """The ids that bear one of the marks at this moment, and the rejects, whose marks never arrived."""

    def last_published(self) -> Generation | None:
        """The complete generation that was live last, wherever the alias is now."""

    def restore(self, fits: Callable[[str], bool]) -> None:
        """Undo the damage that needs no rows. Only a generation whose definition `fits` is made live."""

    def problems(self) -> list[str]:
        """What is not as Rowferry left it, each with its way out."""

    def documents_of_others(self) -> int:
        """How many that the job did not write its first rebuild replaces."""

    def take_over(self) -> None:
        """From now on, `check` passes although the name is someone else's, and `create` records that."""


@runtime_checkable
class Guest(Protocol):
    """An index that is not ours. It is its own one generation, of which the job owns some ids."""

    def write_as(self, identity: Callable[[], tuple[str, str]]) -> None:
        """It is asked for the job's definition and the shape of its ids, but only by those who write."""

    def strays(self) -> Iterator[list[str]]:
        """The job's ids whose documents another loader, or another definition, wrote."""

    def advice(self) -> list[str]: ...
