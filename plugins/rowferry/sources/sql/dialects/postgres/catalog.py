"""What PostgreSQL's catalog says about the tables behind a job. Cascades need no watch: they are logged."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from rowferry.errors import PermanentError
from rowferry.sources.sql.dialects.base import Origin
from rowferry.sources.sql.dialects.catalog import Catalog, Routine
from rowferry.sources.sql.dialects.table import Table
from rowferry.util.sql_names import TableName

# Objects that came with the server have lower ids.
FIRST_USER_OID = 16384

_ON_THE_PATH = "array_position(current_schemas(true), n.nspname)"
_IN_SCHEMA = f"(n.nspname = %s OR (%s IS NULL AND {_ON_THE_PATH} IS NOT NULL))"
_RELATION = f"""SELECT n.nspname, c.relname, c.oid, c.relkind, c.relpersistence, row_security_active(c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relname = %s AND {_IN_SCHEMA} AND c.relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
    ORDER BY {_ON_THE_PATH} LIMIT 1"""
# Functions in C are taken to read no table, like the server's own.
_ROUTINES = f"""SELECT n.nspname, l.lanname, p.provolatile, p.prosrc,
        COALESCE(array_to_string(p.proconfig, ' '), ''),
        CASE WHEN p.prosrc = '' THEN pg_get_functiondef(p.oid) END
    FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace JOIN pg_language l ON l.oid = p.prolang
    WHERE p.proname = %s AND {_IN_SCHEMA} AND p.oid >= {FIRST_USER_OID} AND l.lanname NOT IN ('c', 'internal')
    ORDER BY {_ON_THE_PATH}, p.prosrc"""
_UNPUBLISHABLE = {"m": "the materialized view", "f": "the foreign table", "S": "the sequence"}
_IMMUTABLE = "i"


class _Relation(NamedTuple):
    schema: str
    name: str
    oid: int
    kind: str
    persistence: str
    has_row_security: str


class PostgresCatalog(Catalog):
    compares_text_with_numbers = False
    # `to_jsonb(t)` reads a whole row by its table's name.
    names_read_columns = False

    def preload(self, names: Iterable[TableName]) -> None:
        """Each lookup is cheap here."""

    def find(self, name: TableName | Table) -> Table | None:
        found = self._relation(name)
        return Table(found.schema, found.name) if found else None

    def table(self, name: TableName) -> Table:
        if found := self.find(name):
            return found
        raise PermanentError(f"There is no table '{name}'. Spell it as PostgreSQL stores it.")

    def whole(self, name: TableName | Table) -> Table:
        return Table(name.schema or self._home, name.name)

    def mentioned_table(self, name: TableName, home: str | None) -> Table | None:
        # The search path decides, wherever the SQL is stored.
        return self.find(name)

    def mentioned_routine(self, name: TableName, home: str | None) -> Table | None:
        found = self._rows(_ROUTINES, name.name, name.schema, name.schema)
        return Table(found[0][0], name.name) if found else None

    def origin(self, source: Table | str) -> Origin:
        # A description takes a connection of its own, and the job has most likely asked by the short name.
        if isinstance(source, Table) and self.find(short := TableName(None, source.name)) == source:
            return self.db.table(short)
        return super().origin(source)

    def view(self, table: Table) -> str | None:
        if not ((found := self._relation(table)) and found.kind == "v"):
            return None
        return str(self._rows("SELECT pg_get_viewdef(%s::oid)", str(found.oid))[0][0]).rstrip(";")

    def routines(self, name: Table) -> list[Routine]:
        found = []
        for _, language, volatility, source, settings, whole in self._rows(
            _ROUTINES, name.name, name.schema, name.schema
        ):
            is_dynamic = language != "sql" and re.search(r"\bexecute\b", source, re.IGNORECASE)
            is_readable = language in ("sql", "plpgsql") and not is_dynamic and "search_path=" not in settings
            # One that is declared IMMUTABLE promises to read no table.
            body = (source or whole) if is_readable else "NULL" if volatility == _IMMUTABLE else ""
            found.append(Routine(body, source, "since its SQL can't be traced"))
        return found

    def unlogged(self, table: Table) -> str | None:
        if not (found := self._relation(table)):
            return None
        name = self.spelt(table)
        if found.kind in _UNPUBLISHABLE:
            return f"changes in {_UNPUBLISHABLE[found.kind]} {name}"
        if found.persistence != "p" or found.oid < FIRST_USER_OID:
            return f"changes in {name}, which is unlogged or a system table"
        if found.has_row_security == "t":
            return f"changes in the row security policies of {name}, or in what they read"
        return None

    @cached_property
    def _home(self) -> str:
        return self._ask("SELECT current_schema()")[0][0] or ""

    def _relation(self, name: TableName | Table) -> _Relation | None:
        found = self._rows(_RELATION, name.name, name.schema, name.schema)
        return _Relation(*found[0]) if found else None
