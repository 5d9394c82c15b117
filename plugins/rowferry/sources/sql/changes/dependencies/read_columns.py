"""Finds the columns that a job reads, so that an update of the others can be skipped.

It goes by names and resolves none: a column counts as read if one piece of SQL names both it and its table.
That may be too many, and is never too few, also for SQL that can't be parsed.
"""

from collections.abc import Iterable

from rowferry.errors import PermanentError
from rowferry.sources.sql.changes.dependencies.key_paths import Watch
from rowferry.sources.sql.changes.dependencies.references import References, references
from rowferry.sources.sql.dialects.catalog import Catalog
from rowferry.sources.sql.dialects.table import Table
from rowferry.util.sql_names import fold

# Their results may depend on the order in which an index gives the rows.
_ORDER_DEPENDENT = {"limit", "over", "fetch", "any_value", "group_concat", "json_arrayagg", "json_objectagg"}


class ReadColumns:
    """Collects the SQL and the watches of one table tree, and tells which columns of a table they read."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        # Each with whether it is a view's or a routine's, which may read columns that the login can't see.
        self._texts: list[tuple[References, bool]] = []
        self._read_whole: set[Table] = set()
        # The job calls or selects from something whose SQL is unknown, or may read columns unnamed.
        self.is_opaque = not catalog.names_read_columns

    def add_sql(self, texts: Iterable[tuple[str, str | None]]) -> None:
        """Add pieces of SQL, each with its default database, which is None for the job's own."""
        for text, schema in texts:
            # The server's SQL mode decides whether a backslash escapes a quote, so both readings count.
            readings = {text, text.replace("\\", "\\\\")}
            self._texts += [(references(reading), schema is not None) for reading in readings]

    def add_whole(self, tables: Iterable[Table]) -> None:
        self._read_whole.update(tables)

    def add_cascades(self, watches: Iterable[Watch]) -> None:
        """Add the tables of which any column may set off a cascade, for all that the login can see."""
        keys = (
            key for watch in watches if watch.table.name for key in self._catalog.foreign_keys(watch.table)
        )
        self.add_whole(key.parent for key in keys if not key.columns)

    def of(self, table: Table) -> frozenset[str] | None:
        """Return folded names that include those of a stored table's read columns, or None for all."""
        texts = [(found, is_stored) for found, is_stored in self._texts if fold(table.name) in found.words]
        has_wildcard = any(found.has_wildcard for found, _ in texts)
        if self.is_opaque or table in self._read_whole or has_wildcard or not texts:
            return None
        try:
            origin = self._catalog.origin(table)
        except PermanentError:
            return None
        visible = {fold(name) for name in (*origin.declared, *origin.names)}
        # Dependency tags are made of these.
        read = {name for key in self._catalog.cascades(table) for name in key.columns}
        for found, is_stored in texts:
            read |= found.words if is_stored else found.words & visible
            if found.words & _ORDER_DEPENDENT:
                read.update(fold(name) for index in origin.indexes for name in index)
        return frozenset(read)
