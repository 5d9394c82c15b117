"""What MySQL's catalog says about the tables behind a job: views, functions and foreign keys."""

from collections.abc import Sequence
from functools import cache, cached_property
from itertools import groupby
from typing import NamedTuple
from zoneinfo import ZoneInfo

from rowferry.errors import PermanentError, suggest
from rowferry.sources.sql.binlog.types import Table
from rowferry.sources.sql.columns import Column
from rowferry.sources.sql.database import Database, Origin, Row
from rowferry.sources.sql.fragments import Sql

CASCADE, SET_NULL = "CASCADE", "SET NULL"

_TABLE = """SELECT TABLE_SCHEMA, TABLE_NAME, UPPER(ENGINE) FROM information_schema.TABLES
    WHERE TABLE_SCHEMA = COALESCE(%s, DATABASE()) AND TABLE_NAME = %s"""
_VIEW = "SELECT VIEW_DEFINITION FROM information_schema.VIEWS WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s"
_FUNCTIONS = """SELECT ROUTINE_NAME FROM information_schema.ROUTINES
    WHERE ROUTINE_TYPE = 'FUNCTION' AND ROUTINE_SCHEMA <> 'sys' AND SQL_DATA_ACCESS <> 'NO SQL'"""
_RULES = """SELECT CONSTRAINT_NAME, DELETE_RULE, UPDATE_RULE FROM information_schema.REFERENTIAL_CONSTRAINTS
    WHERE CONSTRAINT_SCHEMA = %s AND TABLE_NAME = %s"""
_REFERENCES = """SELECT CONSTRAINT_NAME, REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME,
        LOWER(COLUMN_NAME), LOWER(REFERENCED_COLUMN_NAME)
    FROM information_schema.KEY_COLUMN_USAGE
    WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s AND REFERENCED_TABLE_NAME IS NOT NULL
    ORDER BY CONSTRAINT_NAME, ORDINAL_POSITION"""


class ForeignKey(NamedTuple):
    table: Table
    columns: tuple[str, ...]
    parent: Table
    referenced: tuple[str, ...]
    # CASCADE or SET_NULL; None where the rule changes no row.
    on_delete: str | None
    on_update: str | None


class Catalog:
    """Columns are named in lower case. Each answer is kept."""

    def __init__(self, db: Database, zone: ZoneInfo) -> None:
        self.db = db
        self._zone = zone
        self._rows = cache(self._ask)
        self.columns = cache(self._columns)

    def table(self, name: str, schema: str | None = None) -> Table:
        """As the server spells it."""
        if schema is None and "." in name:
            schema, name = name.split(".", 1)
        if found := self._rows(_TABLE, schema, name):
            return Table(*found[0][:2])
        known = [] if schema else [row[0] for row in self._rows("SHOW TABLES")]
        cure = suggest(name, known) if known else f"Grant it SELECT on {schema}.{name}."
        raise PermanentError(f"There is no table '{name}' that the login may read. {cure}")

    def shows_other_tables(self, table: Table) -> bool:
        return self._rows(_TABLE, *table)[0][2] in ("MRG_MYISAM", "FEDERATED")

    def origin(self, source: Table | str) -> Origin:
        """Of a table or view, or of a query's text."""
        return self.db.table(str(source)) if isinstance(source, Table) else self.db.query(source, "query")

    def view(self, table: Table) -> str | None:
        """Its query; empty if the login may not see that, and None for a stored table."""
        found = self._rows(_VIEW, *table)
        return str(found[0][0] or "") if found else None

    @cached_property
    def functions(self) -> list[str]:
        """The stored functions that may read tables."""
        return [name for (name,) in self._rows(_FUNCTIONS)]

    def cascades(self, table: Table) -> list[ForeignKey]:
        """The foreign keys by which MySQL changes this table's rows without logging them."""
        rules = {
            name: [rule if rule in (CASCADE, SET_NULL) else None for rule in both]
            for name, *both in self._rows(_RULES, *table)
        }
        if not any(map(any, rules.values())):
            return []
        found = []
        for (name, *parent), parts in groupby(self._rows(_REFERENCES, *table), lambda row: row[:3]):
            columns, referenced = zip(*(part[3:] for part in parts), strict=True)
            if any(rules[name]):
                found.append(ForeignKey(table, columns, Table(*parent), referenced, *rules[name]))
        return found

    def _columns(self, source: Table | str, names: tuple[str, ...]) -> tuple[Column, ...]:
        origin = self.origin(source)
        own = {name.lower(): name for name in (*origin.declared, *origin.names)}
        if unknown := [name for name in names if name not in own]:
            raise PermanentError(
                f"'{source}' has no column '{unknown[0]}'. {suggest(unknown[0], own.values())}"
            )
        expressions = [(name, f"{origin.alias}.{self.db.quote(own[name])}") for name in names]
        return tuple(self.db.describe(origin, expressions, self._zone))

    def _ask(self, query: str, *values: str | None) -> Sequence[Row]:
        return self.db.rows(Sql(query, values), planning=True)
