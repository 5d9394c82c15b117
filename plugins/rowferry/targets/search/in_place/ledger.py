"""The rejects of a job that writes in place, as one text on the shelf.

Two splits that store theirs at the same moment may lose one's entries. `verify` then notes those again.
"""

import logging
import threading
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from rowferry.connections import Shelf
from rowferry.json_text import to_json
from rowferry.tally import Rejection
from rowferry.targets.base import MOST_REJECTS_IN_PLACE

log = logging.getLogger(__name__)

# The plan that noted it, and the reason.
Entry = tuple[str, str]


class ShelvedLedger:
    """Changes from other threads wait, since only a task's own thread may talk to Airflow."""

    def __init__(self, shelf: Shelf, key: str) -> None:
        self._shelf = shelf
        self._key = key
        self._thread = threading.current_thread()
        self._lock = threading.Lock()
        self._stored: dict[str, Entry] = {}
        # None takes an entry away.
        self._changes: dict[str, Entry | None] = {}

    def is_there(self) -> bool:
        return self._read() is not None

    def note_rejects(self, token: str, rejects: Iterable[Rejection]) -> None:
        with self._lock:
            for id, reason in rejects:
                if len(self._changes) < 2 * MOST_REJECTS_IN_PLACE:
                    self._changes[id] = (token, reason)
        self.flush()

    def forget_rejects(self, ids: Iterable[str]) -> None:
        with self._lock:
            if self._stored or self._changes:
                self._changes |= {id: None for id in ids if id in self._stored or id in self._changes}
        self.flush()

    def count_rejects(self) -> int:
        return len(self.entries())

    def rejects(self) -> Iterator[Rejection]:
        return (Rejection(id, reason) for id, (_, reason) in self.entries().items())

    def rejected_by_others(self, token: str) -> Iterator[list[str]]:
        yield [id for id, (noted_by, _) in self.entries().items() if noted_by != token]

    def rejected_among(self, ids: Sequence[str]) -> set[str]:
        return self.entries().keys() & ids

    def flush(self) -> None:
        if self._changes and threading.current_thread() is self._thread:
            self.entries()

    def entries(self) -> dict[str, Entry]:
        """As they are now, with this process's changes stored."""
        with self._lock:
            merged = (self._read() or {}) | self._changes
            kept = [(id, entry) for id, entry in merged.items() if entry]
            if len(kept) > MOST_REJECTS_IN_PLACE:
                log.warning("Only the first %s rejects are listed.", f"{MOST_REJECTS_IN_PLACE:,}")
            self._stored = dict(kept[:MOST_REJECTS_IN_PLACE])
            if self._changes:
                self._shelf.put(self._key, to_json(self._stored).decode())
                self._changes = {}
            return self._stored

    def _read(self) -> dict[str, Entry] | None:
        try:
            return msgspec.json.decode(self._shelf.get(self._key) or "", type=dict[str, Entry])
        except msgspec.MsgspecError:
            return None
