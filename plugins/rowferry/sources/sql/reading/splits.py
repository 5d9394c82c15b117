"""Cuts keys into splits of equal size."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

from rowferry.model.keys import Key
from rowferry.sources.base import Split
from rowferry.sources.sql.reading.keyset import KeySet


def range_splits(keys: KeySet, rows: int, split_count: Callable[[int], int]) -> list[Split]:
    """Cut a set of `rows` keys into ranges. A split's bounds are its (lower, upper] keys."""
    if not rows:
        return []
    count = min(rows, split_count(rows))
    share = math.ceil(rows / count)
    page_bounds = keys.page_bounds(share)[: math.ceil(rows / share) - 1] if count > 1 else []
    return [
        Split(_label(lower, upper), min(share, rows - at * share), [lower, upper])
        for at, (lower, upper) in enumerate(pairwise([None, *page_bounds, None]))
    ]


def list_splits(keys: Sequence[Key], split_count: Callable[[int], int]) -> list[Split]:
    """Cut a list of keys into slices. A split's bounds are indexes into the list."""
    share = max(1, math.ceil(len(keys) / split_count(len(keys))))
    shares = {at: keys[at : at + share] for at in range(0, len(keys), share)}
    return [
        Split(f"listed: {_shown(some[0])} … {_shown(some[-1])}", len(some), [at, at + share])
        for at, some in shares.items()
    ]


def _label(lower: Key | None, upper: Key | None) -> str:
    return f"({_shown(lower) if lower else 'start'}, {_shown(upper) + ']' if upper else 'end)'}"


def _shown(key: Key) -> str:
    return ":".join(key)[:100]
