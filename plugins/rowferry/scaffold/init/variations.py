"""A product's variations, where they are rows of the products' own table, as in WooCommerce."""

from rowferry.errors import PermanentError
from rowferry.scaffold.init import named_rows, names
from rowferry.scaffold.init.catalog import Catalog
from rowferry.scaffold.init.schema import ForeignKey, Guess
from rowferry.scaffold.init.tree import Node
from rowferry.scaffold.init.visibility import is_variation, published


def add_variations(catalog: Catalog, root: Node) -> None:
    """Add the variations as a child, so that a search for one's SKU finds the product.

    The root's `where` leaves them out as documents.
    """
    profile, key = root.profile, _key_to_parent(root)
    of_kind = [
        catalog.dialect.one_of(catalog.db.quote(column), found)
        for column, kinds in profile.kinds.items()
        if (found := sorted(filter(is_variation, kinds)))
    ]
    try:
        if not (root.where and key and of_kind and catalog.is_confirmed(key)):
            return
    except PermanentError:
        # The server can't compare the two columns.
        return
    where = " AND ".join([*published(catalog, profile), *of_kind])
    node = Node(profile, profile.labels, root, key, is_owned=True, where=where, name="variations")
    for sibling in root.children:
        table, link = sibling.profile, sibling.key
        if link and sibling.naming and (naming := named_rows.attributes(catalog, table, link)):
            named_rows.choose_attributes(catalog, naming, table, link, profile, where)
            if naming.where:
                node.children.append(
                    Node(table, naming.columns, node, link, is_owned=True, naming=naming, where=naming.where)
                )
    root.children.append(node)


def _key_to_parent(root: Node) -> ForeignKey | None:
    profile, origin = root.profile, root.profile.origin
    if len(origin.primary_key) != 1:
        return None
    for column in (index[0] for index in origin.indexes if index[0]):
        if names.phrase(names.without_id(column) or column, profile.topic) == "parent":
            return ForeignKey(profile.table, (column,), profile.table, (origin.primary_key[0],), Guess.NAMES)
    return None
