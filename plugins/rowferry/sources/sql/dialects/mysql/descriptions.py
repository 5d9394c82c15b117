"""Asks MySQL for the types of expressions, and for those of a table's own columns only once."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from rowferry.errors import PermanentError
from rowferry.sources.sql.dialects.base import Origin
from rowferry.sources.sql.dialects.session import Result
from rowferry.sources.sql.statements.fragments import Sql, sql


class Description(NamedTuple):
    type: int
    length: int
    scale: int
    flags: int
    collation: str


class Descriptions:
    """Lasts as long as a session's knowledge of its tables."""

    def __init__(self, run: Callable[[Sql], Result], quoted_home: str) -> None:
        self._run = run
        self._home = quoted_home
        # By table, and then by the expression that names the column.
        self._stored: dict[str, dict[str, Description]] = {}

    def of(self, origin: Origin, expressions: Sequence[str], stored: Sequence[str]) -> list[Description]:
        """Describe the expressions. `stored` names all of the origin's own columns."""
        if not origin.is_table:
            return self._ask(origin, expressions)
        table = origin.sql.removeprefix(f"{self._home}.")
        if table not in self._stored:
            known: dict[str, Description] = {}
            # The login may not read every column.
            with suppress(PermanentError):
                known = dict(zip(stored, self._ask(origin, stored), strict=True))
            self._stored[table] = known
        known = self._stored[table]
        if others := [expression for expression in expressions if expression not in known]:
            known = known | dict(zip(others, self._ask(origin, others), strict=True))
        return [known[expression] for expression in expressions]

    def _ask(self, origin: Origin, expressions: Sequence[str]) -> list[Description]:
        listed = ", ".join(f"{expression} AS c{at}" for at, expression in enumerate(expressions))
        no_rows = f"SELECT {listed} FROM {origin.sql} LIMIT 0"
        result = self._run(sql(no_rows))
        # The outer join makes one row of NULLs, which still have their columns' collations.
        asked = ", ".join(f"COLLATION(c{at})" for at in range(len(expressions)))
        collations = self._run(sql(f"SELECT {asked} FROM (SELECT 1) a LEFT JOIN ({no_rows}) b ON TRUE"))
        return [
            Description(type, length, scale, flags, collation)
            for (_, type, _, length, _, scale, _), flags, collation in zip(
                result.description, result.flags, collations.rows[0], strict=True
            )
        ]
