"""When a job's lanes have last written, which tells whether they may have written over a rebuild in place."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime


class Activity:
    """The writes of all lanes of one definition, also of those that have ended with a page on its way."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._writers = 0
        self._ended_at: datetime | None = None

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._lock:
            self._writers += 1
        try:
            yield
        finally:
            with self._lock:
                self._writers -= 1
                self._ended_at = datetime.now(UTC)

    def has_written_since(self, time: datetime) -> bool:
        with self._lock:
            return bool(self._writers or (self._ended_at and self._ended_at > time))
