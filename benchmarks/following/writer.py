"""Makes commits whose arrival a search can tell. It knows the rows, so it reads nothing while it writes."""

import random
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import psutil

# Above every number in the seeded data. Digits are one term in a field of any type.
FIRST_TERM = 900_000_000
ID = "id"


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
    def __init__(self, cursor: Any, rows: Iterable[Row], last_term: int = FIRST_TERM) -> None:
        self._cursor = cursor
        self._random = random.Random(1)
        self._last_term = last_term
        # A row is out of the queue while its sign is looked for, so that no other change hides it.
        self._free = deque(rows)
        self._kinds = [kind for kind, percent in self._percents().items() for _ in range(percent)]
        self.latest: dict[Row, Sign] = {}
        cursor.execute(
            "SELECT thread_os_id FROM performance_schema.threads WHERE processlist_id = CONNECTION_ID()"
        )
        (self._thread,) = cursor.fetchone()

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
        """Commit each by itself. They share one round trip."""
        self._cursor.execute(";".join(statements))
        while self._cursor.nextset():
            pass

    def release(self, sign: Sign) -> None:
        if not sign.is_deletion:
            self._free.append(sign.row)

    def server_cpu_seconds(self) -> float:
        """Return what MySQL's thread for this writer has used."""
        (thread,) = (each for each in psutil.Process(self._thread).threads() if each.id == self._thread)
        return thread.user_time + thread.system_time


def deletion(table: str, row: Row) -> Change:
    return Change(f"DELETE FROM {table} WHERE id = {row.id}", Sign(row, ID, str(row.id), is_found=False))
