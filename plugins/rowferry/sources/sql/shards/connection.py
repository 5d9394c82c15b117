"""A connection whose trees are shards, and so are read in pages."""

from collections.abc import Sequence

from rowferry.model.scopes import AllKeys, Changes, KeyRange
from rowferry.sources.base import ReadPlan
from rowferry.sources.sql.connection import SourceConnection
from rowferry.sources.sql.reading.pages import Pager
from rowferry.sources.sql.relations.field_names import list_names
from rowferry.sources.sql.relations.index_advice import advise
from rowferry.sources.sql.relations.tree import RootTree, Tree
from rowferry.sources.sql.time_zones.relations import refuse_unconverted


class ShardConnection(SourceConnection):
    trees: list[RootTree]

    def alike_trees(self) -> list[Sequence[Tree]]:
        return [self.trees]

    def recheck(self, trees: Sequence[RootTree]) -> None:
        """Describe the shards again, and raise TablesChangedError if the tables of one have changed."""
        for db in self.context.sessions:
            db.forget_tables()
        self._find_alike_tables(trees)
        for tree in trees:
            tree.refuse_changed_tables()

    def verify(self, read_plan: ReadPlan, scope: AllKeys | KeyRange) -> None:
        """Run the checks that may read whole tables, and list the field names that come from the data."""
        for relation in self.trees[0].root.family():
            if relation.own_sql.is_opaque:
                refuse_unconverted(relation, relation.zone)
        for tree in self.trees:
            tree.root.verify_key()
            tree.root.verify_clocks()
            if isinstance(scope, AllKeys):
                list_names(read_plan, tree.root)
                if tree.spec.changed:
                    # A wrong query fails the first run, and not the first sync.
                    self.timestamp_feed(tree, Changes(read_plan.position)).keys()

    def pager(self, tree: RootTree, page_size: int) -> Pager:
        return Pager(tree.root, page_size, self._watches(tree).tag_page if self.reads_log else None)

    def _index_advice(self) -> list[str]:
        return [line for tree in self.trees for line in advise(tree.root)]

    def _find_alike_tables(self, trees: Sequence[Tree]) -> None:
        if self.kind == "mysql" and len(trees) > 1:
            from rowferry.sources.sql.shards.alike_tables import ShardedMySql

            assert isinstance(self.db, ShardedMySql)
            self.db.find_alike_tables(self._table_names(trees))
