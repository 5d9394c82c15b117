"""What MySQL says of its tables, and of the foreign keys between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from rowferry.cli.init import names
from rowferry.sources.sql.database import Database, Origin
from rowferry.sources.sql.fragments import Sql, sql

# Rows that are counted to learn how many belong to one parent.
SAMPLE_ROWS = 100_000
GUESS_SAMPLE_ROWS = 1000

_FOREIGN_KEYS = """SELECT TABLE_NAME, CONSTRAINT_NAME, REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME,
    COLUMN_NAME, REFERENCED_COLUMN_NAME FROM information_schema.KEY_COLUMN_USAGE
    WHERE TABLE_SCHEMA = %s AND REFERENCED_TABLE_NAME IS NOT NULL ORDER BY 1, 2, ORDINAL_POSITION"""
_COLUMNS = """SELECT TABLE_NAME, COLUMN_NAME, COLUMN_KEY = 'PRI', DATA_TYPE LIKE '%%int',
    EXTRA LIKE '%%on update%%', IS_NULLABLE = 'YES' AND COALESCE(COLUMN_DEFAULT, 'NULL') = 'NULL'
    FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = %s"""
_STORED_NAME = """SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES
    WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s"""


@dataclass(frozen=True)
class Table:
    schema: str
    name: str


@dataclass(frozen=True)
class ForeignKey:
    table: Table
    columns: tuple[str, ...]
    parent: Table
    parent_columns: tuple[str, ...]
    is_guessed: bool = False


@dataclass(frozen=True)
class _Column:
    table: str
    name: str
    is_primary: bool
    is_integer: bool
    is_set_on_update: bool
    is_null_by_default: bool


class Catalog:
    def __init__(self, db: Database) -> None:
        self.db = db
        self._home = db.rows(sql("SELECT DATABASE()"))[0][0]
        self._keys: dict[str, list[ForeignKey]] = {}
        self._columns: dict[str, list[_Column]] = {}

    def find(self, given: str) -> Table:
        self.db.table(given)
        schema, name = given.split(".", 1) if "." in given else (self._home, given)
        # Some servers take a name in any case, and list it in one.
        stored = self.db.rows(Sql(_STORED_NAME, (schema, name)))
        return Table(schema, name) if (schema, name) in stored or not stored else Table(*stored[0])

    def spelt(self, table: Table) -> str:
        """As a job file names it."""
        is_plain = table.schema == self._home and "." not in table.name
        return table.name if is_plain else f"{table.schema}.{table.name}"

    def origin(self, table: Table) -> Origin:
        return self.db.table(self.spelt(table))

    def keys_from(self, table: Table) -> list[ForeignKey]:
        """In the order of the table's columns."""
        order = {name: at for at, name in enumerate(self.origin(table).declared)}
        keys = [key for key in self._foreign_keys(table.schema) if key.table == table]
        return sorted(keys, key=lambda key: order.get(key.columns[0], 0))

    def keys_to(self, table: Table) -> list[ForeignKey]:
        return [key for key in self._foreign_keys(table.schema) if key.parent == table]

    def set_on_update(self, table: Table) -> list[str]:
        columns = self._all_columns(table.schema)
        return [column.name for column in columns if column.table == table.name and column.is_set_on_update]

    def is_null_by_default(self, table: Table, name: str) -> bool:
        return any(
            column.is_null_by_default
            for column in self._all_columns(table.schema)
            if (column.table, column.name) == (table.name, name)
        )

    def is_borne_out(self, guess: ForeignKey) -> bool:
        """Whether most of a sample of the column's values are keys of the parent."""
        column, parent_column = self.db.quote(guess.columns[0]), self.db.quote(guess.parent_columns[0])
        first = f"SELECT {column} AS k FROM {self.origin(guess.table).sql} LIMIT {GUESS_SAMPLE_ROWS}"
        is_found = f"EXISTS (SELECT 1 FROM {self.origin(guess.parent).sql} p WHERE p.{parent_column} = s.k)"
        # Without foreign keys, 0 or '' often stands for none.
        query = f"SELECT AVG({is_found}) FROM ({first}) s WHERE CONCAT(k) NOT IN ('', '0')"
        share = self.db.rows(sql(query), planning=True)[0][0]
        return share is None or bool(share > 0.8)

    def most_rows_per_parent(self, key: ForeignKey) -> int:
        columns = [self.db.quote(column) for column in key.columns]
        listed, known = ", ".join(columns), " AND ".join(f"{column} IS NOT NULL" for column in columns)
        sample = f"SELECT {listed} FROM {self.origin(key.table).sql} WHERE {known} ORDER BY {listed}"
        counts = f"SELECT COUNT(*) AS n FROM ({sample} LIMIT {SAMPLE_ROWS}) s GROUP BY {listed}"
        return int(self.db.rows(sql(f"SELECT MAX(n) FROM ({counts}) c"), planning=True)[0][0] or 0)

    def server_zone(self) -> str:
        query = "SELECT IF(@@global.time_zone = 'SYSTEM', @@system_time_zone, @@global.time_zone)"
        return str(self.db.rows(sql(query))[0][0])

    def _foreign_keys(self, schema: str) -> list[ForeignKey]:
        if schema not in self._keys:
            declared = dict.fromkeys(self._declared(schema))
            covered = {(key.table.name, column) for key in declared for column in key.columns}
            guesses = _guessed(schema, self._all_columns(schema))
            self._keys[schema] = [
                *declared,
                *(key for key in guesses if (key.table.name, key.columns[0]) not in covered),
            ]
        return self._keys[schema]

    def _declared(self, schema: str) -> Iterator[ForeignKey]:
        rows = self.db.rows(Sql(_FOREIGN_KEYS, (schema,)))
        for (table, _, *parent), parts in groupby(rows, lambda row: row[:4]):
            columns, parent_columns = zip(*(part[4:] for part in parts), strict=True)
            yield ForeignKey(Table(schema, table), columns, Table(*parent), parent_columns)

    def _all_columns(self, schema: str) -> list[_Column]:
        if schema not in self._columns:
            self._columns[schema] = [_Column(*row) for row in sorted(self.db.rows(Sql(_COLUMNS, (schema,))))]
        return self._columns[schema]


def _guessed(schema: str, columns: Sequence[_Column]) -> Iterator[ForeignKey]:
    """Many databases declare no foreign keys. `brand_id` leads to the table `brand` or `brands`."""
    primary: dict[str, list[_Column]] = {}
    for column in columns:
        if column.is_primary:
            primary.setdefault(column.table, []).append(column)
    by_words = {names.words(table): key[0] for table, key in primary.items() if len(key) == 1}
    for column in columns:
        stem = names.without_id(column.name)
        parent = stem and (by_words.get(names.words(stem)) or by_words.get(names.words(names.plural(stem))))
        if parent and parent.table != column.table and parent.is_integer == column.is_integer:
            table, parent_table = Table(schema, column.table), Table(schema, parent.table)
            yield ForeignKey(table, (column.name,), parent_table, (parent.name,), is_guessed=True)
