"""Makes commits whose arrival a search can tell. It knows the rows, so it reads nothing while it writes."""

import math
import random
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from benchmarks.following.sessions import Session

# Above every number in the seeded data. Digits are one term in a field of any type.
FIRST_TERM = 900_000_000
ID = "id"
# One session commits this many in a round trip. The others join in when the writer is further behind.
SESSIONS, COMMITS_IN_A_SESSION = 4, 50
MAX_COMMITS = SESSIONS * COMMITS_IN_A_SESSION


class Row(NamedTuple):
    """The row of one document. `job` is a place in the list of the followed jobs."""

    id: int
    job: int = 0


class Sign(NamedTuple):
    """Once the change is searchable, a search for this term finds the document, or no longer does."""

    row: Row
    field: str
    term: str
    is_found: bool = True

    @property
    def is_deletion(self) -> bool:
        return self.field == ID


class Change(NamedTuple):
    sql: str
    sign: Sign


# Gives None for a row that can't take this kind of change.
Kind = Callable[[Row, str], Change | None]


class Writer(ABC):
    def __init__(self, sessions: Sequence[Session], rows: Iterable[Row], last_term: int = FIRST_TERM) -> None:
        self._sessions = sessions
        self._random = random.Random(1)
        self._last_term = last_term
        # A row is out of the queue while its sign is looked for, so that no other change hides it.
        self._free = deque(rows)
        self._kinds = [kind for kind, percent in self._percents().items() for _ in range(percent)]
        self.latest: dict[Row, Sign] = {}

    @abstractmethod
    def _percents(self) -> Mapping[Kind, int]:
        """Return each kind of change with its share of the commits."""

    def term(self) -> str:
        self._last_term += 1
        return str(self._last_term)

    def change(self) -> Change | None:
        """Return the next change, or None if every row that could take it waits for an earlier one."""
        kind = self._random.choice(self._kinds)
        for _ in range(len(self._free)):
            row = self._free.popleft()
            change = kind(row, self.term())
            if not change or change.sign.row != row:
                self._free.append(row)
            if change:
                self.latest[change.sign.row] = change.sign
                return change
        return None

    def commit(self, statements: Sequence[str]) -> None:
        """Commit each by itself, in one round trip. There may be up to MAX_COMMITS."""
        busy = self._sessions[: math.ceil(len(statements) / COMMITS_IN_A_SESSION)]
        for number, session in enumerate(busy):
            session.send(statements[number :: len(busy)])
        for session in busy:
            session.wait()

    def release(self, sign: Sign) -> None:
        if not sign.is_deletion:
            self._free.append(sign.row)

    def server_cpu_seconds(self) -> float:
        """Return what the server has used for this writer."""
        return sum(session.cpu_seconds() for session in self._sessions)


def deletion(table: str, row: Row) -> Change:
    return Change(f"DELETE FROM {table} WHERE id = {row.id}", Sign(row, ID, str(row.id), is_found=False))
