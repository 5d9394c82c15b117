"""What tracing needs to know of the tables behind a job: views, routines and foreign keys."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rowferry.errors import PermanentError, suggest
from rowferry.sources.sql.dialects.base import Database, Origin, Row
from rowferry.sources.sql.dialects.columns import Column
from rowferry.sources.sql.dialects.table import Table
from rowferry.sources.sql.statements.fragments import Sql
from rowferry.util.sql_names import TableName, fold

CASCADE, SET_NULL = "CASCADE", "SET NULL"


class ForeignKey(NamedTuple):
    """A foreign key whose rules change rows."""

    table: Table
    # Both lists are empty if the login can't see them whole.
    columns: tuple[str, ...]
    parent: Table
    referenced: tuple[str, ...]
    # CASCADE or SET_NULL; None where the rule changes no row.
    on_delete: str | None
    on_update: str | None


class Routine(NamedTuple):
    """A stored function or procedure."""

    # Empty if it can't be read.
    body: str
    made_at: str
    # If it is taken to read no table for want of a body: a clause that says so.
    caveat: str = ""


class Catalog(ABC):
    """Looks up tables, views, routines and foreign keys, and caches the answers. Column names are folded."""

    # Whether SQL may equate a text with a number.
    compares_text_with_numbers: bool
    # Whether SQL reads only the columns that it names or selects by a wildcard.
    names_read_columns: bool

    @property
    def grant_for_routines(self) -> str:
        """What lets a login see the bodies of routines."""
        return "SHOW_ROUTINE on *.*"

    def __init__(self, db: Database, zone: ZoneInfo) -> None:
        self.db = db
        self._zone = zone
        self._rows = cache(self._ask)
        self.columns = cache(self._columns)

    @abstractmethod
    def find(self, name: TableName | Table) -> Table | None:
        """Look a table up, and spell it as the server does. None if the login can't see it."""

    @abstractmethod
    def table(self, name: TableName) -> Table:
        """Look a table up, and fail if the login can't see it."""

    @abstractmethod
    def whole(self, name: TableName | Table) -> Table:
        """Qualify a name with the default schema, without looking it up."""

    @abstractmethod
    def mentioned_table(self, name: TableName, home: str | None) -> Table | None:
        """Resolve a name in SQL that is stored in the schema `home`. None if it is surely no table."""

    @abstractmethod
    def mentioned_routine(self, name: TableName, home: str | None) -> Table | None:
        """Resolve a name that such SQL calls. None if it is surely none of the user's routines."""

    @abstractmethod
    def view(self, table: Table) -> str | None:
        """Return a view's query: empty if the login may not see it, and None for a stored table."""

    @abstractmethod
    def routines(self, name: Table) -> list[Routine]:
        """Find the functions and procedures of this name."""

    @abstractmethod
    def unlogged(self, table: Table) -> str | None:
        """Describe the changes in a table that the server's log can't have, if there are any."""

    @property
    @abstractmethod
    def _home(self) -> str:
        """The default schema."""

    @abstractmethod
    def preload(self, names: Iterable[TableName]) -> None:
        """Ask about many tables at once, if that is cheaper."""

    def cased(self, name: str) -> str:
        """Fold the name of a schema, a table or an alias, if the server does."""
        return name

    def merged_parts(self, table: Table) -> str:
        """List, as SQL, the other tables under whose names this one's changes are logged."""
        return ""

    def defaults(self, table: Table) -> Sequence[Row]:
        """Return each column's name and default, if a query can read those."""
        return ()

    def foreign_keys(self, table: Table) -> list[ForeignKey]:
        """List the foreign keys by which the server changes this table's rows without logging them."""
        return []

    def is_missing(self, table: Table) -> bool:
        """Return whether a table is surely not there, as opposed to hidden from the login."""
        return not self.find(table)

    def cascades(self, table: Table) -> list[ForeignKey]:
        """List those of `foreign_keys` whose columns the login can all see."""
        return [key for key in self.foreign_keys(table) if key.columns]

    def named(self, name: TableName | Table) -> Table:
        """Spell a name as the log would, whether or not the login can see such a table."""
        return self.find(name) or self.whole(name)

    def spelt(self, table: Table) -> str:
        """Write a table as the job file would."""
        return str(TableName(None if table.schema == self._home else table.schema, table.name))

    def origin(self, source: Table | str) -> Origin:
        """Describe a table, a view or a query's text."""
        if isinstance(source, Table):
            return self.db.table(TableName(*source))
        return self.db.query(source, "query")

    def _columns(self, source: Table | str, names: tuple[str, ...]) -> tuple[Column, ...]:
        origin = self.origin(source)
        own = {fold(name): name for name in (*origin.declared, *origin.names)}
        if unknown := [name for name in names if name not in own]:
            raise PermanentError(
                f"'{source}' has no column '{unknown[0]}'. {suggest(unknown[0], own.values())}"
            )
        expressions = [(name, f"{origin.alias}.{self.db.quote(own[name])}") for name in names]
        columns = self.db.describe(origin, expressions, self._zone)
        # Stored positions hash the names in this spelling.
        return tuple(replace(column, name=own[column.name].lower()) for column in columns)

    def _ask(self, query: str, *values: str | None) -> Sequence[Row]:
        return self.db.rows(Sql(query, values), planning=True)
