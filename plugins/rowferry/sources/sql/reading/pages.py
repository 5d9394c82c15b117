"""Reads pages for a range of keys or a list of them. A page and its children share one snapshot."""

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial

from rowferry.model.keys import Key
from rowferry.sources.base import Page
from rowferry.sources.sql.reading.bad_rows import BadRowError, Conditions, read_rows
from rowferry.sources.sql.reading.keyset import KeySet
from rowferry.sources.sql.reading.lost_characters import lost_characters
from rowferry.sources.sql.reading.page_rows import PageRows
from rowferry.sources.sql.reading.page_weight import SharedBytes, TooHeavyError
from rowferry.sources.sql.reading.records import RecordBuilder
from rowferry.sources.sql.relations.root import Root
from rowferry.sources.sql.statements.fragments import sql, where
from rowferry.util.halving import halving

LOOKUP_PAGE_SIZE = 2000
PAGE_BYTES = 16_000_000
CAUTIOUS_PAGE_ROWS = 32
GROWTH = 8
# Well above PAGE_BYTES, so that a page is seldom read twice.
MAX_SHARED_BYTES = 2 * PAGE_BYTES
# A page ends at so many bad rows, so that a run in which every row fails learns it soon.
MAX_BAD_ROWS = 100

Bound = Sequence[str] | None
TagPage = Callable[[Sequence[Key], PageRows], list[list[str]]]


def extend_page(whole: Page, page: Page) -> Page:
    """Add the page's records to `whole`."""
    before = len(whole.records)
    if whole.dependency_tags or page.dependency_tags:
        whole.dependency_tags = (whole.dependency_tags or [[]] * before) + (
            page.dependency_tags or [[]] * len(page.records)
        )
    whole.invalid |= {before + at: reason for at, reason in page.invalid.items()}
    whole.records += page.records
    whole.keys = [*(whole.keys or ()), *(page.keys or ())]
    whole.gone += page.gone
    whole.children |= {child: had or whole.children.get(child, False) for child, had in page.children.items()}
    whole.zero_dates += page.zero_dates
    whole.size_in_bytes += page.size_in_bytes
    whole.cursor = page.cursor
    return whole


class Pager:
    """Reads one root relation in pages, whose size it adapts to the weight of the records."""

    def __init__(self, root: Root, page_size: int, tag_page: TagPage | None = None) -> None:
        self._root = root
        self._sessions = {relation.db for relation in root.family()}
        self._tag_page = tag_page
        self._largest = page_size
        self.gives_columns = False
        may_be_huge = any(column.is_large for relation in root.family() for column in relation.shown)
        # Follows the size of the finished records, so that a page stays near PAGE_BYTES.
        self._size = min(page_size, CAUTIOUS_PAGE_ROWS) if may_be_huge else page_size

    def in_range(self, keys: KeySet, lower: Bound, upper: Bound) -> Iterator[Page]:
        """Read the keys in (lower, upper]. A page's cursor is its last key."""
        # Without an index, a page that is open at one end would sort all the rest.
        bounds = [] if keys.is_indexed else keys.page_bounds(self._largest, lower, upper)
        for end in (*bounds, upper):
            has_more = True
            while has_more:
                try:
                    page, has_more = self._read(keys.between(lower, end), self._size)
                except TooHeavyError:
                    continue
                except BadRowError:
                    lower, has_more = yield from self._read_around_bad_rows(keys, lower, end)
                    continue
                if page.keys:
                    page.cursor = lower = page.keys[-1]
                    yield page

    def from_the_start(self, first_size: int) -> Iterator[Page]:
        """Read from the first key without finding page bounds, for a reader that stops soon."""
        self._size = min(self._size, first_size)
        return self.in_range(replace(self._root.keys(), is_indexed=True), None, None)

    def of_keys(self, keys: Sequence[Key]) -> Iterator[Page]:
        """Read a list of keys. A page's cursor is the last key that it visited."""
        at = 0
        while wanted := keys[at : at + self._size]:
            try:
                page, visited = self._first_page_of(wanted)
            except TooHeavyError:
                continue
            at += visited
            yield page

    def _read_around_bad_rows(
        self, keys: KeySet, lower: Bound, upper: Bound
    ) -> Generator[Page, None, tuple[Bound, bool]]:
        """Read by key the rows of a page that failed. Return the last key, and whether more follow."""
        # Cover all that the failed read did, so that no range is scanned again for each bad row in it.
        left, last, is_found = self._size + 1, lower, False
        for candidates in keys.candidates(self._largest, lower, upper):
            for page in self.of_keys(candidates):
                left -= page.size
                is_found |= bool(page.invalid)
                if page.keys:
                    page.gone = []
                    yield page
            last = candidates[-1]
            if left <= 0:
                break
        if not is_found:
            self._refuse_hidden_bad_row(keys.between(lower, last if left <= 0 else upper))
        return last, left <= 0

    def _refuse_hidden_bad_row(self, chosen: Conditions) -> None:
        """Fail if a query's own WHERE drops a row for a bad value. No key is left by which to reject it."""
        root = self._root
        with root.blamed():
            root.db.rows(sql(f"SELECT COUNT(*) FROM {root.origin.sql}", where(*chosen)))

    def _first_page_of(self, keys: Sequence[Key]) -> tuple[Page, int]:
        """Read the keys, by halves if a row is bad. Return a page, and how many keys it has visited."""
        whole, visited, seen = Page([], []), 0, set[Key]()
        for some, outcome in halving(keys, self._among, BadRowError):
            page = self._invalid(some[0], outcome) if isinstance(outcome, BadRowError) else outcome
            found = set(page.keys or ())
            page.gone, page.cursor = [key for key in some if key not in found], some[-1]
            if len(some) == len(keys):
                return page, len(keys)
            # Two spellings of a key may find one row.
            if len(whole.invalid) >= MAX_BAD_ROWS or not seen.isdisjoint(found):
                break
            if page.columns:
                page.records, page.columns = page.columns.records(), None
            whole, visited = extend_page(whole, page), visited + len(some)
            seen |= found
        return whole, visited

    def _among(self, keys: Sequence[Key]) -> Page:
        return self._read([self._root.key.among(keys)], None)[0]

    def _invalid(self, key: Key, error: BadRowError) -> Page:
        """Return a page that rejects one key."""
        root = self._root
        with root.blamed():
            # The row may spell its key otherwise.
            own = min(KeySet(root.db, root.key, root.origin.sql).among([key]), default=key)
        return Page([{}], [own], invalid={0: error.reason()}, dependency_tags=[[]] if self._tag_page else [])

    def _read(self, conditions: Conditions, size: int | None) -> tuple[Page, bool]:
        """Return a page, and whether more follow. Raise TooHeavyError after lowering the page size."""
        db, read = self._root.db, partial(self._read_now, conditions, size)
        try:
            # One statement is a snapshot by itself.
            result = db.in_snapshot(read) if self._root.children or self._tag_page else read()
        except BadRowError:
            # Reset the count, or the next page would seem heavier than it is.
            self._take_bytes_read()
            raise
        if not result:
            raise TooHeavyError
        return result

    def _take_bytes_read(self) -> int:
        return sum(db.take_bytes_read() for db in self._sessions)

    def _read_now(self, conditions: Conditions, size: int | None) -> tuple[Page, bool] | None:
        """Do the work of `_read` in the current snapshot. Return None if the page is too heavy."""
        root, db = self._root, self._root.db
        # One row more shows whether the range goes on, and whether the last key repeats.
        limit = db.limit(size + 1) if size else ""
        with root.blamed():
            rows = read_rows(root, conditions, f" ORDER BY {root.key.order}{limit}")
        if any(row[at] is None for at in root.key_positions for row in rows):
            raise root.bad_key(None)
        keys = root.key.texts(rows, root.key_positions)
        if len(set(keys)) < len(keys):
            raise root.bad_key(Counter(keys).most_common(1)[0][0])
        wanted = rows[:size]
        shared = SharedBytes(MAX_SHARED_BYTES if self._size > 1 else math.inf)
        fetched = PageRows()
        fetched.add(root, wanted)
        builder, lost = RecordBuilder(shared, fetched), lost_characters(root, wanted)
        in_columns = self.gives_columns and not (self._tag_page or lost)
        try:
            columns = builder.columns(root, wanted) if in_columns else None
            records = builder.build(root, wanted) if columns is None else []
            page = Page(records, keys[:size], zero_dates=builder.zero_dates, children=builder.children)
            page.columns, page.invalid = columns, builder.invalid(records) | lost
            if self._tag_page and wanted:
                page.dependency_tags = self._tag_page(keys[:size], fetched)
        except TooHeavyError:
            page = None
        except RecursionError:
            raise BadRowError(
                root, "it is nested too deeply. Mend it, or select it as text.", "JSON"
            ) from None
        if wanted:
            weight = max(1, self._take_bytes_read() + shared.total)
            fitting = PAGE_BYTES * len(wanted) // weight
            if page:
                page.size_in_bytes = weight
            self._size = max(1, min(fitting, self._size * GROWTH, self._largest))
        return (page, len(rows) > len(wanted)) if page else None
