"""What MySQL's catalog says about the tables behind a job: views, routines and foreign keys."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from zoneinfo import ZoneInfo

from rowferry.errors import PermanentError, suggest
from rowferry.sources.sql.dialects.base import Database, Row
from rowferry.sources.sql.dialects.catalog import CASCADE, SET_NULL, Catalog, ForeignKey, Routine
from rowferry.sources.sql.dialects.mysql.information_schema import rows_by_table
from rowferry.sources.sql.dialects.mysql.mariadb_rules import foreign_key_rules
from rowferry.sources.sql.dialects.table import Table
from rowferry.sources.sql.statements.fragments import sql
from rowferry.util.sql_names import TableName, fold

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


class MySqlCatalog(Catalog):
    compares_text_with_numbers = names_read_columns = True

    def __init__(self, db: Database, zone: ZoneInfo) -> None:
        super().__init__(db, zone)
        self._about: dict[tuple[tuple[str, ...], Table], Sequence[Row]] = {}
        self._cached_foreign_keys = cache(self._foreign_keys)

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

    def mentioned_table(self, name: TableName, home: str | None) -> Table:
        return self.named(TableName(name.schema or home, name.name))

    def mentioned_routine(self, name: TableName, home: str | None) -> Table | None:
        own = self.whole(TableName(name.schema or home, name.name))
        return None if own.schema == "sys" else own

    def unlogged(self, table: Table) -> str | None:
        if self._engine(table) != "FEDERATED":
            return None
        return f"changes that the other server makes in the FEDERATED table {self.spelt(table)}"

    def merged_parts(self, table: Table) -> str:
        """List the tables of a MERGE table, as SQL."""
        if self._engine(table) != "MRG_MYISAM":
            return ""
        created = self.db.rows(sql(f"SHOW CREATE TABLE {self.origin(table).sql}"))[0][1]
        return "".join(re.findall(r" UNION=\(((?:`[^`]*`|[^`)])*)\)", created))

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
                found.append(
                    Routine(
                        body or "", str(made_at), "if it is wrongly declared NO SQL" if says_no_sql else ""
                    )
                )
        return found

    def defaults(self, table: Table) -> Sequence[Row]:
        """Return each column's name and default."""
        return self._rows(_DEFAULTS, *table)

    def foreign_keys(self, table: Table) -> list[ForeignKey]:
        return self._cached_foreign_keys(table)

    def is_missing(self, table: Table) -> bool:
        """Return whether a table is surely not there, as opposed to hidden from the login."""
        from rowferry.sources.sql.dialects.mysql.session import NoSuchTableError

        return not self.find(table) and isinstance(self._select_error(table), NoSuchTableError)

    @property
    def grant_for_routines(self) -> str:
        return "SELECT on mysql.proc" if self._is_mariadb else super().grant_for_routines

    @property
    def _is_mariadb(self) -> bool:
        return "MariaDB" in self._session[2]

    @property
    def _home(self) -> str:
        return self._session[0] or ""

    @cached_property
    def _session(self) -> Row:
        return self._ask("SELECT DATABASE(), @@lower_case_table_names, @@version")[0]

    def _engine(self, table: Table) -> str | None:
        return next((row[2] for row in self._of(_TABLE, table)), None)

    def _foreign_keys(self, table: Table) -> list[ForeignKey]:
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
        if not self._is_mariadb:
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

    def _of(self, question: tuple[str, str, str], table: Table) -> Sequence[Row]:
        if (question, table) not in self._about:
            found = rows_by_table(self.db, *question, [table])
            self._about[question, table] = [row for rows in found.values() for row in rows]
        return self._about[question, table]
