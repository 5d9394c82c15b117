"""Models one SELECT as its sources and the equalities between their columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from rowferry.job.sql_text import code_of
from rowferry.sources.sql.dialects.catalog import Catalog
from rowferry.sources.sql.dialects.table import Table
from rowferry.sources.sql.statements.parsing import Node, UnclearError, parse, parse_verbatim
from rowferry.util.sql_names import TableName, fold

_RECURSIVE, _AS_TEXT = "rowferry_recursive", "rowferry_as_text"


@dataclass(eq=False)
class Source:
    """A table, view or derived table in a FROM clause."""

    alias: str
    names: list[str]
    node: Node
    # Of a table or view.
    table: Table | None
    # Of a derived table.
    query: Node = None
    # An outer join fills it with NULLs where it has no row.
    is_optional: bool = False

    @property
    def is_lateral(self) -> bool:
        return isinstance(self.node, exp.Lateral)

    def origin(self, dialect: str) -> Table | str:
        """Return the table, or the SQL of a derived table that can be queried on its own."""
        if self.table:
            return self.table
        if self.is_lateral or any(node.meta.get(_RECURSIVE) for node in self.node.find_all(exp.Subquery)):
            raise UnclearError
        named = exp.select("*").from_(
            exp.Subquery(this=self.query.copy(), alias=self.node.args["alias"].copy())
        )
        return str(named.sql(dialect))


class ColumnRef(NamedTuple):
    source: Source
    name: str


class Block:
    """One SELECT, without its subqueries."""

    def __init__(self, select: Node, catalog: Catalog) -> None:
        self.select = select
        self._catalog = catalog
        self.sources: list[Source] = []
        # Wherever the first one's source gives a row, the second equals it.
        self.edges: list[tuple[ColumnRef, ColumnRef]] = []
        self._merges_columns = False
        if start := next((part for part in select.args.values() if isinstance(part, exp.From)), None):
            self._add(start.this)
            self._join(0, select)
        for left, right in self._equalities(self.conditions):
            self.edges += [(left, right), (right, left)]

    @property
    def conditions(self) -> list[Node]:
        where = self.select.args.get("where")
        return conjuncts(where and where.this)

    def outputs(self) -> list[tuple[str, ColumnRef | None]]:
        """Return each result column's name, and the source column that it is, if it is one."""
        found: list[tuple[str, ColumnRef | None]] = []
        for item in self.select.expressions:
            if not item.is_star or isinstance(item, exp.Subquery):
                found.append((fold(item.alias_or_name), self.find(item.unalias())))
                continue
            alias = self._catalog.cased(item.text("table"))
            if self._merges_columns and not alias:
                raise UnclearError
            shown = [source for source in self.sources if alias in ("", source.alias)]
            found += [(name, ColumnRef(source, name)) for source in shown for name in source.names]
        return found

    def find(self, node: Node) -> ColumnRef | None:
        """Resolve a column of this block's own sources. Return None for any other expression."""
        if not isinstance(node := (node.this if node.meta.get(_AS_TEXT) else node).unnest(), exp.Column):
            return None
        alias, name = self._catalog.cased(node.table), fold(node.name)
        fitting = [s for s in self.sources if alias in ("", s.alias) and name in s.names]
        # USING makes one column of several, which is the first.
        is_one = len(fitting) == 1 or (fitting and not alias and self._merges_columns)
        return ColumnRef(fitting[0], name) if is_one else None

    def subqueries(self) -> Iterator[Node]:
        """Yield the queries in this block's expressions, and its LATERAL ones, which may be correlated."""
        derived = {id(source.query) for source in self.sources if not source.is_lateral}

        def is_query(node: Node) -> bool:
            return node is not self.select and isinstance(node, exp.Select | exp.SetOperation)

        for node in self.select.walk(prune=lambda node: is_query(node) or id(node) in derived):
            if is_query(node) and id(node) not in derived:
                yield node

    def _add(self, node: Node) -> None:
        first = len(self.sources)
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            if node.alias_column_names:
                raise UnclearError
            table = self._catalog.table(TableName(node.db or None, node.name))
            names = [fold(name) for name in self._catalog.origin(table).names]
            self.sources.append(Source(self._catalog.cased(node.alias_or_name), names, node, table))
        elif isinstance(node, exp.Subquery | exp.Lateral) and node.alias:
            names = [fold(name) for name in node.alias_column_names] or self._names_of(node.this)
            self.sources.append(Source(self._catalog.cased(node.alias), names, node, None, node.this))
        elif isinstance(node, exp.Subquery):
            self._add(node.this)  # joins in parentheses
        else:
            raise UnclearError
        self._join(first, node)

    def _join(self, first: int, holder: Node) -> None:
        """Add the joins of `holder`, whose left side is the sources from `first` on."""
        for join in holder.args.get("joins") or ():
            if join.side not in ("", "LEFT") or join.method:
                raise UnclearError
            middle = len(self.sources)
            self._add(join.this)
            left, right = self.sources[first:middle], self.sources[middle:]
            pairs = list(self._equalities(conjuncts(join.args.get("on"))))
            for name in (fold(column.name) for column in join.args.get("using") or ()):
                self._merges_columns = True
                pairs.append((_first_with(name, left), _first_with(name, right)))
            for source in right:
                source.is_optional |= bool(join.side)
            both_ways = pairs + [(two, one) for one, two in pairs]
            # A row on the left of a LEFT JOIN stays although nothing equals it.
            self.edges += [edge for edge in both_ways if not join.side or edge[0].source in right]

    def _equalities(self, conditions: list[Node]) -> Iterator[tuple[ColumnRef, ColumnRef]]:
        for condition in conditions:
            if isinstance(condition, exp.EQ):
                left, right = self.find(condition.left), self.find(condition.right)
                if left and right:
                    yield left, right

    def _names_of(self, query: Node) -> list[str]:
        while isinstance(query, exp.Subquery | exp.SetOperation):
            query = query.this
        if not isinstance(query, exp.Select):
            raise UnclearError
        if query.is_star:
            return [name for name, _ in Block(query, self._catalog).outputs()]
        return [fold(item.alias_or_name) for item in query.expressions]


def parse_inlining_ctes(text: str, dialect: str = "mysql") -> Node:
    """Parse a query, and replace each name from a WITH clause by its query."""
    if _has_table_query(text):
        raise UnclearError
    tree = _parse_postgres(text) if dialect == "postgres" else parse(text)
    for clause in reversed(list(tree.find_all(exp.With))):
        holder: Node = clause.parent
        clause.pop()
        for named in reversed(clause.expressions):
            own_uses = _uses(named.this, named.alias) if clause.args.get("recursive") else []
            for use in own_uses:
                _replace(use, exp.select("1"), named)
            for use in _uses(holder, named.alias):
                _replace(use, named.this.copy(), named).meta[_RECURSIVE] = bool(own_uses)
    return tree


def is_recursive(source: Source) -> bool:
    return bool(source.node.meta.get(_RECURSIVE))


def conjuncts(condition: Node) -> list[Node]:
    """Split a condition at its ANDs."""
    while isinstance(condition, exp.Paren):
        condition = condition.this
    if isinstance(condition, exp.And):
        return conjuncts(condition.left) + conjuncts(condition.right)
    return [condition] if condition else []


def _parse_postgres(text: str) -> Node:
    """Parse a query with its names as the server spells them, and mark the casts to text in its equalities.

    A view's stored query has such casts around every varchar. Within a type, equal texts are equal values.
    """
    tree = normalize_identifiers(parse_verbatim(text, "postgres"), dialect="postgres")
    for cast in list(tree.find_all(exp.Cast)):
        if (
            isinstance(cast.parent, exp.EQ)
            and cast.is_type("text")
            and isinstance(cast.this.unnest(), exp.Column)
        ):
            cast.meta[_AS_TEXT] = True
    return tree


def _has_table_query(text: str) -> bool:
    """Tell whether the SQL has the query `TABLE t`, which sqlglot misreads."""
    words = [word.lower() for word in code_of(text) if word[0] not in "'`\""]
    return any(word == "table" and before != "." for before, word in pairwise(["", *words]))


def _first_with(name: str, sources: list[Source]) -> ColumnRef:
    for source in sources:
        if name in source.names:
            return ColumnRef(source, name)
    raise UnclearError


def _uses(tree: Node, name: str) -> list[Node]:
    return [table for table in tree.find_all(exp.Table) if not table.db and table.name == name]


def _replace(use: Node, query: Node, named: Node) -> Node:
    alias = named.args["alias"].copy()
    alias.set("this", exp.to_identifier(use.alias_or_name, quoted=True))
    return use.replace(exp.Subquery(this=query, alias=alias, joins=use.args.get("joins")))
