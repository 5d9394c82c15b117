"""What a target is: generations that take batches of documents and carry their own state."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol, runtime_checkable

from rowferry.batch import Batch
from rowferry.keys import KeyPart
from rowferry.modes import Mode
from rowferry.schema import Field
from rowferry.state import Generation, State
from rowferry.tally import Reject, Tally


@dataclass(frozen=True)
class Load:
    """One split's writing."""

    generation: str
    schema: Field
    mode: Mode
    # Names the run's plan, and this split within it.
    token: str
    split: int
    # Whether `publish` can ask the source again before it deletes. If not, the writer deletes.
    can_recheck: bool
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
        """Return once the target has acknowledged every document, or rejected it by name."""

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

    def state(self, generation: str) -> State | None:
        """None if there is no such generation."""

    def create(self, schema: Field, state: State) -> str:
        """Prepare a generation for a rebuild, and name it."""

    def writer(self, load: Load) -> Writer: ...

    def count(self, generation: str) -> int | None:
        """How many documents the generation holds; None if this target can't tell."""

    def promote(self, generation: str) -> None:
        """Show the generation to readers, all at once. Idempotent."""

    def store(self, generation: str, state: State) -> None: ...

    def prune(self, is_abandoned: Callable[[Generation], bool]) -> list[str]:
        """Delete generations that are neither live, kept for rollback nor being built; name them."""

    def close(self) -> None: ...


class Difference(StrEnum):
    MISSING = "missing"
    STALE = "stale"
    EXTRA = "extra"


class Ledger(Protocol):
    """What splits note for later tasks: a generation's rejects, and a run's ids to delete."""

    def note_deletions(self, token: str, ids: Iterable[str]) -> None: ...

    def deletions(self, token: str) -> Iterator[list[str]]: ...

    def count_deletions(self, token: str) -> int: ...

    def count_rejects(self) -> int: ...

    def rejects(self) -> Iterator[Reject]: ...

    def rejected_among(self, ids: Sequence[str]) -> set[str]: ...

    def forget_rejects(self, ids: Iterable[str]) -> None: ...

    def forget_deletions(self, keep: Callable[[str], bool]) -> None:
        """Remove what failed runs left, going by their tokens."""

    def close_run(self, token: str, *, visited_all: bool) -> None:
        """Forget the run's deletions and, if it visited every key, the rejects of earlier runs."""


@runtime_checkable
class Index(Protocol):
    """A target that can also be read back, and so can be compared with its source."""

    def ledger(self, generation: str) -> Ledger: ...

    def ids(self, generation: str) -> Iterator[list[str]]: ...

    def differences(self, generation: str, schema: Field, batch: Batch) -> dict[str, Difference]: ...

    def delete(self, generation: str, ids: Collection[str]) -> None: ...

    def refresh(self, generation: str) -> None:
        """Make all that was written visible to searches."""
