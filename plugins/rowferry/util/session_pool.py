"""Lends a few connections for each server to many threads.

The usual pools let a slow borrower hold up all others, and do not serve waiters in order.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar, cast

SIZE = 4
# A connection that has been out for longer no longer counts, so that its borrower holds up nobody.
OVERDUE_SECONDS = 0.5
# A firewall may drop a connection that nobody uses, and tell neither end.
IDLE_SECONDS = 60.0


class Closeable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=Closeable)


@dataclass(eq=False)
class Loan(Generic[C]):
    """The right to use one connection. If none was idle, the borrower opens it."""

    connection: C | None
    since: float = field(default_factory=time.monotonic)
    thread: int = field(default_factory=threading.get_ident)


class Lender(Generic[C]):
    """The connections of one server and login. None is opened or closed under its lock."""

    def __init__(self, size: int, overdue_seconds: float) -> None:
        self._size = size
        self._overdue_seconds = overdue_seconds
        self._lock = threading.Lock()
        self._waiters: deque[threading.Condition] = deque()
        # Both are oldest first. An idle connection comes with the time of its return.
        self._loans: list[Loan[C]] = []
        self._idle: list[tuple[float, C]] = []

    def borrow(self) -> Loan[C]:
        self.close_idle(IDLE_SECONDS)
        with self._lock:
            # A thread that reads several shards would wait for itself.
            is_borrower = any(loan.thread == threading.get_ident() for loan in self._counted())
            if not is_borrower and (self._waiters or len(self._loans) >= self._size):
                self._wait_in_line()
            loan = Loan(self._idle.pop()[1] if self._idle else None)
            self._loans.append(loan)
            return loan

    def give_back(self, loan: Loan[C], connection: C | None) -> None:
        """End a loan, with its connection if that is fit for the next borrower."""
        with self._lock:
            if loan in self._loans:
                self._loans.remove(loan)
            if connection and len(self._idle) + len(self._counted()) < self._size:
                self._idle.append((time.monotonic(), connection))
                connection = None
            self._wake_first()
        if connection:
            connection.close()

    def close_idle(self, seconds: float = 0.0) -> None:
        """Close the connections that have been idle for this long."""
        with self._lock:
            limit = time.monotonic() - seconds
            stale = [connection for since, connection in self._idle if since <= limit]
            del self._idle[: len(stale)]
        for connection in stale:
            connection.close()

    def close(self) -> None:
        """Close the idle connections now, and the others when they come back."""
        with self._lock:
            self._size = 0
            self._wake_first()
        self.close_idle()

    def _wait_in_line(self) -> None:
        self._waiters.append(turn := threading.Condition(self._lock))
        try:
            while self._waiters[0] is not turn:
                turn.wait()
            while 0 < self._size <= len(loans := self._counted()):
                turn.wait(loans[0].since + self._overdue_seconds - time.monotonic())
        finally:
            self._waiters.remove(turn)
            self._wake_first()

    def _wake_first(self) -> None:
        if self._waiters:
            self._waiters[0].notify()

    def _counted(self) -> list[Loan[C]]:
        """Forget the loans that are overdue, and return the others."""
        limit = time.monotonic() - self._overdue_seconds
        self._loans = [loan for loan in self._loans if loan.since > limit]
        return self._loans


class SessionPool:
    """What the jobs of one process share: connections, and the readers of logs. Any thread may use it."""

    def __init__(self, size: int = SIZE, overdue_seconds: float = OVERDUE_SECONDS) -> None:
        self._size = size
        self._overdue_seconds = overdue_seconds
        self._lock = threading.Lock()
        self._shared: dict[Hashable, Closeable] = {}

    def lender(self, server: Hashable) -> Lender[Any]:
        """Return the lender for all who give this key."""
        return self.shared(server, lambda: Lender(self._size, self._overdue_seconds))

    def shared(self, key: Hashable, make: Callable[[], C]) -> C:
        """Return the one object for all who give this key. It is closed with the pool."""
        with self._lock:
            if key not in self._shared:
                self._shared[key] = make()
            return cast(C, self._shared[key])

    def close(self) -> None:
        with self._lock:
            self._size, shared = 0, list(self._shared.values())
        for each in shared:
            each.close()
