"""What tables, Kafka and HBase share as targets: one generation, written in place, key by key."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from rowferry.modes import Mode
from rowferry.schema import Field
from rowferry.state import Generation, State

STATE_STORE = "rowferry_state"
# A rebuild's state waits as a draft, so that one that fails leaves the published state as it was.
LIVE, DRAFT = "live", "draft"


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
        state = self._parse(self._stored().get(LIVE))
        return Generation(self._name, state) if state else None

    def state(self, generation: str) -> State | None:
        stored = self._stored() if generation == self._name else {}
        return self._parse(stored.get(DRAFT) or stored.get(LIVE))

    def create(self, schema: Field, state: State) -> str:
        self._prepare()
        state.previous = None  # nothing is kept to roll back to
        self._store({DRAFT: state.to_json().encode()})
        return self._name

    def store(self, generation: str, state: State) -> None:
        self._store({LIVE: state.to_json().encode(), DRAFT: None})

    def count(self, generation: str) -> None:
        return None

    def promote(self, generation: str) -> None:
        return None

    def prune(self, is_abandoned: Callable[[Generation], bool]) -> list[str]:
        return []

    def _parse(self, text: bytes | None) -> State | None:
        return State.from_json(text, STATE_STORE) if text else None
