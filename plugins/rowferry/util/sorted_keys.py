"""A sorted set of keys that may be too large for memory."""

import sqlite3
from collections.abc import Iterable, Sequence

_Key = tuple[str, ...]


class SortedKeys:
    """Keeps keys in a temporary database. Shorter texts come first, which sorts whole numbers by value."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE keys (key BLOB PRIMARY KEY) WITHOUT ROWID")

    def add(self, keys: Iterable[_Key]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO keys VALUES (?)", zip(sorted(map(encoded, keys))))

    def count_after(self, key: Sequence[str]) -> int:
        return int(self._db.execute("SELECT COUNT(*) FROM keys WHERE key > ?", [encoded(key)]).fetchone()[0])

    def after(self, key: Sequence[str], most: int) -> list[_Key]:
        """Return the next keys. A key without parts lies before all others."""
        found = self._db.execute(
            "SELECT key FROM keys WHERE key > ? ORDER BY key LIMIT ?", [encoded(key), most]
        )
        return [decoded(data) for (data,) in found]

    def close(self) -> None:
        self._db.close()


def encoded(key: Sequence[str]) -> bytes:
    parts = [part.encode(errors="surrogatepass") for part in key]
    return b"".join([len(part).to_bytes(4, "big") + part for part in parts])


def decoded(data: bytes) -> _Key:
    parts, at = [], 0
    while at < len(data):
        start, at = at + 4, at + 4 + int.from_bytes(data[at : at + 4], "big")
        parts.append(data[start:at].decode(errors="surrogatepass"))
    return tuple(parts)
