"""Reads pg_catalog. Unlike information_schema, it shows keys to a login that may only select."""

import re
from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

from rowferry.scaffold.init.schema import ForeignKey, Table
from rowferry.sources.sql.dialects.base import Database, Row
from rowferry.sources.sql.statements.fragments import Sql

_RELATIONS = "c.relkind IN ('r', 'p', 'v', 'm', 'f')"
# A table that inherits, and adds no column, is a partition of the older kind.
_TABLES = f"""SELECT c.oid, nspname, relname, pg_table_is_visible(c.oid)::int,
        (SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid AND inhseqno = 1 AND NOT EXISTS (
            SELECT FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attinhcount = 0))
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE {_RELATIONS} AND nspname !~ '^pg_' AND nspname <> 'information_schema' ORDER BY 2, 3"""
_IS_LOGGED = """SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = %s AND relname = %s AND relkind NOT IN ('m', 'f') AND relpersistence = 'p'"""
_ATTRIBUTES = f"""SELECT relname, attname, atttypid, atttypmod, pg_get_expr(adbin, adrelid),
        attnotnull::int, (attidentity <> '')::int,
        EXISTS (SELECT FROM pg_constraint
            WHERE conrelid = c.oid AND contype = 'p' AND attnum = ANY (conkey))::int,
        EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indkey[0] = attnum)::int,
        EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = c.oid AND attnum = ANY (partattrs))::int
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
        LEFT JOIN pg_attrdef ON adrelid = c.oid AND adnum = attnum
    WHERE nspname = %s AND {_RELATIONS} AND NOT relispartition AND attnum > 0 AND NOT attisdropped
        AND has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, attnum, 'SELECT')
    ORDER BY relname, attnum"""
_TYPE = """SELECT CASE typtype WHEN 'e' THEN 'enum' WHEN 'c' THEN 'record' ELSE typname END, typbasetype,
    typtypmod, CASE WHEN typcategory = 'A' THEN typelem END FROM pg_type WHERE oid = %s"""
_NAMES = """ARRAY(SELECT attname::text FROM unnest({numbers}) WITH ORDINALITY k (number, place)
    JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY place)"""
# The server copies a key for each partition on either side. A copy has a `conparentid`.
_FOREIGN_KEYS = f"""SELECT conrelid, {_NAMES.format(numbers="conkey", table="conrelid")},
        confrelid, {_NAMES.format(numbers="confkey", table="confrelid")}
    FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 ORDER BY conname"""
# Those that fire before every update of a row, which is what the bits of 19 mean.
_TRIGGERS = """SELECT tgrelid, proname, prosrc, encode(tgargs, 'escape')
    FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid
    WHERE tgtype & 19 = 19 AND tgenabled IN ('O', 'A') AND tgattr::text = '' AND tgqual IS NULL"""

# What a type modifier holds beside the length.
_HEADER = 4
_GENERATED = re.compile(r"\b(nextval|gen_random_uuid|uuid_generate_v\w+|uuidv\d)\(")
_CONSTANT = re.compile(r"'((?:[^']|'')*)'::[^']+")
_SETS_THE_TIME = re.compile(
    r'\bnew\.(?:"([^"]+)"|(\w+))\s*:?=[^;]*\b(?:now|(?:current_|local|clock_|statement_)timestamp)\b', re.I
)
_BRANCH = re.compile(r"\b(if|case)\b", re.I)


class Attribute(NamedTuple):
    name: str
    # The name of its base type: `varchar(40)`, `enum`, `int4[]`.
    declared: str
    is_primary: bool
    starts_index: bool
    is_partition_key: bool
    is_generated: bool
    is_null_by_default: bool
    # Only a constant in quotes.
    default: str | None


class PgCatalog:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._declared = cache(self._base_type)

    @cached_property
    def tables(self) -> list[Table]:
        """All tables and views, partitions included."""
        return list(self._by_oid.values())

    @cached_property
    def on_search_path(self) -> set[Table]:
        """The tables that their name alone leads to."""
        return {Table(schema, name) for _, schema, name, is_visible, _ in self._relations if is_visible}

    def whole(self, table: Table) -> Table:
        """Return the table that a partition is part of, and any other table itself."""
        return self.whole(self._parents[table]) if table in self._parents else table

    @cached_property
    def foreign_keys(self) -> list[ForeignKey]:
        """The declared keys. One from or to a partition stands for one of the whole table."""
        known = self._by_oid
        keys = [
            ForeignKey(self.whole(known[table]), tuple(columns), self.whole(known[parent]), tuple(referenced))
            for table, columns, parent, referenced in self._rows(_FOREIGN_KEYS)
            # Other sessions' temporary tables have keys too.
            if table in known and parent in known
        ]
        return sorted(keys, key=lambda key: (key.table.name, key.table.schema))

    def is_logged(self, table: Table) -> bool:
        """Return False for a materialized view, or a foreign or unlogged table."""
        return bool(self._rows(_IS_LOGGED, table.schema, table.name))

    def attributes(self, schema: str) -> dict[str, list[Attribute]]:
        """Return the columns that the login may read, by their table's name."""
        tables: dict[str, list[Attribute]] = {}
        for table, name, type, modifier, default, *flags in self._rows(_ATTRIBUTES, schema):
            is_required, is_identity, is_primary, starts_index, is_partition_key = map(bool, flags)
            constant = _CONSTANT.fullmatch(default or "")
            attribute = Attribute(
                name,
                self._declared(type, modifier),
                is_primary=is_primary,
                starts_index=starts_index,
                is_partition_key=is_partition_key,
                is_generated=bool(is_identity or _GENERATED.search(default or "")),
                is_null_by_default=not is_required and default is None,
                default=constant and constant[1].replace("''", "'"),
            )
            tables.setdefault(table, []).append(attribute)
        return tables

    def set_by_triggers(self) -> dict[Table, set[str]]:
        """Return each table's columns that a trigger sets to the time at every update."""
        found: dict[Table, set[str]] = {}
        for table, function, source, arguments in self._rows(_TRIGGERS):
            # With a branch, the time may be that of one event, such as a publication.
            if table in self._by_oid and not _BRANCH.search(source):
                columns = {quoted or plain.lower() for quoted, plain in _SETS_THE_TIME.findall(source)}
                if function == "moddatetime":
                    columns.add(arguments.removesuffix("\\000"))
                found.setdefault(self._by_oid[table], set()).update(columns)
        return found

    @cached_property
    def _relations(self) -> Sequence[Row]:
        return self._rows(_TABLES)

    @cached_property
    def _by_oid(self) -> dict[int, Table]:
        return {oid: Table(schema, name) for oid, schema, name, *_ in self._relations}

    @cached_property
    def _parents(self) -> dict[Table, Table]:
        known = self._by_oid
        return {known[oid]: known[parent] for oid, *_, parent in self._relations if parent in known}

    def _base_type(self, oid: int, modifier: int) -> str:
        name, base, base_modifier, element = self._rows(_TYPE, oid)[0]
        if base:
            return self._declared(base, base_modifier)
        if element:
            return f"{self._declared(element, modifier)}[]"
        return (
            f"{name}({modifier - _HEADER})" if name in ("varchar", "bpchar") and modifier > 0 else str(name)
        )

    def _rows(self, query: str, *values: object) -> Sequence[Row]:
        return self._db.rows(Sql(query, values), planning=True)
