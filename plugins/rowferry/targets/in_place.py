"""What tables, Kafka and HBase share as targets: one generation, written in place, key by key."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from rowferry.modes import Mode
from rowferry.schema import Field
from rowferry.state.migrations import read_generation
from rowferry.state.records import Generation, Position, State
from rowferry.tally import Tally

STATE_STORE = "rowferry_state"
# A rebuild's state waits as a draft, so that one that fails leaves the published state as it was.
LIVE, DRAFT, POSITION = "live", "draft", "position"


class InPlaceTarget(ABC):
    modes = frozenset({Mode.REBUILD, Mode.SYNC})
    has_ids = True

    def __init__(self, name: str) -> None:
        self._name = name

    @abstractmethod
    def _prepare(self) -> None:
        """Create what is missing."""

    @abstractmethod
    def _stored(self) -> Mapping[str, bytes]:
        """This job's states by slot; none if what they describe is gone."""

    @abstractmethod
    def _store(self, slots: Mapping[str, bytes | None]) -> None:
        """In order. None empties a slot."""

    def live(self) -> Generation | None:
        return self._read(self._stored(), LIVE)

    def find(self, generation: str) -> Generation | None:
        stored = self._stored() if generation == self._name else {}
        return self._read(stored, DRAFT) or self._read(stored, LIVE)

    def create(self, schema: Field, state: State) -> str:
        self._prepare()
        self._store({DRAFT: state.to_json()})
        return self._name

    def confirm(self, generation: str, total: Tally) -> None:
        return None

    def publish(self, generation: Generation) -> None:
        generation.state.previous = None  # nothing is kept to roll back to
        position = generation.position.to_json() if generation.position else None
        self._store({POSITION: position, LIVE: generation.state.to_json(), DRAFT: None})

    def store_state(self, generation: str, state: State) -> None:
        self._store({LIVE: state.to_json()})

    def store_position(self, generation: str, position: Position) -> None:
        self._store({POSITION: position.to_json()})

    def prune(self, is_abandoned: Callable[[Generation], bool]) -> list[str]:
        return []

    def _read(self, stored: Mapping[str, bytes], slot: str) -> Generation | None:
        position = stored.get(POSITION) if slot == LIVE else None
        return read_generation(self._name, stored[slot], position, STATE_STORE) if stored.get(slot) else None
