"""One shard of a SQL source, or the only table of a plain one."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from rowferry.errors import PermanentError
from rowferry.job.sources import SqlSourceSpec
from rowferry.model.keys import Key
from rowferry.model.scopes import AllKeys, Changes, KeyRange, TimeWindow
from rowferry.sources.base import Page, Split, pages_of_batches
from rowferry.sources.sql.dialects.columns import Family
from rowferry.sources.sql.reading.pages import LOOKUP_PAGE_SIZE, Pager
from rowferry.sources.sql.relations import definition
from rowferry.sources.sql.relations.root import Root
from rowferry.sources.sql.relations.tree import RootTree
from rowferry.sources.sql.shards.connection import ShardConnection


class Shard(RootTree):
    """Reads one tree of tables. It is described when first read, and must then be like the first shard."""

    def __init__(
        self,
        connection: ShardConnection,
        name: str,
        spec: SqlSourceSpec,
        first: "Shard | None",
        *,
        is_in_key: bool,
    ) -> None:
        super().__init__(connection.context, spec, (name,) if is_in_key else ())
        self.connection = connection
        self.name = name
        self.was_read = False
        # The shard that this one must be like.
        self.first = first

    def __str__(self) -> str:
        return f"'{self.spec.table or self.spec.sql}' (connection '{self.connection.conn_id}')"

    @cached_property
    def key_reader(self) -> tuple[Root, str]:
        """A root of this connection, and the FROM clause with which its SQL reads this shard's keys.

        So a task can ask every shard for keys without describing them all.
        """
        root = self.connection.trees[0].root
        if not self.spec.table or self is self.connection.trees[0]:
            return root, root.origin.sql
        if root.own_sql.is_converted and not root.origin.is_table:
            # The view's own query may stand in its place.
            return self.root, self.root.origin.sql
        return root, f"{self.connection.db.quoted_table(str(self.spec.table))} {root.origin.alias}"

    def read_range(
        self, scope: AllKeys | KeyRange, split: Split, cursor: Any, size: int, *, in_columns: bool
    ) -> Iterator[Page]:
        """Read a split of a key range, from the key after `cursor`."""
        lower, upper = cursor or split.bounds[0], split.bounds[1]
        return self.type_checked(self._pager(size, in_columns).in_range(self.keys(scope), lower, upper))

    def read_keys(self, keys: list[Key], cursor: Any, size: int, *, in_columns: bool) -> Iterator[Page]:
        """Read a list of keys, from the one after `cursor`. Only for a job without other shards."""
        rest = keys[keys.index(tuple(cursor)) + 1 :] if cursor else keys
        return self.type_checked(self._pager(size, in_columns).of_keys(rest))

    def read_changes(
        self, scope: Changes | TimeWindow, split: Split, cursor: Any, size: int, *, in_columns: bool
    ) -> Iterator[Page]:
        """Read the rows that a split of a change feed names. Only for a job without other shards."""
        pager = self._pager(size, in_columns)
        return self.type_checked(self._changed_pages(scope, split.bounds, cursor, pager))

    def every_page(self, size: int) -> Iterator[Page]:
        return self.read_range(AllKeys(), Split("", 0, [None, None]), None, size, in_columns=False)

    def first_pages(self, first_size: int, size: int) -> Iterator[Page]:
        return self.type_checked(self.connection.pager(self, size).from_the_start(first_size))

    def fetch(self, keys: Sequence[Key]) -> Iterator[Page]:
        own = [key[len(self.prefix) :] for key in keys] if self.prefix else keys
        return self.type_checked(self._lookup_pager.of_keys(own))

    def existing(self, keys: Sequence[Key]) -> set[Key]:
        """Return the keys of the rows that these keys find. Only for a job without other shards."""
        return self.root.keys().among(keys)

    def type_checked(self, pages: Iterator[Page]) -> Iterator[Page]:
        """Check the pages' types as `RootTree` does, and put the shard's prefix before their keys."""
        self.was_read = True
        for page in super().type_checked(pages):
            if self.prefix:
                page.keys = [self.prefix + key for key in page.keys or ()]
                page.gone = [self.prefix + key for key in page.gone]
            yield page

    def _pager(self, size: int, in_columns: bool) -> Pager:
        pager = self.connection.pager(self, size)
        pager.gives_columns = in_columns
        return pager

    def _changed_pages(
        self, scope: Changes | TimeWindow, bounds: Any, cursor: Any, pager: Pager
    ) -> Iterator[Page]:
        if isinstance(bounds, list):
            for keys in self.connection.timestamp_feed(self, scope).batches(bounds, cursor):
                yield from pager.of_keys(keys)
        else:
            batches = self.connection.log_batches(bounds, cursor)
            yield from pages_of_batches(batches, cursor or bounds["after"], pager.of_keys)

    @cached_property
    def _lookup_pager(self) -> Pager:
        return self.connection.pager(self, LOOKUP_PAGE_SIZE)

    @cached_property
    def _traits(self) -> dict[str, str]:
        return _traits_of(self.root)

    def _describe(self) -> Root:
        first = self.first
        if first is None or first is self:
            return super()._describe()
        expected = first._traits
        try:
            root = super()._describe()
        except PermanentError as error:
            raise PermanentError(f"The shard {self} can't be read as {first} is. {error}") from None
        found = _traits_of(root)
        # A column that only one of them has also changes the order.
        for trait in sorted({**expected, **found}, key=lambda trait: not trait.startswith("the column")):
            if (theirs := expected.get(trait, "missing")) != (own := found.get(trait, "missing")):
                raise PermanentError(
                    f"The shards {first} and {self} differ: {trait} is {theirs} in the first, and {own} in "
                    "the second. Make the tables alike, or list in `columns` only what they share."
                )
        return root


def refuse_repeated_tables(shards: Sequence[Shard]) -> None:
    """Fail if two shards are the same table, under any name or connection."""
    seen: dict[str, Shard] = {}
    for shard in shards:
        connection = shard.connection
        identity = connection.gate.call(partial(connection.db.identity, str(shard.spec.table or "")))
        if (other := seen.setdefault(identity, shard)) is not shard:
            raise PermanentError(
                f"The shards {other} and {shard} are the same table. Remove one, or correct its connection."
            )


def _traits_of(root: Root) -> dict[str, str]:
    """Describe all that must be alike. The plainest come first, since the first difference is reported."""
    traits: dict[str, str] = {}
    for relation in root.family():
        spec_path = relation.spec_path
        traits |= {f"the column '{c.name}' of {spec_path}": definition.type_of(c) for c in relation.shown}
        traits[f"the order of the columns of {spec_path}"] = ", ".join(c.name for c in relation.shown)
        if relation is not root:
            traits[f"the order of the rows of {spec_path}"] = str(definition.order_of(relation))
    traits["the key"] = ", ".join(column.name for column in root.key.columns)
    for column in root.key.columns:
        # A key must have the same text in every shard, and compare alike.
        is_plain = column.family in (Family.INTEGER, Family.TEXT)
        declared = None if is_plain else root.origin.declared.get(root.stored_name(column) or "")
        words = [definition.type_of(column), declared, column.collation]
        traits[f"the key's column '{column.name}'"] = " ".join(filter(None, words))
    return traits
