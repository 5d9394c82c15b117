"""Builds the watches for tables that can't be traced to documents. A change in one needs a reconcile."""

from collections.abc import Collection, Iterable, Iterator

from rowferry.sources.sql.changes.dependencies.key_paths import QueryLineage, Untraceable, Watch
from rowferry.sources.sql.changes.dependencies.references import references
from rowferry.sources.sql.changes.log.types import ANY_TABLE
from rowferry.sources.sql.dialects.catalog import Catalog
from rowferry.sources.sql.dialects.table import Table
from rowferry.util.sql_names import fold


class UntracedWatches:
    """Finds the untraced tables of one relation, looking into views and routines as far as the login may."""

    def __init__(
        self, catalog: Catalog, place: str, role: str, given: Collection[Table], ignored: frozenset[Table]
    ) -> None:
        """The job's `watch` gives columns for the `given` tables, and `false` for the `ignored`."""
        self._catalog = catalog
        self._place, self._role = place, role
        self._declared, self._ignored = given, ignored
        self._visited: set[Table] = set()
        self.watches: list[Watch] = []
        self.views: list[Table] = []
        # Each routine's body or creation time, which shows when it is redefined.
        self.routines: dict[Table, str] = {}
        # Changes that are left to the daily reconcile, in words.
        self.unseen: list[str] = []
        # The SQL that was looked into, each with its default database, and whether some was not.
        self.texts: list[tuple[str, str]] = []
        self.is_opaque = False

    def add(self, traced: QueryLineage) -> None:
        for table in traced.untraced:
            self._add_table(table, self._place)
        for text, schema in traced.texts:
            self._add_calls(text, schema)
        for whole in dict.fromkeys([*(lineage.table for lineage in traced.lineages), *self._declared]):
            self._add_parts(whole)

    def _add_table(self, table: Table, reader: str) -> None:
        if table in self._declared or table in self._visited:
            return
        self._visited.add(table)
        catalog, name = self._catalog, self._catalog.spelt(table)
        if table in self._ignored:
            self.unseen.append(f"changes in {name}, which {reader} reads (`watch` gives false for it)")
            is_stored = catalog.find(table) and catalog.view(table) is None
            self.is_opaque |= not is_stored or bool(catalog.merged_parts(table))
        elif not catalog.find(table):
            # It may be a view, or the end of any cascade.
            self._add_any(table, f"{reader} reads {name}, which the login can't see", f"SELECT on {table}")
        elif (text := catalog.view(table)) is None:
            remedy = f"give `watch` a column if each of its rows affects only the {self._role} that it holds"
            reason = f"{reader} reads it in a way that can't be traced to documents"
            self.watches.append(Watch(table, (), Untraceable(reason, remedy)))
            self._add_parts(table)
        elif text:
            self.views.append(table)
            self._add_text(text, table.schema, f"the view {name} of {self._place}")
        elif self._declared and reader == self._place:
            # Where a view can't be read, `watch` is taken to name its tables.
            self.unseen.append(f"changes in any table of the view {name} that `watch` does not name")
            self.is_opaque = True
        else:
            reason = f"the login can't see which tables the view {name} of {self._place} reads"
            self._add_any(table, reason, f"SHOW VIEW on {table}")

    def _add_parts(self, whole: Table) -> None:
        """Add the tables behind a MERGE table, or report one whose changes are in no log as unseen."""
        name = self._catalog.spelt(whole)
        if unlogged := self._catalog.unlogged(whole):
            self.unseen.append(unlogged)
        elif parts := self._catalog.merged_parts(whole):
            self._add_text(f"TABLE {parts}", whole.schema, f"the MERGE table {name}")

    def _add_text(self, text: str, schema: str, reader: str) -> None:
        self.texts.append((text, schema))
        for table in tables_in(self._catalog, text, schema):
            self._add_table(table, reader)
        self._add_calls(text, schema)

    def _add_calls(self, text: str, schema: str | None) -> None:
        """Add the tables that are read by the stored routines that the SQL calls."""
        catalog = self._catalog
        for called, is_surely_stored in references(text, catalog.db.sql_dialect).calls:
            if not (own := catalog.mentioned_routine(called, schema)):
                continue
            routines = catalog.routines(own)
            if own in self.routines or not (routines or is_surely_stored):
                continue
            self.routines[own] = " ".join(each.body or each.made_at for each in routines)
            reader = f"the routine {catalog.spelt(own)} of {self._place}"
            if any(
                (table.schema, fold(table.name)) == (own.schema, fold(own.name)) for table in self._ignored
            ):
                self.unseen.append(f"changes in what {reader} reads (`watch` gives false for it)")
                self.is_opaque = True
            elif routines and all(each.body for each in routines):
                for each in routines:
                    self._add_text(each.body, own.schema, reader)
            elif routines and all(each.caveat for each in routines):
                self.unseen.append(f"changes in what {reader} reads, {routines[0].caveat}")
                self.is_opaque = True
            else:
                grant = self._catalog.grant_for_routines
                self._add_any(own, f"the login can't see which tables {reader} reads", grant)

    def _add_any(self, hidden: Table, reason: str, grant: str) -> None:
        """Watch every table, since the login can't see what `hidden` reads."""
        path = Untraceable(reason, f"grant {grant}", hidden, self._ignored | {*self._declared})
        self.watches.append(Watch(ANY_TABLE, (), path))
        self.is_opaque = True


def ignored_tables(catalog: Catalog, names: Iterable[str]) -> frozenset[Table]:
    """Resolve the names that `watch` gives false for. A view stands for its tables too."""
    ignored = [catalog.named(catalog.db.table_name(name)) for name in names]
    for table in ignored:
        text = catalog.view(table) or ""
        ignored += {*tables_in(catalog, text, table.schema)} - {*ignored}
    return frozenset(ignored)


def tables_in(catalog: Catalog, text: str, schema: str | None) -> Iterator[Table]:
    for name in references(text, catalog.db.sql_dialect).tables:
        if table := catalog.mentioned_table(name, schema):
            yield table
