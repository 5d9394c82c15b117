"""The state and the position of a job that writes in place. They lie on the shelf, apart from the index."""

from typing import TypeVar

import msgspec
from msgspec import Struct
from xxhash import xxh32_hexdigest

from rowferry.connections import Shelf
from rowferry.job.targets import SearchTargetSpec
from rowferry.json_text import to_json
from rowferry.state.migrations import DamagedStateError, read_generation
from rowferry.state.records import UNKNOWN, Generation, Position, State
from rowferry.targets.search.in_place.ledger import ShelvedLedger

T = TypeVar("T")


class Tenancy(Struct):
    """Changes with the definition."""

    state: msgspec.Raw
    shape: str
    # The jobs whose documents were taken over.
    overruled: list[str] = []


class Progress(Struct):
    """Changes with every run. The rest tells whether the index is still the one that the position is of."""

    position: msgspec.Raw
    # It is void under another definition.
    definition: str
    addresses: list[str]
    # The engine's versions of the documents that were written last.
    witnesses: dict[str, int]


class Records:
    def __init__(self, shelf: Shelf, job: str, spec: SearchTargetSpec) -> None:
        self._shelf = shelf
        self._index = spec.name
        # One job file may serve several indexes, through its variables.
        self._prefix = f"rowferry.{job}.{xxh32_hexdigest(to_json([spec.conn_id, spec.name]))}"
        self.ledger = ShelvedLedger(shelf, f"{self._prefix}.rejects")

    def tenancy(self) -> Tenancy | None:
        return self._get("state", Tenancy)

    def progress(self) -> Progress | None:
        return self._get("position", Progress)

    def generation(self, tenancy: Tenancy) -> Generation | None:
        progress = self.progress()
        position = bytes(progress.position) if progress else None
        try:
            found = read_generation(self._index, bytes(tenancy.state), position)
        except DamagedStateError:
            return None
        if progress and found.position and progress.definition != found.state.definition:
            found.position.source = None
        return found

    def store_state(self, state: State, shape: str, overruled: list[str]) -> None:
        self._put("state", Tenancy(msgspec.Raw(state.to_json()), shape, overruled))

    def store_position(
        self, position: Position, definition: str, addresses: list[str], witnesses: dict[str, int]
    ) -> None:
        self._put("position", Progress(msgspec.Raw(position.to_json()), definition, addresses, witnesses))

    def forget_position(self) -> None:
        """The counts in it stay, since the guard rests on them."""
        if progress := self.progress():
            self._put("position", Progress(progress.position, UNKNOWN, progress.addresses, {}))

    def _get(self, name: str, kind: type[T]) -> T | None:
        """One that can't be read is one that is lost."""
        try:
            return msgspec.json.decode(self._shelf.get(f"{self._prefix}.{name}") or "", type=kind)
        except msgspec.MsgspecError:
            return None

    def _put(self, name: str, record: Struct) -> None:
        self._shelf.put(f"{self._prefix}.{name}", to_json(record).decode())
