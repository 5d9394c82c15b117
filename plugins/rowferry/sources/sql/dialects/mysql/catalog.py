"""What MySQL's catalog says about the tables behind a job: views, routines and foreign keys."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rowferry.errors import PermanentError, suggest
from rowferry.sources.sql.dialects.base import Database, Origin, Row
from rowferry.sources.sql.dialects.columns import Column
from rowferry.sources.sql.dialects.mysql.information_schema import rows_by_table
from rowferry.sources.sql.dialects.mysql.mariadb_rules import foreign_key_rules
from rowferry.sources.sql.dialects.mysql.table import Table
from rowferry.sources.sql.statements.fragments import Sql, sql
from rowferry.util.sql_names import TableName, fold

CASCADE, SET_NULL = "CASCADE", "SET NULL"

# Each is a select list, a view of information_schema, and its column for the database.
_TABLE = "TABLE_SCHEMA, TABLE_NAME, UPPER(ENGINE), TABLE_TYPE", "TABLES", "TABLE_SCHEMA"
_RULES = (
    "CONSTRAINT_NAME, UNIQUE_CONSTRAINT_SCHEMA, REFERENCED_TABLE_NAME, DELETE_RULE, UPDATE_RULE",
    "REFERENTIAL_CONSTRAINTS",
    "CONSTRAINT_SCHEMA",
)
_VIEW = "SELECT VIEW_DEFINITION FROM information_schema.VIEWS WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s"
_DEFAULTS = """SELECT COLUMN_NAME, COLUMN_DEFAULT FROM information_schema.COLUMNS
    WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s ORDER BY ORDINAL_POSITION"""
_ROUTINES = """SELECT ROUTINE_NAME, ROUTINE_TYPE, CREATED, SQL_DATA_ACCESS = 'NO SQL'
    FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = %s"""
_REFERENCES = """SELECT CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_COLUMN_NAME
    FROM information_schema.KEY_COLUMN_USAGE
    WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s AND REFERENCED_TABLE_NAME IS NOT NULL
    ORDER BY CONSTRAINT_NAME, ORDINAL_POSITION"""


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

    # Empty if the login may not see it.
    body: str
    made_at: str
    says_no_sql: bool


class Catalog:
    """Looks up tables, views, routines and foreign keys, and caches the answers. Column names are folded."""

    def __init__(self, db: Database, zone: ZoneInfo) -> None:
        self.db = db
        self._zone = zone
        self._rows = cache(self._ask)
        self._about: dict[tuple[tuple[str, ...], Table], Sequence[Row]] = {}
        self.columns = cache(self._columns)
        self.foreign_keys = cache(self._foreign_keys)

    def preload(self, names: Iterable[TableName]) -> None:
        """Ask about many tables at once."""
        tables = [Table(name.schema or self._home, name.name) for name in names]
        for question in (_TABLE, _RULES):
            found = rows_by_table(self.db, *question, tables)
            # The server may spell the others otherwise.
            known = (table for table in tables if table in found or (_TABLE, table) in self._about)
            self._about |= {(question, table): found.get(table, ()) for table in known}

    def find(self, name: TableName | Table) -> Table | None:
        """Look a table up, and spell it as the server does. None if the login can't see it."""
        found = self._of(_TABLE, Table(name.schema or self._home, name.name))
        return Table(*found[0][:2]) if found else None

    def named(self, name: TableName | Table) -> Table:
        """Spell a name as the binlog would, whether or not the login can see such a table."""
        return self.find(name) or self.whole(name)

    def whole(self, name: TableName | Table) -> Table:
        """Qualify a name with its database, without looking it up."""
        return Table(self.cased(name.schema or self._home), self.cased(name.name))

    def table(self, name: TableName) -> Table:
        """Look a table up, and fail if the login can't see it."""
        if found := self.find(name):
            return found
        known = [] if name.schema else [row[0] for row in self._rows("SHOW TABLES")]
        cure = suggest(name.name, known) if known else f"Grant it SELECT on {self.named(name)}."
        raise PermanentError(f"There is no table '{name.name}' that the login may read. {cure}")

    def cased(self, name: str) -> str:
        """Fold the name of a database, a table or an alias, if the server does."""
        return fold(name) if int(self._session[1]) else name

    def spelt(self, table: Table) -> str:
        """Write a table as the job file would."""
        return str(TableName(None if table.schema == self._home else table.schema, table.name))

    def is_remote(self, table: Table) -> bool:
        return self._engine(table) == "FEDERATED"

    def merged_parts(self, table: Table) -> str:
        """List the tables of a MERGE table, as SQL."""
        if self._engine(table) != "MRG_MYISAM":
            return ""
        created = self.db.rows(sql(f"SHOW CREATE TABLE {self.origin(table).sql}"))[0][1]
        return "".join(re.findall(r" UNION=\(((?:`[^`]*`|[^`)])*)\)", created))

    def origin(self, source: Table | str) -> Origin:
        """Describe a table, a view or a query's text."""
        if isinstance(source, Table):
            return self.db.table(TableName(*source))
        return self.db.query(source, "query")

    def view(self, table: Table) -> str | None:
        """Return a view's query: empty if the login may not see it, and None for a stored table."""
        if not any(row[3] == "VIEW" for row in self._of(_TABLE, table)):
            return None
        return "".join(str(text or "") for (text,) in self._rows(_VIEW, *table))

    def routines(self, name: Table) -> list[Routine]:
        """Find the function and the procedure of this name."""
        found = []
        for own, kind, made_at, says_no_sql in self._rows(_ROUTINES, name.schema):
            if fold(own) == fold(name.name):
                # ROUTINE_DEFINITION has lost the escapes in its strings.
                show = sql(f"SHOW CREATE {kind} {self.db.quote(name.schema)}.{self.db.quote(own)}")
                _, mode, body, *_ = self._rows(show.text)[0]
                if body and "NO_BACKSLASH_ESCAPES" in mode:
                    body = body.replace("\\", "\\\\")
                found.append(Routine(body or "", str(made_at), bool(says_no_sql)))
        return found

    def defaults(self, table: Table) -> Sequence[Row]:
        """Return each column's name and default."""
        return self._rows(_DEFAULTS, *table)

    def cascades(self, table: Table) -> list[ForeignKey]:
        """List those of `foreign_keys` whose columns the login can all see."""
        return [key for key in self.foreign_keys(table) if key.columns]

    def is_missing(self, table: Table) -> bool:
        """Return whether a table is surely not there, as opposed to hidden from the login."""
        from rowferry.sources.sql.dialects.mysql.session import NoSuchTableError

        return not self.find(table) and isinstance(self._select_error(table), NoSuchTableError)

    @property
    def _home(self) -> str:
        return self._session[0] or ""

    @cached_property
    def _session(self) -> Row:
        return self._ask("SELECT DATABASE(), @@lower_case_table_names, @@version")[0]

    def _engine(self, table: Table) -> str | None:
        return next((row[2] for row in self._of(_TABLE, table)), None)

    def _foreign_keys(self, table: Table) -> list[ForeignKey]:
        """List the foreign keys by which MySQL changes this table's rows without logging them."""
        found = {}
        for name, schema, parent, *both in self._rules(table):
            if any(rules := [rule if rule in (CASCADE, SET_NULL) else None for rule in both]):
                # This view leaves out the columns that the login may not read.
                parts = [map(fold, row[1:]) for row in self._rows(_REFERENCES, *table) if row[0] == name]
                columns, referenced = zip(*parts, strict=True) if parts else ((), ())
                key = ForeignKey(table, columns, self.named(Table(schema, parent)), referenced, *rules)
                found[name] = key if self._is_whole(key) else key._replace(columns=(), referenced=())
        # Stored positions hash the watches in this order.
        order = [row[0] for row in self._rows(_REFERENCES, *table)] if found else []
        return [found[name] for name in dict.fromkeys([*order, *found]) if name in found]

    def _rules(self, table: Table) -> Iterable[Row]:
        if "MariaDB" not in self._session[2]:
            return self._of(_RULES, table)
        return foreign_key_rules(self.db, table) if self._engine(table) == "INNODB" else ()

    def _is_whole(self, key: ForeignKey) -> bool:
        """Return whether the login can see all columns of a foreign key."""
        if not (key.columns and self.find(key.parent)):
            return False
        try:
            self.columns(key.table, key.columns)
            self.columns(key.parent, key.referenced)
        except PermanentError:
            return False
        indexes = [tuple(map(fold, index)) for index in self.origin(key.parent).indexes]
        return key.referenced in indexes or not self._select_error(key.table)

    def _select_error(self, table: Table) -> PermanentError | None:
        """Try to select all of a table's columns, and return the error, if any."""
        try:
            self.db.rows(sql(f"SELECT * FROM {'.'.join(map(self.db.quote, table))} LIMIT 0"), planning=True)
        except PermanentError as error:
            return error
        return None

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

    def _of(self, question: tuple[str, str, str], table: Table) -> Sequence[Row]:
        if (question, table) not in self._about:
            found = rows_by_table(self.db, *question, [table])
            self._about[question, table] = [row for rows in found.values() for row in rows]
        return self._about[question, table]

    def _ask(self, query: str, *values: str | None) -> Sequence[Row]:
        return self.db.rows(Sql(query, values), planning=True)
