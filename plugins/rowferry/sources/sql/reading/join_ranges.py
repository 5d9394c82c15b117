"""Reads a child's rows by a range of its join column, where the parents' values lie close together.

Walking an index costs MySQL a fraction of looking each value up. The range chooses exactly the rows that a
list of the values would: the server leaves out those in its gaps.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import filterfalse
from typing import Any

from rowferry.sources.sql.dialects.base import Row
from rowferry.sources.sql.reading.bad_rows import BadRowError, read_rows
from rowferry.sources.sql.relations.relation import Child

MIN_VALUES = 50
# How many times as wide as the number of values a range may be.
MAX_SPREAD = 2.5
# For each value. Passing over more rows than this costs more than a lookup.
MAX_ROWS = 4
# How many reads go by list after a range was of no use.
PAUSE = 15


class JoinValues:
    """The distinct values that some parents have in one column. Siblings that join on it share them."""

    def __init__(self, values: Collection[Any]) -> None:
        self.each = dict.fromkeys(values)
        self.each.pop(None, None)

    @cached_property
    def span(self) -> range | None:
        """The integers from the least value to the greatest, or None if the values are not dense."""
        if len(self.each) < MIN_VALUES or set(map(type, self.each)) != {int}:
            return None
        least, greatest = min(self.each), max(self.each)
        # Larger ones are unsigned, and BETWEEN would mix two types.
        if greatest - least >= MAX_SPREAD * len(self.each) or greatest >= 2**63:
            return None
        return range(least, greatest + 1)

    @cached_property
    def gaps(self) -> str:
        """The other integers of the span, as a list in SQL."""
        return ",".join(map(str, filterfalse(self.each.__contains__, self.span or ())))


def read_range(child: Child, values: JoinValues, ending: str) -> Sequence[Row] | None:
    """Fetch the rows of a child that has one join column. Return None if a list of the values must do it."""
    origin, column = child.origin, child.links[0].column
    if child.stored_name(column) not in origin.ranged or not (span := values.span):
        return None
    if child.range_pause:
        child.range_pause -= 1
        return None
    between = f"{column.sql} BETWEEN {span[0]} AND {span[-1]}"
    # With the sum, the server tests each row, and does not cut the range into a piece for each gap.
    conditions = [between, values.gaps and f"{column.sql} + 0 NOT IN ({values.gaps})"]
    # A gap may have any number of rows. And a list could skip, by the index, the rows that fail `where`.
    may_be_long = bool(values.gaps or child.filter) and not child.is_unique(column)
    if may_be_long:
        beyond = child.db.limit(1, skip=MAX_ROWS * len(values.each))
        # The server evaluates this first, and reads no further if it is false.
        conditions.insert(0, f"(SELECT 1 FROM {origin.sql} WHERE {between}{beyond}) IS NULL")
    # The row at fault may lie in a gap: the server computes virtual columns before it tests a row.
    with suppress(BadRowError):
        if (rows := read_rows(child, conditions, ending)) or not may_be_long:
            return rows
    child.range_pause = PAUSE
    return None
