"""A database's tables, and the declared or guessed foreign keys between them."""

from collections import Counter
from dataclasses import replace
from functools import cache
from zoneinfo import ZoneInfo

from rowferry.errors import PermanentError
from rowferry.scaffold.init import names
from rowferry.scaffold.init.dialects.base import Dialect
from rowferry.scaffold.init.joins_by_name import Guesser, Words
from rowferry.scaffold.init.samples import Samples, as_text
from rowferry.scaffold.init.schema import IDS, INTEGERS, Column, ForeignKey, Guess, Table
from rowferry.sources.sql.dialects.base import Origin
from rowferry.sources.sql.dialects.columns import Family


class Catalog:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.db = dialect.db
        self.samples = Samples(dialect)
        self.spelt = dialect.spelt
        self.origin = cache(self._readable)
        self._keys: dict[str, list[ForeignKey]] = {}
        self._columns: dict[str, dict[str, list[Column]]] = {}
        self._guessers: dict[str, Guesser] = {}

    def hidden(self, table: Table) -> list[str]:
        """Return the columns that the login may not read, where the server lists them."""
        return [name for name in self._stored(table).names if name not in self.origin(table).declared]

    def hides_primary_key(self, table: Table) -> bool:
        return self.origin(table).primary_key != self._stored(table).primary_key

    def keys_from(self, table: Table) -> list[ForeignKey]:
        """Return the table's foreign keys that the login may read, in the order of its columns."""
        order = {name: at for at, name in enumerate(self.origin(table).declared)}
        hidden = set(self.hidden(table))
        keys = [key for key in self._foreign_keys(table.schema) if key.table == table]
        keys = [key for key in keys if hidden.isdisjoint(key.columns)]
        return sorted(keys, key=lambda key: order.get(key.columns[0], 0))

    def keys_to(self, table: Table) -> list[ForeignKey]:
        return [key for key in self._foreign_keys(table.schema) if key.parent == table]

    def columns(self, table: Table) -> list[Column]:
        return self._tables(table.schema).get(table.name, [])

    def has_language(self, table: Table) -> bool:
        return any(names.is_language(column.name, "") for column in self.columns(table))

    def bare(self, table: Table) -> str:
        """Return the table's name without the application's prefix."""
        return names.without_start(table.name, self._guesser(table.schema).prefix(table.name))

    def column_prefix(self, table: Table) -> str:
        return self._guesser(table.schema).column_prefix(table.name)

    def loose_columns(self, near: Table) -> list[tuple[Column, Words]]:
        """Return the indexed integer columns that no key or name ties to a table, each with its subject."""
        guesser, tables = self._guesser(near.schema), self._tables(near.schema)
        counters = {(one.table, one.name) for columns in tables.values() for one in columns if one.is_counter}
        tied = {
            (key.table.name, column)
            for key in self._foreign_keys(near.schema)
            if key.table.schema == near.schema
            for column in key.columns
            if not key.guess or key.parent == near or (key.parent.name, key.parent_columns[0]) in counters
        }
        return [
            (column, guesser.subject(column))
            for table, columns in tables.items()
            if table != near.name and guesser.prefix(table)[:1] == guesser.prefix(near.name)[:1]
            for column in columns
            if column.type in INTEGERS and column.is_indexed and (table, column.name) not in tied
            if not column.is_counter
        ]

    def most_referred_to(self, besides: Table) -> list[Table]:
        counts = Counter(key.parent for key in self._foreign_keys(besides.schema) if key.parent != besides)
        return [table for table, _ in counts.most_common()]

    def usual_values(self, table: Table, name: str) -> list[str]:
        """Return the column's values in a sample, and its default."""
        default = [column.default for column in self.columns(table) if column.name == name and column.default]
        texts = map(as_text, [*self.samples.distinct(self.origin(table), name), *default])
        # MariaDB puts a default in quotes.
        return list(dict.fromkeys(text.strip("'") for text in texts if text))

    def is_confirmed(self, key: ForeignKey) -> bool:
        """Return whether the key is declared, or most sampled values of its column are keys of the parent."""
        if key.guess is not Guess.NAMES:
            return True
        own, parent = self.origin(key.table), self.origin(key.parent)
        share = self.samples.share_found(own, key.columns[0], parent, key.parent_columns[0])
        return share is None or share > 0.8

    def check_join(self, key: ForeignKey) -> None:
        """Fail if a job could not join by the key."""
        for table, columns in ((key.table, key.columns), (key.parent, key.parent_columns)):
            origin = self.origin(table)
            if unreadable := set(columns) - origin.declared.keys():
                raise PermanentError(f"The login may not read {table.name}.{min(unreadable)}.")
            doubtful = [name for name in columns if self.dialect.type_of(origin.declared[name]) not in IDS]
            wanted = [(name, f"{origin.alias}.{self.db.quote(name)}") for name in doubtful]
            for column in self.db.describe(origin, wanted, ZoneInfo("UTC")) if wanted else ():
                if column.family is Family.INEXACT:
                    raise PermanentError(f"{table.name}.{column.name} can't be compared exactly.")
                # It refuses a collation that a join can't follow.
                self.db.match_form(column.sql, column)

    def _stored(self, table: Table) -> Origin:
        return self.db.table(self.spelt(table))

    def _readable(self, table: Table) -> Origin:
        """Describe the table as if it had only the columns that the login may read."""
        if not (declared := self.dialect.declared(table)):
            raise PermanentError(
                f"The login may read no column of '{self.spelt(table)}'. Grant it SELECT on the table, and "
                "USAGE on its schema."
            )
        stored = self._stored(table)
        hidden = set(stored.names) - declared.keys()
        return replace(
            stored,
            names=[name for name in stored.names if name in declared],
            declared=declared,
            primary_key=stored.primary_key if hidden.isdisjoint(stored.primary_key) else (),
            unique_keys=[key for key in stored.unique_keys if hidden.isdisjoint(key)],
            indexes=[index for index in stored.indexes if index[0] not in hidden],
        )

    def _foreign_keys(self, schema: str) -> list[ForeignKey]:
        if schema not in self._keys:
            declared = dict.fromkeys(self.dialect.foreign_keys(schema))
            covered = {(key.table, column) for key in declared for column in key.columns}
            guesses = [
                ForeignKey(
                    Table(schema, one.table), (one.name,), Table(schema, to.table), (to.name,), Guess.NAMES
                )
                for one, to in self._guesser(schema).joins()
                if (Table(schema, one.table), one.name) not in covered and one.table != to.table
            ]
            self._keys[schema] = [*declared, *guesses]
        return self._keys[schema]

    def _guesser(self, schema: str) -> Guesser:
        if schema not in self._guessers:
            self._guessers[schema] = Guesser(self._tables(schema))
        return self._guessers[schema]

    def _tables(self, schema: str) -> dict[str, list[Column]]:
        if schema not in self._columns:
            tables = self._columns[schema] = {}
            for column in self.dialect.columns(schema):
                tables.setdefault(column.table, []).append(column)
        return self._columns[schema]
