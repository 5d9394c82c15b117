"""One tree of tables on one connection: the whole of a plain source, one shard, or a remote child."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

from rowferry.errors import TransientError
from rowferry.job.sources import RelationSpec, SqlSourceSpec
from rowferry.model.keys import Key
from rowferry.model.scopes import AllKeys, KeyRange
from rowferry.sources.base import Page, TablesChangedError
from rowferry.sources.sql.dialects.base import Row
from rowferry.sources.sql.dialects.columns import among
from rowferry.sources.sql.reading import key_ranges
from rowferry.sources.sql.reading.keyset import KeySet
from rowferry.sources.sql.relations import definition
from rowferry.sources.sql.relations.keyed import Keyed
from rowferry.sources.sql.relations.relation import Child, RelationContext
from rowferry.sources.sql.relations.root import Root
from rowferry.sources.sql.statements.fragments import sql, where


class Tree(ABC):
    """A relation and its children, described on first use."""

    def __init__(self, context: RelationContext, spec: RelationSpec, spec_path: str, prefix: Key) -> None:
        self.context = context
        self.spec = spec
        self.spec_path = spec_path
        # What the connection's keys hold before the root's own columns.
        self.prefix = prefix

    @property
    @abstractmethod
    def root(self) -> Keyed: ...


class RootTree(Tree):
    """A tree whose root gives documents. It is checked for later changes of type."""

    spec: SqlSourceSpec

    def __init__(self, context: RelationContext, spec: SqlSourceSpec, prefix: Key = ()) -> None:
        super().__init__(context, spec, "source", prefix)
        self._sample_rows: dict[str, Sequence[Row]] = {}

    @cached_property
    def root(self) -> Root:
        return self._describe()

    def keys(self, scope: AllKeys | KeyRange) -> KeySet:
        if isinstance(scope, AllKeys):
            return self.root.keys()
        return self.root.keys(*key_ranges.conditions(self.root, self.root.key, scope))

    def is_empty(self, child: str) -> bool:
        """Return whether the table or query of the child at this path has no row at all."""
        (found,) = (
            each for each in self.root.family() if each.spec_path == child and isinstance(each, Child)
        )
        # A query that groups is cheap for one parent, but not for any one row. So try a known parent first.
        columns, sample = [link.column for link in found.links], self._sample_rows.get(child)
        rows = f"SELECT {', '.join(column.select for column in columns)} FROM {found.origin.sql}"
        if sample and found.db.rows(sql(rows, where(among(columns, sample)), found.db.limit(1))):
            return False
        self._sample_rows[child] = found.db.rows(sql(rows, found.db.limit(1)), planning=True)
        return not self._sample_rows[child]

    def recheck(self) -> None:
        """Describe the tables again, and raise TablesChangedError if they have changed."""
        for db in self.context.sessions:
            db.forget_tables()
        self.refuse_changed_tables()

    def refuse_changed_tables(self) -> None:
        """Do the work of `recheck`, once the session has forgotten the tables."""
        described = definition.read_signature(self.root)
        now = definition.read_signature(Root(self.context, self.spec))
        self._take_type_change()
        if changed := [spec_path for spec_path in described if described[spec_path] != now[spec_path]]:
            raise TablesChangedError(f"The columns of {changed[0]} keep changing. Run again after that ends.")

    def type_checked(self, pages: Iterator[Page]) -> Iterator[Page]:
        """Yield the pages, but fail rather than yield one that was read after a column changed its type."""
        try:
            for page in pages:
                # A new type may also be why a value could not be read.
                if self._take_type_change() or page.invalid:
                    self.recheck()
                yield page
        except TransientError:
            raise
        except Exception:
            self.recheck()
            raise

    def _take_type_change(self) -> bool:
        changes = [db.take_type_change() for db in self.context.sessions]
        return any(changes)

    def _describe(self) -> Root:
        return Root(self.context, self.spec)
