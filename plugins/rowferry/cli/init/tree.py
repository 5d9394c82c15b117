"""Which tables around the root belong in its document."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from rowferry.cli.init import names
from rowferry.cli.init.catalog import Catalog, ForeignKey, Table
from rowferry.cli.init.profile import Profile
from rowferry.errors import PermanentError

# Foreign keys that are followed in a row: customer, address, city, country.
MOST_HOPS = 3
MOST_ROWS_IN_A_LIST = 200
MOST_LISTS = 12
MOST_TABLES = 40


@dataclass(eq=False)
class Node:
    profile: Profile
    columns: list[str]
    parent: "Node | None" = None
    key: ForeignKey | None = None
    # Whether its rows point at the parent, and not the parent's at it.
    is_owned: bool = False
    hops: int = 0
    children: list["Node"] = field(default_factory=list)
    # Tables that were not followed, each with the reason.
    passed_over: dict[str, str] = field(default_factory=dict)

    def family(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.family()

    def is_within(self, table: Table) -> bool:
        return self.profile.table == table or bool(self.parent and self.parent.is_within(table))


def grow(catalog: Catalog, table: Table) -> Node:
    """Nearest tables first, so that the limits cut off the farthest."""
    profile = Profile(catalog, table)
    root = Node(profile, [name for name in profile.origin.names if name not in profile.unfit])
    waiting = deque([root])
    while waiting:
        node = waiting.popleft()
        steps = [(_referenced, key, key.parent) for key in node.profile.foreign_keys if key != node.key]
        if node is root:
            steps += [(_owned, key, key.table) for key in catalog.keys_to(table) if key.table != table]
        for follow, key, other in steps:
            child: Node | str | None = "the job has many tables already"
            if len(list(root.family())) < MOST_TABLES:
                child = _obstacle(catalog, key, other) or follow(
                    catalog, root, node, key, Profile(catalog, other)
                )
            if isinstance(child, str):
                node.passed_over[catalog.spelt(other)] = child
            elif child:
                node.children.append(child)
                # Behind a row that says nothing itself, such as a warehouse, lies another subject.
                leads_on = child.is_owned or child.columns
                if leads_on and child.hops < MOST_HOPS and not node.is_within(other):
                    waiting.append(child)
    _prune(catalog, root)
    return root


def _obstacle(catalog: Catalog, key: ForeignKey, table: Table) -> str | None:
    """Why the table can't be used at all."""
    if names.is_secret(table.name):
        return "looks like it holds secrets"
    try:
        catalog.origin(table)
        if key.is_guessed and not catalog.is_borne_out(key):
            return f"the values of {key.columns[0]} do not match"
    except PermanentError:
        return "the connection can't read or join it"
    return None


def _referenced(
    catalog: Catalog, root: Node, node: Node, key: ForeignKey, other: Profile
) -> Node | str | None:
    """The row that a foreign key points at: all that is short of a near one, the name of a far one."""
    if not other.is_unique(key.parent_columns):
        return "the foreign key leads to more than one row"
    if node.hops == 0 and not node.is_within(other.table):
        columns = [name for name in other.content if not other.is_long(name) or name in other.labels]
        if node is root:
            # The root shows the joined values itself.
            columns = [name for name in columns if name not in key.parent_columns]
        return Node(other, columns, node, key, hops=1)
    # A search for a clerk's name, or for the shop's town, should not find all of their customers.
    is_nearer = any(one.profile.table == other.table and one.hops <= node.hops for one in root.family())
    if node.hops and (other.holds_people or is_nearer):
        return None
    return Node(other, other.labels, node, key, hops=node.hops + 1)


def _owned(catalog: Catalog, root: Node, node: Node, key: ForeignKey, other: Profile) -> Node | str | None:
    """The rows that point at the root."""
    if not any(index[0] in key.columns for index in other.origin.indexes):
        return f"{', '.join(key.columns)} has no index"
    if other.is_unique(key.columns):
        # Such as a backup, or a copy that MySQL's own full-text search reads.
        if other.content and set(other.content) <= set(root.profile.types):
            return f"it repeats columns of {root.profile.table.name}"
    else:
        if other.holds_events:
            return "its rows look like events, which pile up"
        if sum(child.is_owned for child in root.children) >= MOST_LISTS:
            return "the job has many lists already"
        if (most := catalog.most_rows_per_parent(key)) > MOST_ROWS_IN_A_LIST:
            return f"one document would get {most:,} of its rows"
    return Node(other, list(other.content), node, key, is_owned=True)


def _prune(catalog: Catalog, node: Node) -> None:
    for child in list(node.children):
        _prune(catalog, child)
        if not child.columns and not child.children:
            node.children.remove(child)
            node.passed_over[catalog.spelt(child.profile.table)] = "nothing in it to search"
