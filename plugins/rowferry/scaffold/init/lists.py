"""Decides which tables that point at the root are left out of its document, and why."""

from rowferry.scaffold.init import names
from rowferry.scaffold.init.catalog import Catalog
from rowferry.scaffold.init.profile import Profile
from rowferry.scaffold.init.schema import ForeignKey

MAX_ROWS_IN_A_LIST = 200
MAX_LISTS = 12

EVENTS = "its rows look like events, which pile up"
NOTHING_TO_SEARCH = "nothing in it to search"
ABOUT_PEOPLE_OR_ORDERS = "its rows look like they are about people or orders"


def why_suspect(root: Profile, other: Profile) -> str | None:
    """Return why a table that only a guess leads to should be left out, or None."""
    if names.is_copy(other.name):
        return _repetition(root, other) or "looks like a copy or a cache"
    is_about_people_or_orders = any(map(names.is_about_people_or_orders, (other.name, *other.ids)))
    if other.holds_people or (is_about_people_or_orders and not names.is_about_people_or_orders(root.name)):
        return ABOUT_PEOPLE_OR_ORDERS
    return None


def why_unwanted(catalog: Catalog, root: Profile, key: ForeignKey, other: Profile, taken: int) -> str | None:
    is_one = other.is_unique(key.columns)
    if (is_one or (key.guess and len(other.content) > 3)) and (reason := _repetition(root, other)):
        return reason
    if not is_one and other.holds_events:
        return EVENTS
    if key.guess and not catalog.samples.has_rows(other.origin):
        return "no rows to bear out a guess"
    if is_one:
        return None
    if key.guess and not _is_searchable(catalog, key, other):
        return NOTHING_TO_SEARCH
    if taken >= MAX_LISTS:
        return "the job has many lists already"
    if (most := catalog.samples.most_rows_per_parent(other.origin, key.columns)) > MAX_ROWS_IN_A_LIST:
        return f"one document would get {most:,} of its rows"
    return None


def is_link(key: ForeignKey, table: Profile) -> bool:
    """Return whether the table only links the parent to other rows, at most with a position."""
    return bool(table.linking - set(key.columns)) and all(map(names.is_position, table.content))


def _is_searchable(catalog: Catalog, key: ForeignKey, table: Profile) -> bool:
    is_translated = any(
        one.is_part and catalog.has_language(one.table) for one in catalog.keys_to(table.table)
    )
    # Such as an order's lines.
    leads_on = key.is_part and bool(table.linking - set(key.columns))
    has_words = any(map(table.has_words, table.content))
    return has_words or is_translated or leads_on or is_link(key, table) or bool(table.stock)


def _repetition(root: Profile, other: Profile) -> str | None:
    """Return a reason if the table repeats the root's columns, as a backup or a full-text copy does."""
    repeats = other.content and set(other.content) <= set(root.types)
    return f"it repeats columns of {root.table.name}" if repeats else None
