"""Reads pages across shards: a range shard by shard, and any other key from the shard that has it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from rowferry.model.keys import Key
from rowferry.model.scopes import AllKeys, Changes, KeyRange, TimeWindow
from rowferry.sources.base import KeyBatch, Page, Split, pages_of_batches
from rowferry.sources.sql.reading.pages import LOOKUP_PAGE_SIZE
from rowferry.sources.sql.shards.lookup import ShardFinder
from rowferry.sources.sql.shards.packing import merge_batches, merge_pages, remaining_pieces
from rowferry.sources.sql.shards.positions import for_connection
from rowferry.sources.sql.shards.shard import Shard


class CrossShardReader:
    """Offers the reading methods of one `Shard` for several. Its pages always hold records, not columns."""

    def __init__(self, shards: Sequence[Shard], digest: str) -> None:
        self._shards = shards
        self._digest = digest
        self._connections = list(dict.fromkeys(shard.connection for shard in shards))
        self.finder = ShardFinder(shards)
        # The shards that the last page came from.
        self.last_read: list[Shard] = []

    def read_range(
        self, scope: AllKeys | KeyRange, split: Split, cursor: Any, size: int, *, in_columns: bool
    ) -> Iterator[Page]:
        for page in self._merged(self._range_pages(scope, split, cursor, size), size):
            # A run of all keys has looked for duplicates beforehand.
            if isinstance(scope, KeyRange) and not self._shards[0].prefix:
                duplicates = self.finder.duplicates(keys := page.keys or [])
                page.invalid |= {at: duplicates[key] for at, key in enumerate(keys) if key in duplicates}
            yield page

    def read_keys(self, keys: list[Key], cursor: Any, size: int, *, in_columns: bool) -> Iterator[Page]:
        batches = ((keys[at : at + size], at + size) for at in range(cursor or 0, len(keys), size))
        return pages_of_batches(batches, cursor, partial(self.fetch, size=size))

    def read_changes(
        self, scope: Changes | TimeWindow, split: Split, cursor: Any, size: int, *, in_columns: bool
    ) -> Iterator[Page]:
        batches = merge_batches(self._changed_keys(scope, split, cursor, size), size)
        return pages_of_batches(batches, cursor, partial(self.fetch, size=size))

    def every_page(self, size: int) -> Iterator[Page]:
        whole = Split("", 0, [[number, [None, None]] for number in range(len(self._shards))])
        return self.read_range(AllKeys(), whole, None, size, in_columns=False)

    def fetch(self, keys: Sequence[Key], size: int = LOOKUP_PAGE_SIZE) -> Iterator[Page]:
        return self._merged(self.finder.pages(keys, size), size)

    def existing(self, keys: Sequence[Key]) -> set[Key]:
        return set(self.finder.holders(keys))

    def is_empty(self, child: str) -> bool:
        return any(shard.connection.gate.call(partial(shard.is_empty, child)) for shard in self.last_read)

    def _merged(self, parts: Iterable[tuple[Shard | None, Page]], size: int) -> Iterator[Page]:
        for shards, page in merge_pages(parts, size):
            self.last_read = shards
            yield page

    def _range_pages(
        self, scope: AllKeys | KeyRange, split: Split, cursor: Any, size: int
    ) -> Iterator[tuple[Shard, Page]]:
        pieces = list(remaining_pieces(split, cursor))
        shards = (self._shards[number] for _, number, _, _ in pieces)
        for connection, its_shards in groupby(shards, lambda shard: shard.connection):
            connection.preload(list(its_shards))
        for index, number, bounds, own in pieces:
            shard = self._shards[number]
            for page in shard.read_range(scope, Split("", 0, bounds), own, size, in_columns=False):
                page.cursor = [index, page.cursor]
                yield shard, page

    def _changed_keys(
        self, scope: Changes | TimeWindow, split: Split, cursor: Any, size: int
    ) -> Iterator[KeyBatch]:
        for index, number, bounds, own in remaining_pieces(split, cursor):
            if isinstance(bounds, list):
                shard = self._shards[number]
                own_scope = for_connection(scope, self._digest, shard.connection.name)
                for keys in shard.connection.timestamp_feed(shard, own_scope).batches(bounds, own):
                    for some in (keys[at : at + size] for at in range(0, len(keys), size)):
                        yield [shard.prefix + key for key in some], [index, some[-1]]
            else:
                for keys, passed in self._connections[number].log_batches(bounds, own):
                    yield keys, [index, passed]
