"""The rows that one page has fetched, which answer later questions in its snapshot without a query."""

from collections.abc import Collection, Iterable, Sequence, Set
from itertools import compress
from operator import itemgetter
from typing import Any

from rowferry.sources.sql.dialects.base import Row
from rowferry.sources.sql.dialects.columns import Column, Family
from rowferry.sources.sql.relations.relation import Child, Relation


def by_column(rows: Sequence[Row], positions: Iterable[int]) -> list[list[Any]]:
    """Return the values at each of the positions."""
    return [list(map(itemgetter(at), rows)) for at in positions]


class PageRows:
    """The rows of each relation, as the server sent them."""

    def __init__(self) -> None:
        self._fetched: dict[Relation, tuple[Sequence[Row], Collection[Any]]] = {}

    def add(self, relation: Relation, rows: Sequence[Row], asked: Collection[Any] = ()) -> None:
        """Keep a relation's rows. `asked` has the values of a child's only join column."""
        self._fetched[relation] = rows, asked

    def select(
        self, relation: Relation, listed: Sequence[str], by: Column, values: Set[Any]
    ) -> list[list[Any]] | None:
        """Return, by column, the expressions in each row of the table whose `by` is among the values.

        Return None unless the page surely has all those rows.
        """
        positions = relation.positions([by.select, *listed])
        # Python compares only integers as the server does.
        if relation not in self._fetched or not positions or by.family is not Family.INTEGER:
            return None
        rows, asked = self._fetched[relation]
        own = list(map(itemgetter(positions[0]), rows))
        is_joined = isinstance(relation, Child) and relation.links[0].column.sql == by.sql
        has_all = is_joined and not relation.filter and all(map(asked.__contains__, values))
        if not (has_all or (relation.is_unique(by) and values <= set(own))):
            return None
        return by_column(list(compress(rows, map(values.__contains__, own))), positions[1:])
