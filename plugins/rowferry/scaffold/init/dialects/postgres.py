"""The catalog and SQL of PostgreSQL."""

import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property

from rowferry.errors import PermanentError, suggest
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.model.connections import Connections
from rowferry.scaffold.init.dialects import postgres_wal
from rowferry.scaffold.init.dialects.base import SAMPLED_LENGTH, Dialect, Log
from rowferry.scaffold.init.dialects.postgres_catalog import PgCatalog
from rowferry.scaffold.init.schema import TIMES, Column, ForeignKey, Table, Type, string_type
from rowferry.sources.sql.dialects.base import Origin
from rowferry.sources.sql.dialects.postgres.session import Postgres
from rowferry.sources.sql.statements.fragments import Sql, sql
from rowferry.util.sql_names import TableName

# The session's own setting is the job's zone.
_ZONE = "SELECT reset_val FROM pg_settings WHERE name = 'TimeZone'"
_QUOTED = re.compile(r'"((?:[^"]|"")+)"')

_TYPES = {
    name: type
    for type, listed in {
        Type.BOOLEAN: "bool",
        Type.SMALL_INTEGER: "int2",
        Type.INTEGER: "int4 int8",
        Type.UUID: "uuid",
        Type.DATE: "date",
        Type.WALL_TIME: "timestamp",
        Type.INSTANT: "timestamptz",
        Type.ENUM: "enum",
        Type.STRING: "name",
        Type.ANY_TEXT: "text varchar bpchar citext",
        Type.DOCUMENT: "json jsonb xml",
        Type.BLOB: "bytea",
        Type.BINARY: "vector halfvec sparsevec raster",
        Type.POINT: "point",
        Type.SHAPE: "geometry geography line lseg box path polygon circle",
        Type.SEARCH_VECTOR: "tsvector",
    }.items()
    for name in listed.split()
}
_ARRAYS = {
    **dict.fromkeys((Type.STRING, Type.LONG_STRING, Type.ANY_TEXT, Type.ENUM), Type.TEXT_ARRAY),
    **dict.fromkeys((Type.BLOB, Type.BINARY), Type.BINARY),
    **dict.fromkeys((Type.POINT, Type.SHAPE), Type.SHAPE),
    Type.DOCUMENT: Type.DOCUMENT,
}


class PostgresDialect(Dialect):
    name = "PostgreSQL"
    source_type = "sql"
    wall_time = "`timestamp`"

    def __init__(self, connections: Connections, conn_id: str) -> None:
        self.db = Postgres(connections, conn_id)
        self._connections = connections
        self._conn_id = conn_id
        self._catalog = PgCatalog(self.db)
        self._attributes = cache(self._catalog.attributes)

    def find(self, given: str) -> Table:
        table = self._named(given)
        if (whole := self._catalog.whole(table)) != table:
            raise PermanentError(
                f"'{given}' is a partition of '{self.spelt(whole)}'. Name that as --table, and set `where` "
                "in the job if you want only some of its rows."
            )
        return table

    def spelt(self, table: Table) -> str:
        return str(TableName(None if table in self._catalog.on_search_path else table.schema, table.name))

    def columns(self, schema: str) -> Iterator[Column]:
        for name, attributes in self._attributes(schema).items():
            for one in attributes if self._is_whole(Table(schema, name)) else ():
                type = self.type_of(one.declared)
                yield Column(
                    name,
                    one.name,
                    type,
                    is_primary=one.is_primary,
                    is_indexed=one.is_primary or one.starts_index,
                    is_counter=one.is_generated,
                    is_set_on_update=type in TIMES and one.name in self._touched.get(Table(schema, name), ()),
                    is_null_by_default=one.is_null_by_default,
                    default=one.default,
                    is_partition_key=one.is_partition_key,
                )

    def declared(self, table: Table) -> Mapping[str, str]:
        return {one.name: one.declared for one in self._attributes(table.schema).get(table.name, ())}

    def type_of(self, declared: str) -> Type:
        if declared.endswith("[]"):
            return _ARRAYS.get(self.type_of(declared.rstrip("[]")), Type.OTHER)
        if length := re.fullmatch(r"(?:varchar|bpchar)\((\d+)\)", declared):
            return string_type(int(length[1]))
        return _TYPES.get(declared, Type.OTHER)

    def foreign_keys(self, schema: str) -> Iterator[ForeignKey]:
        return (key for key in self._catalog.foreign_keys if schema in (key.table.schema, key.parent.schema))

    def server_zone(self) -> str:
        return str(self.db.rows(sql(_ZONE))[0][0])

    def hides_rows(self, table: Table) -> bool:
        name = f"{self.db.quote(table.schema)}.{self.db.quote(table.name)}"
        return bool(self.db.rows(Sql("SELECT 1 WHERE row_security_active(CAST(%s AS text))", (name,))))

    def log(self, root: Table, job: Job, include: Include) -> Log | None:
        # Syncs would find no change, where runs without a log compare every row.
        if not self._catalog.is_logged(root):
            return None
        return Log("wal", "WAL", postgres_wal.obstacles(job, self._connections, include), is_per_job=True)

    def literal(self, text: str) -> str:
        quoted = "'" + text.replace("'", "''") + "'"
        # Only in E'...' does a backslash mean the same under every setting.
        return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted

    def as_text(self, origin: Origin, column: str) -> str:
        is_text = self.type_of(origin.declared[column]) in (Type.STRING, Type.LONG_STRING, Type.ANY_TEXT)
        return self.db.quote(column) if is_text else f"CAST({self.db.quote(column)} AS text)"

    def caseless(self, text_expression: str) -> str:
        return f"lower({text_expression})"

    def unpadded(self, origin: Origin, column: str) -> str | None:
        return "rtrim({})" if re.fullmatch(r"bpchar\(\d+\)", origin.declared[column]) else None

    def decoded(self, column: str) -> str:
        return f"convert_from({self.db.quote(column)}, 'UTF8')"

    def start_of(self, origin: Origin, column: str) -> str:
        is_bytes = origin.declared[column] == "bytea"
        value = self.db.quote(column) if is_bytes else f"CAST({self.db.quote(column)} AS text)"
        return f"substr({value}, 1, {SAMPLED_LENGTH})"

    def scrambled(self, expression: str) -> str:
        return f"hashtext(CAST({expression} AS text))"

    @cached_property
    def _touched(self) -> Mapping[Table, set[str]]:
        return self._catalog.set_by_triggers()

    def _is_whole(self, table: Table) -> bool:
        return self._catalog.whole(table) == table

    def _named(self, given: str) -> Table:
        """Find a table by its name as a job file or as SQL writes it, in any case if that leaves one."""
        wanted = TableName.parse(_QUOTED.sub(_in_backticks, given))
        tables, reachable = self._catalog.tables, self._catalog.on_search_path
        names = [(TableName(one.schema, one.name), one) for one in tables]
        names += [(TableName(None, one.name), one) for one in reachable]
        for fold in (str, str.lower):
            found = [table for name, table in names if fold(str(name)) == fold(str(wanted))]
            if len(found) == 1:
                return found[0]
        whole = list(filter(self._is_whole, tables))
        alike = [self.spelt(one) for one in whole if one.name.lower() in (wanted.name.lower(), given.lower())]
        cure = f"Did you mean '{alike[0]}'?" if len(alike) == 1 else None
        raise PermanentError(
            f"The database of connection '{self._conn_id}' has no table '{given}'. "
            + (cure or suggest(given, alike or list(map(self.spelt, whole))))
        )


def _in_backticks(quoted: re.Match[str]) -> str:
    return "`" + quoted[1].replace('""', '"').replace("`", "``") + "`"
