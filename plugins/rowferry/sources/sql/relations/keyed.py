"""A relation at the top of a tree, whose changes the feeds give as keys."""

from collections.abc import Iterable, Sequence

from rowferry.model.keys import Key
from rowferry.sources.sql.dialects.base import Row
from rowferry.sources.sql.reading.keyset import KeyOrder, KeySet
from rowferry.sources.sql.relations.relation import Relation
from rowferry.sources.sql.statements.fragments import Sql


class Keyed(Relation):
    """The source's own relation, or a remote child, whose keys are the values that join it to its parent."""

    key: KeyOrder
    # Whether an index gives the rows in the key's order.
    is_indexed = False
    key_may_be_null = False
    # The files of the job's `changed` queries.
    changed: Sequence[str] = ()

    def keys(self, *conditions: Sql | None) -> KeySet:
        """Return the set of keys whose rows pass `where` and these conditions."""
        return KeySet(self.db, self.key, self.origin.sql, conditions, filter=self.filter)

    def keys_from(self, rows: Iterable[Row]) -> list[Key]:
        """Return the keys that other columns' values stand for. Skip those that no key can equal."""
        columns = self.key.columns
        coerced = ([column.coerce(value) for column, value in zip(columns, row, strict=True)] for row in rows)
        return self.key.texts([tuple(row) for row in coerced if None not in row])
