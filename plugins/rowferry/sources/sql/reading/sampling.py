"""Picks keys so that each row is as likely as any other. The same rows give the same sample."""

import math
from dataclasses import replace
from itertools import count, pairwise
from random import Random

from rowferry.model.keys import Key
from rowferry.sources.sql.dialects.columns import Family
from rowferry.sources.sql.reading.keyset import KeySet

_GUESSES_PER_KEY = 10
_LONG_SKIP = 1000
_SHORT_CYCLES = 2 * 3 * 5 * 7


def sample(keys: KeySet, size: int) -> dict[Key, float]:
    """Return about `size` keys, each with the number of rows that it stands for."""
    is_a_number = [column.family for column in keys.key.columns] == [Family.INTEGER]
    return (keys.is_indexed and is_a_number and _by_guessing(keys, size)) or _by_skipping(keys, size)


def _by_guessing(keys: KeySet, size: int) -> dict[Key, float] | None:
    """Look up numbers from all over the range, whatever the table's size. None if too few have a row."""
    low, high = keys.ends()
    if low is None:
        return None
    span, chance = int(high) - int(low) + 1, Random(0)
    guesses = min(span, size * _GUESSES_PER_KEY)
    bounds = (int(low) + span * at // guesses for at in range(guesses + 1))
    found = sorted(keys.among([(str(chance.randrange(*part)),) for part in pairwise(bounds)]))
    if not found or (guesses < span and len(found) < size / 2):
        return None
    chosen = chance.sample(found, min(size, len(found)))
    return dict.fromkeys(chosen, span / guesses * len(found) / len(chosen))


def _by_skipping(keys: KeySet, size: int) -> dict[Key, float]:
    """Have the server count the keys, and then send every n-th."""
    rows = keys.count()
    # With a step of 10, a key such as (product, language) might always give the same language.
    step = next(n for n in count(max(1, rows // size)) if math.gcd(n, _SHORT_CYCLES) == 1)
    # Skipping along an index takes a round trip for each key, which only a long skip repays.
    keys = replace(keys, is_indexed=keys.is_indexed and step >= _LONG_SKIP)
    chosen = keys.page_bounds(step) if rows else []
    return {key: rows / len(chosen) for key in chosen}
