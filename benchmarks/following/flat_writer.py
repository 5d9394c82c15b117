"""Changes to copies of the wide table. Each alters one row."""

import itertools
import random
from collections.abc import Mapping, Sequence

from benchmarks.following.sessions import Session
from benchmarks.following.writer import Change, Kind, Row, Sign, Writer, deletion

FIELD = "text_02"
_AFTER_FIELD = ", ".join([*(f"text_{number:02}" for number in range(3, 31)), "created_ms", "updated_ms"])


class FlatWriter(Writer):
    def __init__(self, sessions: Sequence[Session], tables: Sequence[str], rows: int) -> None:
        """Each table has just been seeded with this many rows."""
        self._tables = tables
        self._ids = itertools.count(rows + 1)
        scattered = [Row(id, job) for job in range(len(tables)) for id in range(1, rows + 1)]
        random.Random(1).shuffle(scattered)
        super().__init__(sessions, scattered)

    def _percents(self) -> Mapping[Kind, int]:
        return {self.update: 90, self._insert: 5, self._delete: 5}

    def update(self, row: Row, term: str) -> Change:
        sql = f"UPDATE {self._tables[row.job]} SET {FIELD} = '{term}' WHERE id = {row.id}"
        return Change(sql, Sign(row, FIELD, term))

    def _insert(self, like: Row, term: str) -> Change:
        table, id = self._tables[like.job], next(self._ids)
        copy = f"SELECT {id}, text_01, '{term}', {_AFTER_FIELD} FROM {table} WHERE id = {like.id}"
        return Change(f"INSERT INTO {table} {copy}", Sign(Row(id, like.job), FIELD, term))

    def _delete(self, row: Row, term: str) -> Change:
        return deletion(self._tables[row.job], row)
