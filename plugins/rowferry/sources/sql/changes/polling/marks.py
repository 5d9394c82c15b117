"""Tells which keys of a time window have other timestamps than at the last poll.

A key's *mark* is a sum of checksums, one for each of its timestamps in the window. The server adds the marks
up by buckets of keys, and only the buckets whose sums have changed are listed.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from rowferry.model.keys import Key
from rowferry.sources.sql.changes.polling.changed_keys import Window, changed_rows, checksum
from rowferry.sources.sql.reading.keyset import KeySet
from rowferry.sources.sql.relations.tree import Tree
from rowferry.sources.sql.statements.fragments import Sql, sql
from rowferry.util.sorted_keys import decoded, encoded

BUCKETS = 256
_TABLES = """
    CREATE TABLE marks (tree, bucket, key, mark, PRIMARY KEY (tree, bucket, key)) WITHOUT ROWID;
    CREATE TABLE sums (tree, bucket, total, PRIMARY KEY (tree, bucket)) WITHOUT ROWID;
    CREATE TABLE listed (bucket, key, mark, PRIMARY KEY (bucket, key)) WITHOUT ROWID;
    CREATE TABLE differing (key, has_left);
"""
_ADD = (
    "INSERT INTO listed VALUES (?, ?, ?) ON CONFLICT (bucket, key) DO UPDATE SET mark = mark + excluded.mark"
)
_BEFORE_ALL = (-1, -1, b"")


class Marks:
    """The marks of one connection's trees, in a temporary database that spills to disk."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_TABLES)
        self._numbers: dict[Tree, int] = {}
        self._turn: tuple[int, int, bytes] = _BEFORE_ALL

    def __bool__(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM sums LIMIT 1").fetchall())

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make one poll. If it fails, the next finds the same differences."""
        with self._db:
            yield
            self._db.execute("DELETE FROM differing")

    def compare(self, tree: Tree, window: Window) -> bool:
        """Take the tree's marks as they are now, and note what differs. Tell whether it has any."""
        number = self._numbers.setdefault(tree, len(self._numbers))
        rows = changed_rows(tree.context, tree.root, window)
        query = sql("SELECT bucket, SUM(mark) FROM ", _marked(rows), " GROUP BY bucket")
        sums = {int(bucket): int(total) for bucket, total in rows.db.rows(query, planning=True)}
        known = dict(self._db.execute("SELECT bucket, total FROM sums WHERE tree = ?", [number]))
        if buckets := {bucket for bucket, _ in sums.items() ^ known.items()}:
            if with_rows := buckets & sums.keys():
                self._list(tree, rows, with_rows)
            self._replace(number, buckets)
        return bool(sums)

    def changed(self) -> Iterator[Key]:
        """Return the keys that have entered the window in this poll, or have another mark."""
        return self._differing(has_left=False)

    def left(self) -> Iterator[Key]:
        return self._differing(has_left=True)

    def next_in_turn(self, most: int) -> list[Key]:
        """Return some of the window's keys, and with the next call the following ones."""
        query = "SELECT tree, bucket, key FROM marks WHERE (tree, bucket, key) > (?, ?, ?) ORDER BY 1, 2, 3"
        found = self._db.execute(f"{query} LIMIT ?", [*self._turn, most]).fetchall()
        self._turn = found[-1] if found and len(found) == most else _BEFORE_ALL
        return [decoded(key) for *_, key in found]

    def close(self) -> None:
        self._db.close()

    def _differing(self, *, has_left: bool) -> Iterator[Key]:
        found = self._db.execute("SELECT key FROM differing WHERE has_left = ?", [has_left])
        return (decoded(key) for (key,) in found)

    def _list(self, tree: Tree, rows: KeySet, buckets: set[int]) -> None:
        query = sql("SELECT * FROM ", _marked(rows), f" WHERE bucket IN ({_commas(buckets)})")
        for some in rows.db.stream(query):
            keys = (encoded(tree.prefix + key) for key in rows.key.texts(some))
            listed = ((int(row[-2]), key, int(row[-1])) for key, row in zip(keys, some, strict=True))
            self._db.executemany(_ADD, listed)

    def _replace(self, tree: int, buckets: set[int]) -> None:
        """Put the listed marks in place of these buckets'. Add them up here: they may have changed."""
        own = f"tree = {tree} AND bucket IN ({_commas(buckets)})"
        for statement in (
            f"""INSERT INTO differing SELECT key, 0 FROM listed WHERE mark IS NOT (SELECT mark FROM marks
                WHERE tree = {tree} AND bucket = listed.bucket AND key = listed.key)""",
            f"""INSERT INTO differing SELECT key, 1 FROM marks WHERE {own} AND NOT EXISTS
                (SELECT 1 FROM listed WHERE bucket = marks.bucket AND key = marks.key)""",
            f"DELETE FROM marks WHERE {own}",
            f"DELETE FROM sums WHERE {own}",
            f"INSERT INTO marks SELECT {tree}, * FROM listed",
            f"INSERT INTO sums SELECT {tree}, bucket, SUM(mark) FROM listed GROUP BY bucket",
            "DELETE FROM listed",
        ):
            self._db.execute(statement)


def _marked(rows: KeySet) -> Sql:
    """Return a table of the key's columns, its bucket, and one timestamp's share of its mark."""
    key = [column.sql for column in rows.key.columns]
    bucket, mark = checksum(rows.db, *key), checksum(rows.db, *key, "rowferry_time")
    listed = f"{rows.key.select}, MOD({bucket}, {BUCKETS}) AS bucket, {mark} AS mark"
    return sql(f"(SELECT {listed} FROM ", rows.origin, ") marked")


def _commas(numbers: set[int]) -> str:
    return ", ".join(map(str, numbers))
