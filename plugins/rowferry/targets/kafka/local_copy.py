"""A topic's newest value for each key, in a SQLite file, since Kafka can't be asked for one key.

The file is only a cache, which the processes of one machine share. Each use first reads what the topic has
gained, so a machine reads the whole topic once.
"""

import os
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from rowferry.connectors.kafka import Kafka, Topic

# A copy that is left alone for longer may miss tombstones, which Kafka keeps for a day by default.
MAX_IDLE_SECONDS = 12 * 3600
# Another process may be reading the whole topic.
LOCK_SECONDS = 3600
_KEYS_AT_ONCE, _BYTES_AT_ONCE = 20_000, 8_000_000
_SCHEMA = """
CREATE TABLE IF NOT EXISTS newest (id TEXT PRIMARY KEY, job TEXT, value BLOB) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS marks (id TEXT, mark TEXT, PRIMARY KEY (id, mark)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_mark ON marks (mark);
CREATE TABLE IF NOT EXISTS read_to (partition INT PRIMARY KEY, offset INT);
"""


class Kept(NamedTuple):
    """What the copy keeps of a message."""

    job: str = ""
    value: bytes = b""
    dependency_tags: Sequence[str] = ()


@contextmanager
def local_copy(
    kafka: Kafka, topic: Topic, prefix: str, keep: Callable[[bytes], Kept]
) -> Iterator[sqlite3.Connection]:
    """Open the copy of the keys that start with the prefix, as they are now."""
    held = kafka.offsets(topic)
    path = _folder() / f"{xxh3_128_hexdigest(f'{topic.id} {prefix}'.encode())}.sqlite"
    for file in _folder().glob("*.sqlite"):
        with suppress(FileNotFoundError):
            if time.time() - file.stat().st_mtime > MAX_IDLE_SECONDS:
                file.unlink()
    with closing(sqlite3.connect(path, timeout=LOCK_SECONDS, isolation_level=None)) as db:
        db.executescript(f"PRAGMA synchronous = OFF; {_SCHEMA}")
        if _unread(db, held):
            db.execute("BEGIN IMMEDIATE")
            for partition, offsets in _unread(db, held).items():
                for newest in _newest(kafka.read(topic, partition, offsets), prefix.encode()):
                    _apply(db, newest, keep)
                db.execute("REPLACE INTO read_to VALUES (?, ?)", (partition, offsets.stop))
            db.execute("COMMIT")
        path.touch()
        yield db


def _unread(db: sqlite3.Connection, held: Sequence[range]) -> dict[int, range]:
    read_to = dict(db.execute("SELECT * FROM read_to"))
    rest = (
        range(max(each.start, read_to.get(partition, 0)), each.stop) for partition, each in enumerate(held)
    )
    return {partition: offsets for partition, offsets in enumerate(rest) if offsets}


def _newest(reading: Iterable[Sequence[Any]], prefix: bytes) -> Iterator[dict[str, bytes | None]]:
    """Yield the last value of each key, for so many messages at a time that most pending entries drop out."""
    newest: dict[str, bytes | None] = {}
    size = 0
    for messages in reading:
        newest |= {
            key.removeprefix(prefix).decode(errors="replace"): message.value()
            for message in messages
            if (key := message.key()) is not None and key.startswith(prefix)
        }
        size += sum(map(len, messages))
        if len(newest) >= _KEYS_AT_ONCE or size >= _BYTES_AT_ONCE:
            yield newest
            newest, size = {}, 0
    yield newest


def _apply(db: sqlite3.Connection, newest: Mapping[str, bytes | None], keep: Callable[[bytes], Kept]) -> None:
    kept = {id: keep(value) for id, value in newest.items() if value is not None}
    if db.execute("SELECT 1 FROM marks LIMIT 1").fetchall():
        db.executemany("DELETE FROM marks WHERE id = ?", [(id,) for id in newest])
    db.executemany("DELETE FROM newest WHERE id = ?", [(id,) for id in newest if id not in kept])
    db.executemany(
        "REPLACE INTO newest VALUES (?, ?, ?)", [(id, each.job, each.value) for id, each in kept.items()]
    )
    db.executemany(
        "REPLACE INTO marks VALUES (?, ?)", [(id, tag) for id in kept for tag in kept[id].dependency_tags]
    )


@cache
def _folder() -> Path:
    folder = Path(tempfile.gettempdir()) / f"rowferry-keys-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    # The folder's content decides what may be deleted, so it must be this user's alone.
    about = folder.lstat()
    return folder if about.st_uid == os.getuid() and not about.st_mode & 0o077 else Path(tempfile.mkdtemp())
