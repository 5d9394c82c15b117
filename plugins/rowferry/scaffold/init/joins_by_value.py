"""Guesses joins to the root from sampled values. Small ids overlap by chance, so each needs a second sign."""

from collections.abc import Iterator
from contextlib import suppress

from rowferry.errors import PermanentError
from rowferry.scaffold.init import names
from rowferry.scaffold.init.catalog import Catalog
from rowferry.scaffold.init.profile import Profile
from rowferry.scaffold.init.schema import INTEGERS, Column, ForeignKey, Guess, Table

MAX_TRIED = 30
MAX_OTHER_TABLES = 12
NEARLY_ALL = 0.95

_ANYTHING = {("object",), ("entity",), ("item",), ("from",)}


def keys_by_values(catalog: Catalog, root: Profile) -> Iterator[ForeignKey]:
    if [root.types.get(name) in INTEGERS for name in root.origin.primary_key] != [True] or root.holds_people:
        return
    (key,) = root.origin.primary_key
    # One table for many kinds of rows: where `post_type` may be 'product', `product_id` may lead to it.
    kinds = {
        names.words(kind): f"p.{catalog.db.quote(column)} = {catalog.dialect.literal(kind)}"
        for column, values in root.kinds.items()
        for kind in values
    }
    loose = [one for one in catalog.loose_columns(root.table) if one[1] in kinds or one[1] in _ANYTHING]
    for column, subject in loose[:MAX_TRIED]:
        table = Table(root.table.schema, column.table)
        with suppress(PermanentError):
            origin = catalog.origin(table)
            # With `object_type` beside it, an `object_id` leads to many tables.
            if any(names.words(name)[-2:] == (*subject, "type") for name in origin.names):
                continue
            share = catalog.samples.share_found(origin, column.name, root.origin, key) or 0
            if share >= NEARLY_ALL and (
                catalog.samples.share_found(origin, column.name, root.origin, key, kinds[subject])
                if subject in kinds
                else not _fits_another(catalog, column, root, share)
            ):
                yield ForeignKey(table, (column.name,), root.table, (key,), Guess.VALUES)


def _fits_another(catalog: Catalog, column: Column, root: Profile, share: float) -> bool:
    """Return whether a table with fewer ids matches the values too, and so is the likelier parent."""
    origin, samples = catalog.origin(Table(root.table.schema, column.table)), catalog.samples
    highest = samples.key_range(root.origin)[1]
    others = [one for one in catalog.most_referred_to(root.table) if one.name != column.table]
    for table in others[:MAX_OTHER_TABLES]:
        with suppress(PermanentError):
            other = catalog.origin(table)
            top = samples.key_range(other)[1] if len(other.primary_key) == 1 else None
            if isinstance(top, int) and top < highest:
                found = samples.share_found(origin, column.name, other, other.primary_key[0])
                if (found or 0) >= share:
                    return True
    return False
