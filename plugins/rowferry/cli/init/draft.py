"""From the tree of tables to the job's `source`: field names, and the plainest shape for each child."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from rowferry.cli.init import names
from rowferry.cli.init.catalog import Catalog
from rowferry.cli.init.tree import Node


@dataclass
class Draft:
    node: Node
    table: str
    # Field name: column.
    columns: dict[str, str]
    updated_at: str | None
    join: dict[str, str] = field(default_factory=dict)
    one: bool = False
    by: str | None = None
    value: str | None = None
    children: dict[str, "Draft"] = field(default_factory=dict)

    def family(self) -> Iterator["Draft"]:
        yield self
        for child in self.children.values():
            yield from child.family()

    def labels(self, path: tuple[str, ...] = ()) -> Iterator[str]:
        """The paths of the short names that people sort and facet by."""
        profile = self.node.profile
        if self.by:
            return
        for name, column in self.columns.items():
            if profile.is_short_text(column) and (self.value or names.is_label(column, profile.table.name)):
                yield ".".join(path if self.value else (*path, name))
        for name, child in self.children.items():
            yield from child.labels(path if self.value else (*path, name))


def draft_of(catalog: Catalog, root: Node, reserved: set[str]) -> Draft:
    """No field of the document itself gets a `reserved` name."""
    # With a clock on children alone, runs would sync, and so miss changes to the root until a reconcile.
    return _draft(catalog, root, reserved, syncs=root.profile.updated_at is not None)


def _draft(catalog: Catalog, node: Node, reserved: set[str], syncs: bool) -> Draft:
    profile = node.profile
    draft = Draft(node, catalog.spelt(profile.table), {}, profile.updated_at if syncs else None)
    columns = list(node.columns)
    if key := node.key:
        pairs = (key.columns, key.parent_columns) if node.is_owned else (key.parent_columns, key.columns)
        draft.join = dict(zip(*pairs, strict=True))
        draft.one = not node.is_owned or profile.is_unique(key.columns)
        if node.is_owned and not draft.one and (language := _language(node)):
            draft.by = language
            columns.remove(language)
    # A lone text speaks for itself; a lone number needs its name.
    is_plain = node.key and len(columns) + len(node.children) == 1 and all(map(profile.is_text, columns))
    if node.key and not is_plain and _is_list_item(node):
        columns = [
            name for name in profile.counters if name not in (*profile.linking, *profile.unfit)
        ] + columns

    for column in columns:
        is_fit = column == names.plain(column) and column not in reserved
        taken = [*profile.types, *draft.columns, *reserved]
        draft.columns[column if is_fit else names.unused(taken, column, f"source_{column}")] = column
    for child in node.children:
        below = _draft(catalog, child, set(), syncs)
        taken = [*draft.columns, *draft.children, *reserved]
        draft.children[names.unused(taken, *_wishes(child, below))] = below
    if is_plain:
        (draft.value,) = (*draft.columns, *draft.children)
    return draft


def _language(node: Node) -> str | None:
    """The column that tells the rows of a translation table apart."""
    assert node.key
    for column in node.columns:
        is_language = names.is_language(column) and node.profile.is_short_text(column)
        if is_language and len(node.columns) > 1 and node.profile.is_unique((*node.key.columns, column)):
            return column
    return None


def _is_list_item(node: Node) -> bool:
    """Such an object gets its id, which an application links to; the root has the ids of the others."""
    return node.is_owned or bool(node.parent and node.parent.is_owned)


def _wishes(node: Node, draft: Draft) -> list[str]:
    assert node.key and node.parent
    table, column = node.profile.table.name, node.key.columns[-1]
    role = names.without_id(column) or column
    if not node.is_owned:
        if len(node.key.columns) > 1:
            return [table, f"{role}_{table}"]
        return [role, f"{role}_{table}"]
    name = table if draft.one else names.plural(table)
    siblings = [
        other
        for other in node.parent.children
        if other.is_owned and other.profile.table == node.profile.table
    ]
    if len(siblings) > 1:
        return [f"{name}_by_{role}"]
    # A link table is named for what it leads to.
    if draft.value in draft.children and not draft.one:
        return [names.plural(str(draft.value)), name]
    return [name, f"{name}_rows"]
