"""Finds the rows that have changed between two reads, so that only those are built again."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress, repeat

from rowferry.model.keys import Key
from rowferry.model.schema import ANY_NAME, Field, Kind, Record
from rowferry.sources.base import Page
from rowferry.util.json_text import to_json

# A record, and its dependency tags.
_Row = tuple[Record, list[str]]


def moved_since(earlier: Page, pages: Iterable[Page], schema: Field) -> Iterator[Page]:
    """Take out of each page the rows that `earlier` has just so, since the steps would give the same.

    A page's first row always stays, to show a step that breaks this rule.
    """
    before = {} if earlier.invalid else dict(_rows(earlier))
    loose = [name for name, field in schema.fields.items() if _compares_loosely(field)]
    for page in pages:
        if page.keys and not page.invalid:
            kept = [
                row != (old := before.get(key)) or _is_respelt(row, old, loose) for key, row in _rows(page)
            ]
            kept[0] = True
            page = replace(
                page,
                keys=list(compress(page.keys, kept)),
                records=list(compress(page.records, kept)),
                dependency_tags=list(compress(page.dependency_tags, kept)),
            )
        yield page


def _rows(page: Page) -> Iterator[tuple[Key, _Row]]:
    rows = zip(page.records, page.dependency_tags or repeat([]), strict=False)
    return zip(page.keys or (), rows, strict=True)


def _compares_loosely(field: Field) -> bool:
    """Tell whether a step may see a change that `==` does not: 1 for true, or another order of names."""
    return (
        field.kind is Kind.JSON
        or ANY_NAME in field.fields
        or any(map(_compares_loosely, field.fields.values()))
    )


def _is_respelt(row: _Row, old: _Row | None, names: list[str]) -> bool:
    if not (names and old):
        return False
    try:
        return to_json(list(map(row[0].get, names))) != to_json(list(map(old[0].get, names)))
    except (ValueError, TypeError, RecursionError):
        return True
