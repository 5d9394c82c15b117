"""Keyset pagination: a key's order, as conditions for the server. Python never compares keys."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, TypeVar

from rowferry.errors import PermanentError, with_retries
from rowferry.model.keys import Key
from rowferry.sources.sql.dialects.base import BadValueError, Database, Row
from rowferry.sources.sql.dialects.columns import Column, among
from rowferry.sources.sql.statements.fragments import Sql, any_of, joined, sql, where
from rowferry.util.halving import halving

T = TypeVar("T")


class KeyOrder:
    """A key's columns, and the SQL that selects, orders and compares them."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.select = ", ".join(column.select for column in columns)
        self.order = ", ".join(_in_order(column, column.sql) for column in columns)

    def texts(self, rows: Sequence[Row], positions: Sequence[int] | None = None) -> list[Key]:
        """Return each row's key as text. It is in the first columns, unless `positions` says where."""
        parts = [
            [str(value) if type(value := row[at]) is int else column.to_text(value) for row in rows]
            for column, at in zip(self.columns, positions or range(len(self.columns)), strict=True)
        ]
        return list(zip(*parts, strict=True))

    def values(self, key: Sequence[str]) -> list[Any]:
        """Return the values to bind for a key or its first parts, with None for one that no row can hold."""
        return [column.from_text(text) for column, text in zip(self.columns, key, strict=False)]

    def among(self, keys: Iterable[Key]) -> Sql:
        """Return the condition that the key is one of these."""
        return among(self.columns, [values for values in map(self.values, keys) if None not in values])

    def compare(self, operator: str, key: Sequence[str] | None) -> Sql | None:
        """Return the condition that compares the key with this one, or None for an open end."""
        if key is None:
            return None
        parts = list(zip(self.columns, self.values(key), strict=False))
        syntax = self.columns[0].syntax
        if syntax.compares_rows:
            names = ", ".join(column.sql for column, _ in parts)
            return sql(f"({names}) {operator} (", joined(", ", [c.bind(value) for c, value in parts]), ")")
        # Written out with OR: MySQL scans the table for `(a, b) > (x, y)`.
        long_form = any_of(
            joined(
                " AND ",
                [_compare(column, "=", value) for column, value in parts[:at]]
                + [_compare(last, operator if at == len(parts) - 1 else operator[0], last_value)],
            )
            for at, (last, last_value) in enumerate(parts)
        )
        if syntax.bounds_first_column and len(parts) > 1:
            return sql(_compare(parts[0][0], f"{operator[0]}=", parts[0][1]), " AND ", long_form)
        return long_form


def _in_order(column: Column, expression: str) -> str:
    return column.ordered_as.format(expression) or expression


def _compare(column: Column, operator: str, value: Any) -> Sql:
    if not column.labels or operator == "=":
        bound = Sql(_in_order(column, column.placeholder), (value,))
        return sql(f"{_in_order(column, column.sql)} {operator} ", bound)
    # An ENUM sorts by position but compares as text. MySQL stores a wrong value as '', before the rest.
    labels = list(dict.fromkeys(column.labels if "" in column.labels else ("", *column.labels)))
    if value not in labels:
        raise PermanentError(f"The key '{column.name}' has no label {value!r} any more. Start a new run.")
    at = labels.index(value)
    chosen = labels[at + 1 :] if operator[0] == ">" else labels[:at]
    return among([column], [(label,) for label in chosen + [value] * ("=" in operator)])


@dataclass(frozen=True)
class KeySet:
    """An ordered set of keys on the server: those of a table's rows, or those that changed."""

    db: Database
    key: KeyOrder
    origin: str | Sql
    conditions: Sequence[str | Sql | None] = ()
    # Whether the server can walk the keys in order, and so can start anywhere cheaply.
    is_indexed: bool = False
    # Returns the FROM clause, with any index hint, that makes the server walk the keys for a given query.
    walked: Callable[[Sql], str] | None = None
    # The job's `where`, which may fail for some rows. Those count as members, so that they become rejects.
    filter: str | None = None

    def between(self, lower: Sequence[str] | None, upper: Sequence[str] | None) -> list[str | Sql | None]:
        """Return the conditions for the keys in (lower, upper], without the filter."""
        conditions = [*self.conditions, self.key.compare(">", lower), self.key.compare("<=", upper)]
        if (first := self.key.columns[0]).ordered_as and lower and upper and lower[0] == upper[0]:
            # Only equality lets such a column use its index.
            conditions.append(among([first], [(first.from_text(lower[0]),)]))
        return conditions

    def count(self) -> int:
        """Count the keys. If the filter fails for some row, count the rows without it."""
        return int(self._or_unfiltered(lambda keys: keys._rows("SELECT COUNT(*)", self.conditions))[0][0])

    def ends(self) -> Row:
        """Return the least and the greatest value of the key's first column, without the filter."""
        column = self.key.columns[0].sql
        return replace(self, filter=None)._rows(f"SELECT MIN({column}), MAX({column})", self.conditions)[0]

    def first(self, count: int, lower: Sequence[str] | None, upper: Sequence[str] | None) -> list[Key]:
        """Return the first `count` keys in (lower, upper]."""
        ending = f" ORDER BY {self.key.order}{self.db.limit(count)}"
        return self.key.texts(self._rows(f"SELECT {self.key.select}", self.between(lower, upper), ending))

    def candidates(
        self, size: int, lower: Sequence[str] | None, upper: Sequence[str] | None
    ) -> Iterator[list[Key]]:
        """List the keys in order, `size` at a time, without the filter."""
        while keys := self._unfiltered().first(size, lower, upper):
            # The filter may be what leaves out repeated keys.
            yield list(dict.fromkeys(keys))
            lower = keys[-1]

    def among(self, keys: Sequence[Key]) -> set[Key]:
        """Return the members that these keys find. A row for which the filter fails is a member."""
        if not self.filter:
            return self._among(keys)
        found: set[Key] = set()
        for some, outcome in halving(keys, self._among, BadValueError):
            found |= self._unfiltered().among(some) if isinstance(outcome, BadValueError) else outcome
        return found

    def page_bounds(
        self, step: int, lower: Sequence[str] | None = None, upper: Sequence[str] | None = None
    ) -> list[Key]:
        """Return every `step`-th key in (lower, upper], found in one pass."""
        return self._or_unfiltered(lambda keys: keys._page_bounds(step, lower, upper))

    def _or_unfiltered(self, estimate: Callable[["KeySet"], T]) -> T:
        try:
            return estimate(self)
        except BadValueError:
            if not self.filter:
                raise
            return estimate(self._unfiltered())

    def _unfiltered(self) -> "KeySet":
        # The filter may be what leaves out NULL keys.
        known = [f"{column.sql} IS NOT NULL" for column in self.key.columns]
        return replace(self, conditions=[*self.conditions, *known], filter=None)

    def _among(self, keys: Sequence[Key]) -> set[Key]:
        chosen = self._where([self.key.among(keys), *self.conditions])
        query = sql(f"SELECT {self.key.select} FROM ", self.origin, chosen)
        # Planning would overlook MySQL's warnings about the filter.
        return set(self.key.texts(self.db.rows(query, planning=not self.filter)))

    def _page_bounds(self, step: int, lower: Sequence[str] | None, upper: Sequence[str] | None) -> list[Key]:
        if self.is_indexed:
            return self._bounds_by_index(step, lower, upper)
        if not self.db.has_windows:
            return with_retries(lambda: self._bounds_by_streaming(step, lower, upper))
        names = [f"k{at}" for at in range(len(self.key.columns))]
        listed = ", ".join(f"{c.select} AS {name}" for c, name in zip(self.key.columns, names, strict=True))
        numbered = sql(
            f"SELECT {listed}, ROW_NUMBER() OVER (ORDER BY {self.key.order}) AS n FROM ",
            self.origin,
            self._where(self.between(lower, upper)),
        )
        query = sql(f"SELECT {', '.join(names)} FROM (", numbered, f") t WHERE MOD(n, {step}) = 0 ORDER BY n")
        return self.key.texts(self.db.rows(query, planning=True))

    def _bounds_by_streaming(
        self, step: int, lower: Sequence[str] | None, upper: Sequence[str] | None
    ) -> list[Key]:
        """Stream all keys and keep every `step`-th, for a server without window functions."""
        keys = sql(f"SELECT {self.key.select} FROM ", self.origin, self._where(self.between(lower, upper)))
        rows = chain.from_iterable(self.db.stream(sql(keys, f" ORDER BY {self.key.order}")))
        return self.key.texts(list(islice(rows, step - 1, None, step)))

    def _bounds_by_index(
        self, step: int, lower: Sequence[str] | None, upper: Sequence[str] | None
    ) -> list[Key]:
        """Skip along the index, with one query for each bound."""
        page_bounds: list[Key] = []
        ending = f" ORDER BY {self.key.order}{self.db.limit(1, skip=step - 1)}"
        select, keys = f"SELECT {self.key.select}", self
        if self.walked:
            # Left to choose, the server may take another index, and then sorts all the rest for each bound.
            probe = sql(select, " FROM ", self.origin, self._where(self.between(lower, upper)), ending)
            keys = replace(self, origin=self.walked(probe))
        while rows := keys._rows(select, self.between(lower, upper), ending):
            lower = self.key.texts(rows)[0]
            page_bounds.append(lower)
        return page_bounds

    def _rows(self, select: str, conditions: Sequence[str | Sql | None], ending: str = "") -> Sequence[Row]:
        return self.db.rows(
            sql(select, " FROM ", self.origin, self._where(conditions), ending), planning=True
        )

    def _where(self, conditions: Sequence[str | Sql | None]) -> Sql:
        return where(*conditions, self.filter)
