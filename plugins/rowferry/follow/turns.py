"""Makes the jobs of one process take turns, since all at once each would be slower than all in a row."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from rowferry.util.session_pool import Lender, SessionPool


class Line(NamedTuple):
    """A kind of work: how many jobs do it at once, and the seconds after which one holds up no other."""

    name: str
    at_once: int
    overdue_seconds: float


# Changes that wait in line are delivered together, so a busy process needs fewer turns.
SMALL_CHANGES = Line("small changes", 4, 0.5)
# Each of these opens connections for a moment.
OPENING = Line("opening", 2, 2.0)


@contextmanager
def in_turn(pool: SessionPool | None, line: Line) -> Iterator[None]:
    """Wait for this thread's turn. Jobs are served in the order in which they came."""
    if not pool:
        yield
        return
    lender: Lender[Any] = pool.shared(line, lambda: Lender(line.at_once, line.overdue_seconds))
    loan = lender.borrow()
    try:
        yield
    finally:
        lender.give_back(loan, None)
