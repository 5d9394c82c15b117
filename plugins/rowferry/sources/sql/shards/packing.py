"""Packs shards into splits, and merges their small pages.

Many small shards must cost no more tasks, and no more requests to the target, than their rows need.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from rowferry.model.keys import Key
from rowferry.sources.base import KeyBatch, Page, Split
from rowferry.sources.sql.reading.pages import PAGE_BYTES, extend_page
from rowferry.sources.sql.shards.shard import Shard

# A shard is cut into pieces of this share of a split at most, so that splits come out about equal.
GRAIN = 1 / 8


class Piece(NamedTuple):
    """A split of one shard or of one connection's log. `number` is that shard's or connection's index."""

    number: int
    name: str
    split: Split


def piece_count(total: int, split_count: Callable[[int], int]) -> Callable[[int], int]:
    """Return a function that says into how many pieces to cut a shard of so many rows."""
    splits = split_count(total)
    return lambda rows: 1 if splits == 1 else math.ceil(rows * splits / (total * GRAIN))


def packed(pieces: Sequence[Piece], split_count: Callable[[int], int]) -> list[Split]:
    """Pack the pieces into splits of about equal size. Their bounds are their pieces' numbers and bounds."""
    sizes = [piece.split.rows for piece in pieces]
    total = max(1, sum(sizes))
    count = split_count(total)
    middles = (end - size / 2 for end, size in zip(accumulate(sizes), sizes, strict=True))
    targets = [min(count - 1, int(middle * count / total)) for middle in middles]
    return [
        _split([pieces[at] for at in group]) for _, group in groupby(range(len(pieces)), targets.__getitem__)
    ]


def _split(pieces: Sequence[Piece]) -> Split:
    ends = [pieces[0], pieces[-1]][: len(pieces)]
    label = " … ".join(f"{end.name} {end.split.label}".removesuffix(" (start, end)") for end in ends)
    rows = sum(piece.split.rows for piece in pieces)
    bounds: list[list[Any]] = []
    for number, _, split in pieces:
        last = bounds[-1][1] if bounds and bounds[-1][0] == number else None
        # Ranges of one shard follow each other, and become one again.
        if isinstance(last, list) and isinstance(split.bounds, list):
            last[1] = split.bounds[1]
        else:
            bounds.append([number, split.bounds.copy()])
    return Split(label, rows, bounds)


def remaining_pieces(split: Split, cursor: Any) -> Iterator[tuple[int, int, Any, Any]]:
    """Yield (index, number, bounds, own cursor) for each piece that is not read to its end.

    The split's cursor is a piece's index, and that piece's own cursor.
    """
    start, own = cursor or (0, None)
    for index, (number, bounds) in enumerate(split.bounds[start:], start):
        yield index, number, bounds, own if index == start else None


def merge_batches(batches: Iterable[KeyBatch], size: int) -> Iterator[KeyBatch]:
    """Merge small batches of keys until they hold at least `size`."""
    keys: dict[Key, None] = {}
    for some, cursor in batches:
        keys |= dict.fromkeys(some)
        if len(keys) >= size:
            yield list(keys), cursor
            keys = {}
    if keys:
        yield list(keys), cursor


def merge_pages(parts: Iterable[tuple[Shard | None, Page]], size: int) -> Iterator[tuple[list[Shard], Page]]:
    """Merge small pages, and yield each result with the shards that it came from."""
    whole: Page | None = None
    shards: list[Shard] = []
    visited: set[Key] = set()
    for shard, page in parts:
        keys = {*(page.keys or ()), *page.gone}
        if whole and not (
            len(visited) + len(keys) <= size and visited.isdisjoint(keys) and _fit(whole, page)
        ):
            yield shards, whole
            whole, shards, visited = None, [], set()
        whole = extend_page(whole, page) if whole else page
        shards += [shard] if shard else []
        visited |= keys
        # A page that is half full is not held back, or two full ones would lie in memory.
        if len(visited) * 2 > size or whole.size_in_bytes * 2 > PAGE_BYTES:
            yield shards, whole
            whole, shards, visited = None, [], set()
    if whole:
        yield shards, whole


def _fit(whole: Page, page: Page) -> bool:
    """Return whether two pages may be merged.

    The guard must see a page whose child had no rows, which another shard's rows would hide.
    """
    return all(whole.children.get(child, had_rows) == had_rows for child, had_rows in page.children.items())
