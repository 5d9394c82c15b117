"""A schedule for work that is tried again at growing intervals, by a loop that must not sleep for it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

# Such work takes no more than this share of the time.
MAX_SHARE = 0.1


class Backoff:
    def __init__(self, shortest: float, longest: float) -> None:
        self._shortest, self._longest = shortest, longest
        self._interval, self._due_at = shortest, 0.0
        self._resets = 0

    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def reset(self, within: float = 0.0) -> None:
        """Start again with the shortest interval, and be due within so many seconds."""
        now = time.monotonic()
        self._interval = self._shortest
        self._due_at = min(self._due_at, now + within) if self._due_at > now else now + within
        self._resets += not within

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Run one try, and put the next one off, unless a reset has asked for it meanwhile."""
        began, resets = time.monotonic(), self._resets
        try:
            yield
        finally:
            if resets == self._resets:
                now = time.monotonic()
                self._due_at = now + max(self._interval, min((now - began) / MAX_SHARE, self._longest))
                self._interval = min(2 * self._interval, self._longest)
