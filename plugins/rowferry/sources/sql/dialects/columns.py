"""A column as the reader needs it: how to select, decode and compare it."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from dataclasses import field as attribute
from decimal import Decimal
from enum import Enum, auto
from itertools import chain
from types import NoneType
from typing import Any

from rowferry.model.schema import Field
from rowferry.sources.sql.statements.fragments import Sql, any_of, sql

_TIME_TEXT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
# Python would also read `1_0`, and the digits of other scripts.
_NUMBER_TEXT = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?\s*", re.IGNORECASE | re.ASCII)


class Family(Enum):
    """How values compare. A driver gives times as text, since Python can't hold them all."""

    INTEGER = auto()
    DECIMAL = auto()
    TEXT = auto()
    BINARY = auto()
    DATE = auto()
    WALL_TIME = auto()
    INSTANT = auto()
    DURATION = auto()
    # Floats, JSON and shapes: equal values may not compare equal.
    INEXACT = auto()


NUMBERS = (Family.INTEGER, Family.DECIMAL)
TIMES = (Family.DATE, Family.WALL_TIME, Family.INSTANT)


@dataclass(frozen=True)
class Syntax:
    """How a server wants keys written, so that it uses their index."""

    # The server can start an index scan at `(a, b) > (x, y)`.
    compares_rows: bool = False
    # The server needs `a >= x` beside that comparison's long form.
    bounds_first_column: bool = False
    # What opens the list in `(a, b) IN (...)`, and the most items that any list may have.
    before_rows: str = ""
    max_list_length: int | None = None
    # The most values that one statement may bind.
    max_values: int | None = None


@dataclass(frozen=True)
class Column:
    name: str
    # Its SQL in conditions, and in the select list.
    sql: str
    select: str
    field: Field
    family: Family
    # Converts the driver's value, never None, to the field's.
    decode: Callable[[Any], Any] | None = None
    collation: str | None = None
    placeholder: str = "%s"
    # For a type that sorts by position and not by text: its values, in order.
    labels: tuple[str, ...] | None = None
    # Where the server sorts a key otherwise than it compares it: SQL around `{}` for which the two agree.
    ordered_as: str = ""
    # `ordered_as` is needed only where the server sorts, and not where it walks an index.
    index_keeps_order: bool = False
    # What a child's default order names, if not `select`. Definitions hold it, so it must never change.
    order_term: str | None = None
    # A number that can't be a time since 1970: it counts rows, or is too small.
    is_no_epoch: bool = False
    # One value may be megabytes.
    is_large: bool = False
    # For text that the server may send with `?` for a character: SQL around `{}` that is true if it does.
    loss_test: str = ""
    syntax: Syntax = Syntax()
    # For a server that converts nothing by itself: the type as a CAST names it, the value to bind for a
    # text (None if the type has none), and one such text.
    type_name: str = ""
    parse: Callable[[str], Any] | None = None
    example: str | None = None
    # Whether a text of this type's form is within the column's range or size.
    fits: Callable[[str], object] = attribute(default=lambda _: True, compare=False)

    def could_hold(self, text: str) -> bool:
        """Return whether some value of this column is written exactly so."""
        value = self.from_text(text)
        is_a_label = not self.labels or text in self.labels
        return value is not None and self.to_text(value) == text and is_a_label and bool(self.fits(text))

    def bind(self, value: Any) -> Sql:
        return Sql(self.placeholder, (value,))

    def to_text(self, value: Any) -> str:
        """Return a driver's value as the text that a key holds."""
        if type(value) is str:
            return value
        if isinstance(value, bytes):
            return value.hex()
        if isinstance(value, float) and self.decode:
            return str(self.decode(value))
        return format(value, "f") if isinstance(value, Decimal) else str(value)

    def from_text(self, text: str) -> Any:
        """Return the value to bind for a key's text, or None if no value of this column is written so."""
        if self.parse:
            return self.parse(text)
        try:
            if self.family is Family.BINARY:
                return bytes.fromhex(text)
            if self.family is Family.INTEGER:
                return int(text)
        except ValueError:
            return None
        if self.family in TIMES:
            return text if _TIME_TEXT.fullmatch(text) else None
        return self.coerce(text)

    def coerce(self, value: Any) -> Any:
        """Convert another column's value to this type, so that an index is used, or else return None."""
        if value is None:
            return None
        if self.family is Family.BINARY:
            return value if isinstance(value, bytes) else str(value).encode(errors="replace")
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        if self.parse:
            return self.parse(self.to_text(value))
        if self.family not in NUMBERS:
            return self.to_text(value)
        if isinstance(value, str) and not _NUMBER_TEXT.fullmatch(value):
            return None
        number = Decimal(value) if isinstance(value, str) else value
        if isinstance(number, Decimal) and not (number.is_finite() and abs(number.adjusted()) < 1000):
            return None
        return number

    def coerce_all(self, values: list[Any]) -> list[Any]:
        """Coerce each value. Return the list itself if none needs it."""
        ready = {int if self.family in NUMBERS else bytes if self.family is Family.BINARY else str, NoneType}
        is_ready = not self.parse and ready.issuperset(map(type, values))
        return values if is_ready else list(map(self.coerce, values))

    def to_texts(self, values: list[Any]) -> list[str]:
        """Return `to_text` of each value."""
        return list(map(str if {int, str}.issuperset(map(type, values)) else self.to_text, values))


def among(columns: Sequence[Column], rows: Collection[Sequence[Any]]) -> Sql:
    """Return the condition that the columns hold one of the rows of values."""
    if not rows:
        return sql("1 = 0")
    syntax = columns[0].syntax
    if (most := syntax.max_list_length) and len(rows) > most:
        ordered = list(rows)
        return any_of(among(columns, ordered[at : at + most]) for at in range(0, len(rows), most))
    names = ", ".join(column.sql for column in columns)
    one = ", ".join(column.placeholder for column in columns)
    if len(columns) > 1:
        names, one = f"({names})", f"({one})"
    listed = Sql(",".join([one] * len(rows)), tuple(chain.from_iterable(rows)))
    return sql(names, " IN (", syntax.before_rows if len(columns) > 1 else "", listed, ")")
