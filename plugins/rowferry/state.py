"""The one JSON value that a generation carries about itself."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from rowferry.errors import PermanentError
from rowferry.modes import Mode
from rowferry.tally import Tally

FORMAT = 1


class Report(Struct, kw_only=True):
    mode: Mode
    run: str
    generation: str
    finished_at: datetime
    seconds: float
    splits: int
    total: Tally


class Undone(Struct):
    """The generation that a rollback left."""

    generation: str
    definition: str


class State(Struct, kw_only=True):
    format: int = FORMAT
    owner: str
    definition: str
    # Everything that the source held at this position is in the generation.
    position: Any = None
    created_at: datetime
    reconciled_at: datetime
    # The run that built the generation, and the plan that last stored this value.
    built_by: str
    token: str
    previous: str | None = None
    undone: Undone | None = None
    # None until the generation is published.
    report: Report | None = None

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str | bytes, stored_on: str) -> "State":
        try:
            stored = msgspec.json.decode(text, type=dict)
            if stored.get("format", 0) > FORMAT:
                raise PermanentError(
                    f"'{stored_on}' has state of format {stored['format']}, from a newer Rowferry. "
                    "Upgrade Rowferry on this machine."
                )
            return msgspec.convert(stored, cls)
        except (msgspec.MsgspecError, TypeError) as error:
            raise PermanentError(
                f"Rowferry's state on '{stored_on}' is damaged ({error}). Restore it, or delete "
                f"'{stored_on}' and rebuild."
            ) from None


class Generation(Struct):
    name: str
    state: State

    def kept(self) -> set[str]:
        """What pruning spares while this one is live: itself, and its neighbours for a rollback."""
        undone = self.state.undone
        return {name for name in (self.name, self.state.previous, undone and undone.generation) if name}
