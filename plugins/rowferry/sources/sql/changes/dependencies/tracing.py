"""Derives lineage from a query: how a row of each of its tables leads to the result rows that it can affect.

The result rows are named by their first columns, the anchors. A lineage follows equalities through other
tables as they are now. That loses nothing: if a table on the way has changed too, the log has that row's old
values, and its own lineage is the rest of this one.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlglot import exp

from rowferry.errors import PermanentError
from rowferry.sources.sql.changes.dependencies.key_paths import Lineage, LineageStep, QueryLineage
from rowferry.sources.sql.changes.dependencies.query_blocks import (
    Block,
    ColumnRef,
    Source,
    conjuncts,
    is_recursive,
    parse_inlining_ctes,
)
from rowferry.sources.sql.changes.dependencies.untraced import tables_in
from rowferry.sources.sql.dialects.catalog import Catalog
from rowferry.sources.sql.dialects.table import Table
from rowferry.sources.sql.statements.parsing import Node, UnclearError
from rowferry.util.sql_names import TableName, fold


class _Path(NamedTuple):
    """The steps from some columns of one source to a block's anchors."""

    columns: tuple[str, ...]
    steps: tuple[LineageStep, ...]


def trace(text: str, anchors: int, own: Lineage | None, catalog: Catalog) -> QueryLineage:
    """Return the lineage of a query whose first `anchors` columns name its rows.

    `own` is that of the table that the query selects from, if that is known without parsing.
    """
    tracer = _Tracer(catalog)
    try:
        tracer.found.lineages = tracer.lineages(tracer.parsed(text, None), range(anchors))
    except UnclearError:
        untraced = list(tables_in(catalog, text, None))
        if own and own.table in untraced:
            untraced.remove(own.table)
        return QueryLineage([own] if own else [], untraced, texts=[(text, None)], may_grow=True)
    tracer.record_untraced()
    return tracer.found


def _has_running_variable(query: Node) -> bool:
    """Tell whether a user variable carries a value from row to row, as in `@n := @n + 1`."""
    assigned = (node.expression for node in query.find_all(exp.PropertyEQ))
    return any(value.find(exp.Parameter, exp.Column) for value in assigned)


class _Tracer:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.found = QueryLineage()
        # Every mention of a table, and by their ids those that have a lineage or were opened as a view.
        self._mentions: list[Node] = []
        self._settled: set[int] = set()

    def parsed(self, text: str, schema: str | None) -> Node:
        tree = parse_inlining_ctes(text, self._catalog.db.sql_dialect)
        self._mentions += [node for node in tree.find_all(exp.Table) if isinstance(node.this, exp.Identifier)]
        self.found.texts.append((text, schema))
        return tree

    def lineages(self, query: Node, anchors: Sequence[int]) -> list[Lineage]:
        """Return the lineages that lead to the query's columns at these positions."""
        if query.args.get("limit") or query.args.get("offset") or _has_running_variable(query):
            return []
        if isinstance(query, exp.Subquery):
            return self.lineages(query.this, anchors)
        if isinstance(query, exp.SetOperation):
            self.found.may_grow |= isinstance(query, exp.Except)
            return self.lineages(query.left, anchors) + self.lineages(query.right, anchors)
        with contextlib.suppress(UnclearError, PermanentError):
            if isinstance(query, exp.Select):
                block = Block(query, self._catalog)
                outputs = block.outputs()
                refs = [ref for at in anchors if (ref := outputs[at][1])]
                is_one_source = len(refs) == len(anchors) and len({p.source for p in refs}) == 1
                if is_one_source and _groups_by_anchors(block, refs):
                    return self._lineages_of_block(block, refs)
        return []

    def record_untraced(self) -> None:
        """Record as untraced each mentioned table that has no lineage."""
        # Opening a view adds to the list.
        for node in self._mentions:
            if id(node) in self._settled or node.name.lower() == "dual":
                continue
            self.found.may_grow = True
            table = self._catalog.named(TableName(node.db or None, node.name))
            if self._catalog.view(table) is None:
                self.found.untraced.append(table)
            else:
                self._open_view(table)

    def _open_view(self, view: Table) -> Node | None:
        """Parse a view's query, or record the view as untraced and return None."""
        self.found.views.append(view)
        with contextlib.suppress(UnclearError):
            if text := self._catalog.view(view):
                return self.parsed(text, view.schema)
        self.found.untraced.append(view)
        return None

    def _lineages_of_block(self, block: Block, anchors: Sequence[ColumnRef]) -> list[Lineage]:
        paths = {anchors[0].source: _Path(tuple(ref.name for ref in anchors), ())}
        # An equality that no index serves, as of languages or tenants, would lead to most rows.
        while self._extend(block, paths, indexed=True) or self._extend(block, paths, indexed=False):
            pass
        self._record_filters(block)
        lineages = [
            lineage._replace(steps=lineage.steps + path.steps)
            for source, path in paths.items()
            for lineage in self._within(source, path.columns)
        ]
        for query in block.subqueries():
            with contextlib.suppress(UnclearError, PermanentError):
                lineages += self._of_subquery(query, block, paths)
        return lineages

    def _extend(self, block: Block, paths: dict[Source, _Path], *, indexed: bool) -> bool:
        """Add a path for one more source, by its equalities with one that has a path. Tell whether it did."""
        for upper in paths:
            for lower in (source for source in block.sources if source not in paths):
                pairs = {one.name: two.name for one, two in block.edges if (one[0], two[0]) == (lower, upper)}
                if pairs and (not indexed or self._has_index(upper, pairs.values())):
                    with contextlib.suppress(UnclearError):
                        paths[lower] = _Path(tuple(pairs), self._through(upper, tuple(pairs.values()), paths))
                        return True
        return False

    def _through(
        self, source: Source, names: tuple[str, ...], paths: dict[Source, _Path]
    ) -> tuple[LineageStep, ...]:
        path = paths[source]
        return LineageStep(source.origin(self._catalog.db.sql_dialect), names, path.columns), *path.steps

    def _has_index(self, source: Source, names: Sequence[str] | Node) -> bool:
        origin = source.table and self._catalog.origin(source.table)
        return not (origin and origin.is_table) or any(fold(index[0]) in names for index in origin.indexes)

    def _within(self, source: Source, names: tuple[str, ...]) -> list[Lineage]:
        """Return the lineages to these columns of a source, looking into views and derived tables."""
        if source.table is None:
            return [] if is_recursive(source) else self.lineages(source.query, _positions(source, names))
        self._settled.add(id(source.node))
        if self._catalog.view(source.table) is None:
            return [Lineage(source.table, names, ())]
        query = self._open_view(source.table)
        return self.lineages(query, _positions(source, names)) if query else []

    def _of_subquery(self, query: Node, outer: Block, paths: dict[Source, _Path]) -> list[Lineage]:
        """Return a subquery's lineages. Its rows affect only the outer rows that they equal."""
        test = query.parent.parent if isinstance(query.parent, exp.Subquery) else None
        # Not under NOT, where one NULL changes every row.
        is_listed = isinstance(test, exp.In) and any(test is condition for condition in outer.conditions)
        if test and is_listed and (ref := outer.find(test.this)) and ref.source in paths:
            steps = self._through(ref.source, (ref.name,), paths)
            return [lineage._replace(steps=lineage.steps + steps) for lineage in self.lineages(query, [0])]
        lineages = self._of_select(query, outer, paths) if isinstance(query, exp.Select) else []
        # A SELECT deeper down is tied to the outer rows too, unless a name in it may mean a table in between.
        aliases = {fold(node.alias_or_name) for node in query.find_all(exp.Table, exp.Subquery, exp.Lateral)}
        if not lineages and aliases.isdisjoint(fold(source.alias) for source in outer.sources):
            for deeper in (node for node in query.find_all(exp.Select) if node is not query):
                with contextlib.suppress(UnclearError, PermanentError):
                    lineages += self._of_select(deeper, outer, paths, is_deep=True)
            # The queries in between may turn a lost row into a gained one.
            self.found.may_grow |= bool(lineages)
        return lineages

    def _of_select(
        self, query: Node, outer: Block, paths: dict[Source, _Path], *, is_deep: bool = False
    ) -> list[Lineage]:
        block = Block(query, self._catalog)
        for branches in _condition_branches(block):
            ties = [
                [pair for pair in _correlations(branch, block, outer, is_deep) if pair[1].source in paths]
                for branch in branches
            ]
            # From one table, each branch of an OR reaches the same other tables.
            if all(ties) and (len(ties) == 1 or self._start_at_one_table(ties)):
                return [lineage for pairs in ties for lineage in self._of_correlated(block, pairs, paths)]
        return []

    def _start_at_one_table(self, ties: list[list[tuple[ColumnRef, ColumnRef]]]) -> bool:
        first, *others = {pairs[0][0].source for pairs in ties}
        return not others and first.table is not None and self._catalog.view(first.table) is None

    def _of_correlated(
        self, block: Block, pairs: list[tuple[ColumnRef, ColumnRef]], paths: dict[Source, _Path]
    ) -> list[Lineage]:
        pairs = [
            pair for pair in pairs if (pair[0].source, pair[1].source) == (pairs[0][0][0], pairs[0][1][0])
        ]
        steps = self._through(pairs[0][1].source, tuple(theirs.name for _, theirs in pairs), paths)
        return [
            t._replace(steps=t.steps + steps)
            for t in self._lineages_of_block(block, [own for own, _ in pairs])
        ]

    def _record_filters(self, block: Block) -> None:
        """Record whether the block can gain a row because one of its tables loses a row, or a value."""
        joins = [join.args["on"] for join in block.select.find_all(exp.Join) if join.args.get("on")]
        inner_joins = [on for on in joins if not on.parent.side]
        self.found.may_grow |= bool(block.select.args.get("having"))
        self.found.may_grow |= any(source.is_lateral for source in block.sources)
        for condition in block.conditions + inner_joins:
            asks_for_a_row = isinstance(condition, exp.Exists | exp.In)
            self.found.may_grow |= bool(condition.find(exp.Select)) and not asks_for_a_row
            for ref in filter(None, map(block.find, condition.find_all(exp.Column))):
                is_stored = ref.source.table and self._catalog.view(ref.source.table) is None
                self.found.may_grow |= ref.source.is_optional or not is_stored
                # No NULL passes an equality.
                if not isinstance(condition.unnest(), exp.EQ) or condition.find(exp.Func):
                    self.found.filtered.add(ref.name)


def _positions(source: Source, names: tuple[str, ...]) -> list[int]:
    return [source.names.index(name) for name in names]


def _condition_branches(block: Block) -> Iterator[list[list[Node]]]:
    """Yield lists of branches, such that each of the block's rows meets all the conditions of one branch."""
    joins = [join for join in block.select.args.get("joins") or () if not join.side]
    conditions = block.conditions + [one for join in joins for one in conjuncts(join.args.get("on"))]
    yield [conditions]
    yield from (list(map(conjuncts, one.flatten())) for one in conditions if isinstance(one, exp.Or))


def _correlations(
    conditions: list[Node], inner: Block, outer: Block, is_deep: bool
) -> Iterator[tuple[ColumnRef, ColumnRef]]:
    """Yield the pairs of an inner and an outer column that the conditions equate."""
    for condition in conditions:
        if isinstance(condition, exp.EQ):
            for one, two in ((condition.left, condition.right), (condition.right, condition.left)):
                # CONCAT of one column is its text, which a lookup finds as it finds the column.
                two = two.expressions[0] if isinstance(two, exp.Concat) and not two.expressions[1:] else two
                own, theirs = inner.find(one), outer.find(two)
                if own and theirs and not inner.find(two) and (two.unnest().text("table") or not is_deep):
                    yield own, theirs


def _groups_by_anchors(block: Block, anchors: list[ColumnRef]) -> bool:
    """Tell whether rows with different anchors never meet in one group, window or DISTINCT ON."""
    select, outputs = block.select, block.outputs()

    def covers(nodes: list[Node]) -> bool:
        named = dict(outputs)
        refs = [
            outputs[int(node.name) - 1][1]
            if node.is_int
            else block.find(node) or (named.get(fold(node.name)) if isinstance(node, exp.Column) else None)
            for node in nodes
        ]
        return all(anchor in refs for anchor in anchors)

    distinct = select.args.get("distinct")
    if (on := distinct and distinct.args.get("on")) and not covers(on.expressions):
        return False
    if group := select.args.get("group"):
        if group.find(exp.Rollup) or not covers(group.expressions):
            return False
    elif any(
        _is_own(node, select) and not node.find_ancestor(exp.Window) for node in select.find_all(exp.AggFunc)
    ):
        return False
    windows = (window for window in select.find_all(exp.Window) if _is_own(window, select))
    return all(covers(window.args.get("partition_by") or []) for window in windows)


def _is_own(node: Node, select: Node) -> bool:
    return node.parent_select is select
