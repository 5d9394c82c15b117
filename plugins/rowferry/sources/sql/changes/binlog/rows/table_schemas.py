"""Reads the wanted tables' schemas from the catalog, since by default the log gives only column types.

The catalog has today's columns, and rows in the log may be older:

1. A row is logged. Its second column is `n`.
2. ALTER TABLE moves `parent_id`, of the same type, to the second place.
3. We read the catalog, and then the row, and take its `n` for a `parent_id`.

So after reading the catalog we search the log for DDL, from the row to the log's very end. Later DDL comes to
the reader before any row that it has shaped. A sync's plan has read its whole range, and would have met any
such DDL as a gap, so its splits search only what was logged after that range.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rowferry.errors import PermanentError
from rowferry.sources.sql.changes.binlog.charsets import TextDecoder
from rowferry.sources.sql.changes.binlog.protocol import events
from rowferry.sources.sql.changes.binlog.rows import column_values
from rowferry.sources.sql.changes.binlog.server import Server
from rowferry.sources.sql.changes.binlog.statements.query_event import QueryEvent, WatchedTables
from rowferry.sources.sql.changes.binlog.types import FileOffset, LogGapError, Wanted, WantedColumns
from rowferry.sources.sql.dialects.base import Row
from rowferry.sources.sql.dialects.decoding import enum_label
from rowferry.sources.sql.dialects.mysql.information_schema import rows_by_table
from rowferry.sources.sql.dialects.mysql.types import MARIADB_TYPES
from rowferry.sources.sql.dialects.table import Table
from rowferry.sources.sql.statements.fragments import sql
from rowferry.util.halving import halving
from rowferry.util.sql_names import fold

_COLUMNS = """COLUMN_NAME, ORDINAL_POSITION, DATA_TYPE, COLUMN_TYPE, CHARACTER_SET_NAME,
    IF(DATA_TYPE = 'char' AND @@sql_mode LIKE '%PAD_CHAR%', CHARACTER_MAXIMUM_LENGTH, 0),
    COLUMN_KEY = 'PRI', HEX(GENERATION_EXPRESSION)"""
_TABLES_AT_ONCE = 100
# Bytes that are no text are given in hexadecimal.
_LABEL = re.compile(r"(x?)'((?:[^']|'')*)'")
_BEYOND_THE_CATALOG = ("utf8mb4", "utf16", "utf16le", "utf32", "gb18030")
_PLAIN_NAME = re.compile(r"\w+", re.ASCII)
_ALL = -1
_ROW_END = b"ROW END".hex().upper()
_HIDDEN_TYPES = (column_values.TIMESTAMP, column_values.LONGLONG)


class DeclaredColumn(NamedTuple):
    """A column as the catalog declares it."""

    name: str
    at: int
    type: int
    is_unsigned: bool
    # None for bytes.
    charset: str | None
    # The length to which SELECT fills a CHAR with spaces; 0 in all usual SQL modes.
    padded_to: int
    # Of an ENUM, by number; None for one that is unknown.
    labels: Sequence[str | bytes | None] = ()
    # One of MARIADB_TYPES, or empty.
    spelt_as: str = ""


class TableSchema(NamedTuple):
    wanted: list[DeclaredColumn]
    # By position. A login with grants on single columns sees only those.
    types: dict[int, int]
    is_complete: bool
    # A bit for each position whose change matters. Negative if that goes for positions of unknown columns.
    read: int
    is_mariadbs: bool = False

    def fits(self, logged: Sequence[column_values.ColumnFormat]) -> bool:
        """Tell whether a table map's column types agree with this schema."""
        types = {at: form.type for at, form in enumerate(logged)}
        if 0 not in self.types and types[0] == column_values.LONGLONG:
            # A primary key that the server generated, and may hide in its catalog.
            del types[0]
        if self.is_mariadbs:
            # Its rows may end with the hidden times of system versioning, and hashes of long unique keys.
            last = max(self.types)
            types = {at: type for at, type in types.items() if at <= last or type not in _HIDDEN_TYPES}
        return self.types == types if self.is_complete else self.types.items() <= types.items()


class TableSchemas:
    """A cache of schemas, valid for one unbroken pass over the log."""

    def __init__(
        self,
        server: Server,
        wanted: Wanted,
        names: WatchedTables,
        texts: TextDecoder,
        checked: FileOffset | None,
    ) -> None:
        """The log is known to hold no DDL of these tables from the start of the pass to `checked`."""
        self._server, self._db = server, server.db
        self._checked = checked
        self._wanted, self._names, self._texts = wanted, names, texts
        # A string is the reason why the table has no usable schema.
        self._known: dict[Table, TableSchema | str] = {}

    def of(self, table: Table, reached: FileOffset) -> TableSchema:
        """Return the schema of a table's rows at the offset. Raise LogGapError if it can't be known."""
        if not self._known:
            # All at once, since they share the search.
            found = rows_by_table(self._db, _COLUMNS, "COLUMNS", "TABLE_SCHEMA", self._wanted)
            columns = {one: rows for name, rows in found.items() for one in self._names.named(*name)}
            whole = set(self._wholly_readable(list(columns)))
            known = {one: self._schema(one, columns.get(one, ()), one in whole) for one in self._wanted}
            self._known = known | self._redefined_after(reached)
        if isinstance(schema := self._known[table], str):
            raise LogGapError(schema)
        return schema

    def _redefined_after(self, start: FileOffset) -> dict[Table, str]:
        """Return the tables that DDL changes between `start` and the log's end, each with a reason."""
        end, found = self._server.status().file_offset, dict[Table, str]()
        if (checked := self._checked) and start.is_before(checked) and not end.is_before(checked):
            start = checked
        if start.is_before(end):
            with self._server.reading(start) as stream:
                # DDL is never inside what `unpack` would open.
                for kind, body in stream.events(end, unpack=False):
                    if kind == events.QUERY and events.query_text(body) != b"BEGIN":
                        statement = QueryEvent(
                            kind, body, self._texts, is_mariadb=self._server.info.is_mariadb
                        )
                        found = (statement.redefined(self._names) or {}) | found
        return found

    def _schema(self, table: Table, rows: Sequence[Row], is_complete: bool) -> TableSchema | str:
        columns, types, is_mariadb = {}, {}, self._server.info.is_mariadb
        for name, position, *described, charset, padded_to, _, _ in rows:
            type_name, full = (text.decode() if isinstance(text, bytes) else text for text in described)
            logged_as = "varbinary" if is_mariadb and type_name == "vector" else type_name
            types[position - 1] = type = column_values.TYPES.get(logged_as, column_values.GEOMETRY)
            charset = None if charset == "binary" else charset
            declared = DeclaredColumn(name, position - 1, type, "unsigned" in full, charset, int(padded_to))
            if type_name in MARIADB_TYPES:
                declared = declared._replace(spelt_as=type_name)
            columns[fold(name)] = declared, full
        if not columns:
            return f"the table {table} is gone, or the login may not read it"
        quoted, wanted = ".".join(map(self._db.quote, table)), []
        for name in self._wanted[table].keys:
            if fold(name) not in columns:
                return f"the table {table} has no column {name} that the login may read"
            declared, full = columns[fold(name)]
            if full.endswith("COMPRESSED*/"):
                return f"the column {table}.{name} is compressed, and so can't serve as a key"
            if declared.type == column_values.ENUM:
                declared = declared._replace(labels=list(self._labels(quoted, declared, full)))
            wanted.append(declared)
        read = _read_bits(self._wanted[table], rows, is_complete)
        if is_mariadb:
            # Under system versioning, a DELETE is logged as an update of the row's end, which may be hidden.
            read |= ~sum(1 << position - 1 for _, position, *_, made_of in rows if made_of != _ROW_END)
        return TableSchema(wanted, types, is_complete, read, is_mariadb)

    def _labels(self, table: str, column: DeclaredColumn, full_type: str) -> Iterator[str | bytes | None]:
        """Yield an ENUM's labels in the order of their numbers."""
        # Number 0 stands for a wrong value.
        for number, (is_hex, quoted) in enumerate([("", ""), *_LABEL.findall(full_type)]):
            label = enum_label(quoted)
            if not column.charset:
                yield bytes.fromhex(label) if is_hex else label.encode()
            elif "?" in label and column.charset in _BEYOND_THE_CATALOG:
                # The catalog has a question mark for an emoji. Only a row can tell which it is.
                name = self._db.quote(column.name)
                found = self._db.rows(sql(f"SELECT {name} FROM {table} WHERE {name} = {number} LIMIT 1"))
                yield found[0][0] if found else None
            else:
                yield label

    def _wholly_readable(self, tables: list[Table]) -> Iterator[Table]:
        """Yield the tables of which the login may read every column."""

        # This also waits for DDL that has reached the catalog but not yet the log, as on a MyISAM table.
        def select_all(some: Sequence[Table]) -> None:
            quoted = (".".join(map(self._db.quote, table)) for table in some)
            selects = (f"SELECT 1 FROM (SELECT * FROM {table} LIMIT 0) t" for table in quoted)
            self._db.rows(sql(" UNION ALL ".join(selects)), planning=True)

        for at in range(0, len(tables), _TABLES_AT_ONCE):
            for some, refusal in halving(tables[at : at + _TABLES_AT_ONCE], select_all, PermanentError):
                yield from () if refusal else some


def _read_bits(wanted: WantedColumns, rows: Sequence[Row], is_complete: bool) -> int:
    """Return a bit for each column that is read or in the primary key, or that one of those is made of."""
    if wanted.read is None:
        return _ALL
    bits = {fold(name): 1 << position - 1 for name, position, *_ in rows}
    expressions = {fold(name): expression for name, *_, expression in rows if expression}
    # The primary key is also the order in which rows are stored.
    read = {*wanted.read, *map(fold, wanted.keys), *(fold(name) for name, *_, is_key, _ in rows if is_key)}
    while computed := read & expressions.keys():
        if not is_complete:
            # It may be computed by way of a column that the login can't see.
            return _ALL
        for expression in map(expressions.pop, computed):
            # The catalog garbles quotes and letters beyond ASCII, so only plain names can be ruled out.
            words = _PLAIN_NAME.findall(bytes.fromhex(expression).lower().decode("latin1"))
            read.update(
                fold(name) for name, *_ in rows if fold(name) in words or not _PLAIN_NAME.fullmatch(name)
            )
    if read <= bits.keys():
        return sum(bits[name] for name in read)
    return ~sum(bit for name, bit in bits.items() if name not in read)
