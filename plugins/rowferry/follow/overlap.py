"""Spares the lanes step 4 of `core/mend.py`, the second read, wherever the log does its work.

The fast lane needs none:

1. It reads a row.
2. The row changes, and another run writes its document.
3. The fast lane writes the old document over that.
4. The change of step 2 lies after the follower's position, so the lane mends that key again. No run moves
   the stored position past a running follower's, so this also holds if the follower dies after step 3.

The same holds for the slow lane, unless the fast lane has dealt with the change of step 2 before step 3. So
the fast lane notes each id before it compares, and each dependency tag before it searches. The slow lane looks
at the notes after it has written, and reads those documents again.
"""

import threading
from collections.abc import Iterable

from rowferry.model.batch import Batch
from rowferry.model.schema import DEPENDENCY_TAGS

# Past this many notes, the slow lane reads everything again.
MAX_NOTES = 100_000


class Overlap:
    """The ids and dependency tags that the fast lane has met since the slow lane began some pages."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ids: set[str] = set()
        self._tags: set[str] = set()
        # False while the slow lane is idle, and once the notes are too many.
        self._is_complete = False

    def begin(self) -> None:
        with self._lock:
            self._ids, self._tags, self._is_complete = set(), set(), True

    def end(self) -> None:
        with self._lock:
            self._ids, self._tags, self._is_complete = set(), set(), False

    def note(self, ids: Iterable[str] = (), tags: Iterable[str] = ()) -> None:
        with self._lock:
            if self._is_complete:
                self._ids.update(ids)
                self._tags.update(tags)
                self._is_complete = len(self._ids) + len(self._tags) <= MAX_NOTES

    def among(self, batch: Batch) -> set[str]:
        """Return the batch's ids that the slow lane must read again."""
        with self._lock:
            if not self._is_complete:
                return set(batch.visited)
            found = self._ids.intersection(batch.visited)
            for id, document in zip(batch.ids, batch.documents, strict=True) if self._tags else ():
                if not self._tags.isdisjoint(document.get(DEPENDENCY_TAGS, ())):
                    found.add(id)
            return found
