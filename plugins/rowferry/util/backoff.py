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
        # When the last try has had no more than its share.
        self._rested_at = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def reset(self, within: float = 0.0) -> None:
        """Start again with the shortest interval, and be due now, or soon after so many seconds."""
        now = time.monotonic()
        self._interval = self._shortest
        due_at = max(now + within, self._rested_at) if within else now
        self._due_at = min(self._due_at, due_at) if self._due_at > now else due_at
        self._resets += not within

    def put_off(self, seconds: float) -> None:
        """Be due in exactly so many seconds."""
        self._due_at = time.monotonic() + seconds

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Run one try, and put the next one off, unless a reset has asked for it meanwhile."""
        began, resets = time.monotonic(), self._resets
        try:
            yield
        finally:
            if resets == self._resets:
                now = time.monotonic()
                self._rested_at = now + min((now - began) / MAX_SHARE, self._longest)
                self._due_at = max(now + self._interval, self._rested_at)
                self._interval = min(2 * self._interval, self._longest)
