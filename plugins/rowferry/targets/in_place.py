"""The base class of targets that are written in place. Their state and rejects lie in a state store."""

from collections.abc import Mapping

from msgspec.structs import replace

from rowferry.state.migrations import read_generation
from rowferry.state.records import Generation, Position, State
from rowferry.state.rejects import StoredRejects
from rowferry.state.store import JOB, POSITION, RUN_RECORDS, STATE, STATE_STORE, StateStore


class InPlaceTarget:
    def __init__(self, name: str, store: StateStore) -> None:
        self.name = name
        self._store = store
        self._rejects = StoredRejects(store)

    def live(self) -> Generation | None:
        stored = self._store.read()
        if not stored.get(STATE):
            return None
        live = read_generation(self.name, stored[STATE], stored.get(POSITION), STATE_STORE)
        # A run of the previous definition may have stored its position late.
        if live.position and live.position.definition not in (None, live.state.definition):
            live.position.source = None
        return live

    def begin(self, state: State) -> None:
        """Store the new definition as live. Readers see its first document as soon as that is written."""
        live = self.live()
        if not live:
            self._store.write({POSITION: None})
        elif live.position and live.state.definition != state.definition:
            # Drop the source's position, or a return to the old definition would resume over a mixture of
            # both.
            self._store.write({POSITION: replace(live.position, source=None, witnesses={}).to_json()})
        self.store_state(self.name, replace(state, published_at=state.created_at))

    def store_state(self, generation: str, state: State) -> None:
        self._store.write({STATE: state.to_json()})

    def store_position(self, generation: str, position: Position) -> None:
        self._store.write({POSITION: position.to_json()})

    def read_job(self, generation: str) -> str | None:
        return (self._store.read_job() or b"").decode(errors="replace") or None

    def store_job(self, generation: str, text: str) -> None:
        self._store.write({JOB: text.encode()})

    def rejects(self, generation: str) -> StoredRejects:
        return self._rejects

    def run_records(self) -> Mapping[str, bytes]:
        return {slot: text for slot, text in self._store.read_run_records().items() if slot in RUN_RECORDS}

    def store_run_record(self, slot: str, text: bytes | None) -> None:
        if self._store.read().get(STATE):
            self._store.write({slot: text})
