"""Finds the shard that holds a key. Rows may be moving between shards, and no snapshot spans two servers.

1. We ask shard B for a key, and it has none.
2. The row is copied to B, and deleted from A.
3. We ask A, and would take the row for deleted.

So keys that were not found are asked for again: the move has ended by then. Between the copy and the
deletion both shards hold the row, so it is a reject only if that lasts.

A follower goes on while a server is down. It postpones each key that this server might have: one that was not
found may have moved there, and one that was found is delivered, but may be a duplicate.
"""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice

from rowferry.errors import TransientError
from rowferry.model.keys import Key
from rowferry.sources.base import Page
from rowferry.sources.sql.dialects.base import BadValueError
from rowferry.sources.sql.reading.keyset import KeySet
from rowferry.sources.sql.reading.pages import LOOKUP_PAGE_SIZE
from rowferry.sources.sql.shards.connection import ShardConnection
from rowferry.sources.sql.shards.shard import Shard
from rowferry.sources.sql.statements.fragments import Sql, joined, sql, where
from rowferry.sources.tail import Postpone, ServerDownError

MOVE_SECONDS = 5.0
PAUSE_SECONDS = 0.1
MAX_MOVES = 5
MAX_REMEMBERED = 100_000
# The limits of one statement.
MAX_VALUES, MAX_TABLES = 30_000, 256

# Collects the connections whose servers are down. None if each must answer.
_Down = set[ShardConnection] | None


class ShardFinder:
    """Finds the shard of each key, and reads the key there."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        """The shards of one connection must be adjacent."""
        self._shards = shards
        self._ids_name_the_shard = bool(shards[0].prefix)
        # The keys that stayed in two shards, the oldest first. No later lookup waits for them.
        self._known_duplicates: dict[Key, None] = {}
        self.postpone: Postpone | None = None

    def pages(self, keys: Sequence[Key], page_size: int) -> Iterator[tuple[Shard | None, Page]]:
        """Read the keys, and yield each page with its shard. A key is gone only if no shard has it."""
        for at in range(0, len(keys), page_size):
            wanted = keys[at : at + page_size]
            for _ in range(MAX_MOVES):
                if wanted:
                    left: list[Key] = []
                    yield from self._pages(wanted, left)
                    wanted = left
            if wanted:
                raise TransientError(f"The key {', '.join(wanted[0])} keeps leaving its shard. Run again.")

    def holders(self, keys: Sequence[Key]) -> dict[Key, Shard]:
        """Return the shard of each row that these keys find. A duplicate key gets one of its shards."""
        return {key: shards[0] for key, shards in self._settled(keys).items()}

    def duplicates(self, keys: Sequence[Key]) -> dict[Key, str]:
        """Find the keys that stay in two shards, each with the reason to reject it."""
        return _duplicates(self._settled(keys))

    def _settled(self, keys: Sequence[Key], down: _Down = None) -> dict[Key, list[Shard]]:
        """Find each key's shards, once a row that is moving has had the time to arrive."""
        found, known = self._locate(keys, down), self._known_duplicates
        if not self._ids_name_the_shard:
            found |= self._locate([key for key in keys if key not in found], down)
        deadline = time.monotonic() + MOVE_SECONDS
        while moving := [key for key, shards in found.items() if len(shards) > 1 and key not in known]:
            if time.monotonic() > deadline:
                break
            time.sleep(PAUSE_SECONDS)
            again = self._locate(moving, down)
            again |= self._locate([key for key in moving if key not in again], down)
            for key in moving:
                del found[key]
            found |= again
        if down:
            return {key: shards for key, shards in found.items() if len(shards) > 1 or key not in known}
        self._remember(keys, found)
        return found

    def _remember(self, keys: Sequence[Key], found: dict[Key, list[Shard]]) -> None:
        """Record which keys are duplicates, so that no later lookup waits for them."""
        known = self._known_duplicates
        # A key that was mended may move again one day.
        for key in (*keys, *found) if known else ():
            known.pop(key, None)
        known |= {key: None for key, shards in found.items() if len(shards) > 1}
        for key in list(islice(known, max(0, len(known) - MAX_REMEMBERED))):
            del known[key]

    def _pages(self, keys: Sequence[Key], left: list[Key]) -> Iterator[tuple[Shard | None, Page]]:
        """Read the keys once. Add to `left` those that left their shard between lookup and read."""
        down: _Down = set() if self.postpone else None
        found, size = self._settled(keys, down), int(self._ids_name_the_shard)
        unasked = {shard.prefix for shard in self._shards if shard.connection in down} if down else set()
        if self.postpone and (postponed := [key for key in keys if key[:size] in unasked]):
            self.postpone(postponed)
        if gone := [key for key in keys if key not in found and key[:size] not in unasked]:
            yield None, Page([], [], gone=gone)
        if duplicates := _duplicates(found):
            yield (
                None,
                Page(
                    [{} for _ in duplicates], list(duplicates), invalid=dict(enumerate(duplicates.values()))
                ),
            )
        by_shard: dict[Shard, list[Key]] = {}
        for key, shards in found.items():
            if key not in duplicates:
                by_shard.setdefault(shards[0], []).append(key)
        for shard, held in by_shard.items():
            try:
                for page in shard.connection.gate.each(partial(shard.fetch, held)):
                    left += page.gone
                    page.gone = []
                    yield shard, page
            except ServerDownError:
                if not self.postpone:
                    raise
                self.postpone(held)

    def _locate(self, keys: Sequence[Key], down: _Down) -> dict[Key, list[Shard]]:
        """Return the shards that have each key right now."""
        found: dict[Key, list[Shard]] = {}
        for at in range(0, len(keys), LOOKUP_PAGE_SIZE):
            for key, shard in self._ask(keys[at : at + LOOKUP_PAGE_SIZE], down):
                if shard not in (shards := found.setdefault(key, [])):
                    shards.append(shard)
        return found

    def _ask(self, keys: Sequence[Key], down: _Down) -> Iterator[tuple[Key, Shard]]:
        """Yield each key with a shard that has it."""
        size, by_prefix = int(self._ids_name_the_shard), dict[Key, list[Key]]()
        for key in keys:
            by_prefix.setdefault(key[:size], []).append(key[size:])
        at_once = max(1, min(MAX_TABLES, MAX_VALUES // (max(map(len, by_prefix.values())) * len(keys[0]))))
        for connection, group in groupby(
            (s for s in self._shards if s.prefix in by_prefix), lambda s: s.connection
        ):
            found = _ask_connection(list(group), by_prefix, at_once)
            try:
                yield from connection.gate.call(partial(list[tuple[Key, Shard]], found))
            except ServerDownError:
                if down is None:
                    raise
                down.add(connection)


def _ask_connection(
    shards: Sequence[Shard], by_prefix: dict[Key, list[Key]], at_once: int
) -> Iterator[tuple[Key, Shard]]:
    """Ask the shards of one connection, many with each statement."""
    connection = shards[0].connection
    root = connection.trees[0].root
    among = {prefix: root.key.among(by_prefix[prefix]) for prefix in {s.prefix for s in shards}}
    for at in range(0, len(shards), at_once):
        some = shards[at : at + at_once]
        selects = [_select(shard, n, among[shard.prefix]) for n, shard in enumerate(some)]
        try:
            # Planning would overlook MySQL's warnings about the filter.
            rows = connection.db.rows(joined(" UNION ALL ", selects), planning=not root.filter)
        except BadValueError:
            for shard in some:
                yield from _ask_one_shard(shard, by_prefix[shard.prefix])
            continue
        for key, row in zip(root.key.texts(rows), rows, strict=True):
            yield (shard := some[int(row[-1])]).prefix + key, shard


def _ask_one_shard(shard: Shard, keys: Sequence[Key]) -> Iterator[tuple[Key, Shard]]:
    """Ask one shard, in the way that also finds the rows for which `where` fails."""
    root, origin = shard.key_reader
    found = KeySet(root.db, root.key, origin, filter=root.filter).among(keys)
    return ((shard.prefix + key, shard) for key in found)


def _select(shard: Shard, number: int, condition: Sql) -> Sql:
    root, origin = shard.key_reader
    return sql(f"SELECT {root.key.select}, {number} FROM {origin}", where(condition, root.filter))


def _duplicates(found: dict[Key, list[Shard]]) -> dict[Key, str]:
    return {key: _reason(key, *shards[:2]) for key, shards in found.items() if len(shards) > 1}


def _reason(key: Key, one: Shard, other: Shard) -> str:
    template = "-".join(f"{{{name}}}" for name in ("shard", *(p.name for p in one.key_reader[0].key_parts)))
    return (
        f"The shards {one} and {other} both have the key {', '.join(key)}, so two rows have one id. Delete "
        f'one of them. If each shard numbers its own rows, set target.id to "{template}", or add a column '
        "to `key` that tells them apart."
    )
