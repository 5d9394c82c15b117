"""The row-hash cache: a reconcile need not build or compare a document while its row is unchanged.

1. A split of a rebuild or reconcile stores entries: each row's hash, and the fingerprint of its document.
2. The next reconcile looks those hashes up. A row with a known one is neither built nor compared.
3. `verify` compares the run's entries with the fingerprints that the index lists, and mends what differs.

An entry says what a row gives, never what the index holds. So it can be lost, but it can't go stale.
A Python step may give another document for the same row, so there every document is built, and is hashed in
place of its row.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from itertools import compress, count, islice

import msgspec
from xxhash import xxh3_64_hexdigest, xxh32_intdigest

from rowferry.core.compare import FingerprintSet
from rowferry.core.context import JobContext
from rowferry.core.documents import BuiltPage, build
from rowferry.core.pending import Pending
from rowferry.core.task_messages import Plan, SplitResult
from rowferry.errors import PermanentError, RowferryError
from rowferry.model.modes import Mode
from rowferry.run.loading.fingerprint_search import FingerprintSearch, fingerprints_of, pass_over
from rowferry.run.loading.row_hashes import RowHasher, of_documents
from rowferry.sources.base import Page
from rowferry.targets.base import RowHashStore

log = logging.getLogger(__name__)

# Fewer rows are compared in seconds, and are not worth a cache.
MIN_ROWS = 50_000
# One id in this many is an anchor, by which the next run finds an entry although its pages end elsewhere.
_ANCHOR_EVERY = 256
# Entries that are stored at once share their anchors, so that one search finds them all.
_ENTRIES_AT_ONCE, _BYTES_AT_ONCE = 16, 500_000
_MAX_REJECTS = 10_000
# So many rows lie between two checks for damage, each of a sample. A smaller share is left to `verify`.
_ROWS_BETWEEN_CHECKS, _SAMPLE_SIZE, _DAMAGED_SHARE = 10_000, 50, 0.01

_pack = msgspec.msgpack.Encoder().encode
# Ids, the hashes of their rows, and the fingerprints of their documents.
_Entry = tuple[list[str], list[int], list[int]]
_unpack = msgspec.msgpack.Decoder(_Entry).decode


def is_usable(ctx: JobContext, plan: Plan) -> bool:
    """Tell whether a run of all rows can use the cache. A new ledger must not hide the loss of rejects."""
    if not (ctx.aliased and ctx.lookup and plan.mode in (Mode.RECONCILE, Mode.REBUILD)):
        return False
    had_rejects = plan.before and plan.before.position and plan.before.position.rejects
    return not had_rejects or bool((rejects := ctx.rejects(plan.generation)) and rejects.exists())


class RowHashCache:
    """One split's use of the cache. Without `search`, as in a rebuild, it is only filled."""

    def __init__(
        self,
        ctx: JobContext,
        plan: Plan,
        generation: str,
        split: int,
        pending: Pending,
        search: FingerprintSearch | None,
    ) -> None:
        """`pending` is that of the split's checkpoint, which counts the entries."""
        assert ctx.aliased
        store = ctx.aliased.row_hashes(generation)
        self._ctx = ctx
        self._hasher = None if ctx.pipeline.has_python else RowHasher(ctx)
        self._reader = _EntryReader(ctx, generation, store, search) if search else None
        self._writer = _EntryWriter(store, plan.token, split, pending)
        # Of the page that is being built: each row's hash, and the fingerprints that were known.
        self._hashes: dict[str, int] = {}
        self._known: dict[str, int] = {}

    def build(self, pages: Iterable[Page]) -> Iterator[BuiltPage]:
        """Build the pages, less the documents that are known."""
        for built in build(self._ctx, map(self._unknown_part, pages)):
            built.stats.read += len(self._known)
            built.stats.unchanged += len(self._known)
            built.pending.row_hashes = self._hashes
            # A rebuild takes the fingerprints from its writer.
            if self._reader:
                fingerprints = fingerprints_of(self._ctx, built)
                built.pending.fingerprints = self._known | fingerprints
                if not self._hasher:
                    pass_over(built, self._look_up(of_documents(fingerprints)))
            yield built

    def add(self, page: Pending) -> None:
        """Cache a page that the target has acknowledged."""
        hashes = page.row_hashes if self._hasher else of_documents(page.fingerprints)
        self._writer.add(hashes, page.fingerprints)

    def before_checkpoint(self) -> None:
        """Store the pages that `verify` has to compare, since a retry will not read them again."""
        if self._reader:
            self._writer.flush()

    def finish(self) -> None:
        self._writer.flush()

    def _unknown_part(self, page: Page) -> Page:
        """Return the page without its known rows, as records."""
        self._hashes, self._known = {}, {}
        if self._hasher and page.keys and not (page.invalid or self._writer.has_failed):
            ids = list(map(self._ctx.ids.encode, page.keys))
            self._hashes = self._hasher.of(ids, page)
            self._known = self._look_up(self._hashes)
        if self._known and len(self._known) == page.size:
            return replace(page, keys=[], records=[], dependency_tags=[], columns=None)
        if page.columns:
            page = replace(page, records=page.columns.records(), columns=None)
        if not self._known:
            return page
        is_unknown = [id not in self._known for id in ids]
        return replace(
            page,
            keys=list(compress(page.keys or (), is_unknown)),
            records=list(compress(page.records, is_unknown)),
            dependency_tags=list(compress(page.dependency_tags, is_unknown)),
        )

    def _look_up(self, hashes: dict[str, int]) -> dict[str, int]:
        if not (self._reader and hashes) or self._writer.has_failed:
            return {}
        if known := self._reader.known(hashes):
            self._writer.is_needed = True
        return known


class _EntryReader:
    """Finds a page's rows in earlier runs' entries."""

    def __init__(
        self, ctx: JobContext, generation: str, store: RowHashStore, search: FingerprintSearch
    ) -> None:
        rejects = ctx.rejects(generation)
        assert rejects
        self._store, self._search = store, search
        self._rejected = {id for id, _ in islice(rejects.all(), _MAX_REJECTS)}
        # Of the entries that were fetched last, which mostly hold the next pages too.
        self._ids: set[str] = set()
        self._fingerprints: dict[int, int] = {}
        self._unchecked_rows, self._is_damaged = _ROWS_BETWEEN_CHECKS, False

    def known(self, hashes: dict[str, int]) -> dict[str, int]:
        """Return the fingerprints of the rows that may be left to `verify`."""
        known = self._among_fetched(hashes)
        if len(known) < len(hashes):
            lacking = [id for id in hashes if id not in self._ids]
            # A few new rows between old ones are in no entry.
            if lacking and lacking[-1] == next(reversed(hashes)) and self._fetch(lacking):
                known |= self._among_fetched(hashes)
        for id in self._rejected & known.keys():
            del known[id]
        return self._undamaged(known) if known else known

    def _among_fetched(self, hashes: dict[str, int]) -> dict[str, int]:
        cached = self._fingerprints
        return {id: cached[row_hash] for id, row_hash in hashes.items() if row_hash in cached}

    def _fetch(self, ids: list[str]) -> bool:
        """Fetch the entries that have one of the ids as an anchor, and tell whether there are any."""
        if entries := list(_unpacked(self._store.about(_anchors(ids)))):
            self._ids, self._fingerprints = set(), {}
        for held, hashes, fingerprints in entries:
            self._ids.update(held)
            self._fingerprints.update(zip(hashes, fingerprints, strict=False))
        return bool(entries)

    def _undamaged(self, known: dict[str, int]) -> dict[str, int]:
        """Leave out what the index lacks while that is much, since `verify` would mend it in one task."""
        self._unchecked_rows += len(known)
        if not self._is_damaged and self._unchecked_rows >= _ROWS_BETWEEN_CHECKS:
            sample = dict(islice(known.items(), 0, None, len(known) // _SAMPLE_SIZE + 1))
            self._unchecked_rows, self._is_damaged = 0, self._search.held(sample) != sample
        if not self._is_damaged:
            return known
        held = self._search.held(known)
        self._is_damaged = len(known) - len(held) >= _DAMAGED_SHARE * len(known)
        return held


class _EntryWriter:
    """Stores an entry for each page, several at once and in a thread: making the ledger may take seconds."""

    def __init__(self, store: RowHashStore, token: str, split: int, pending: Pending) -> None:
        self._store, self._token, self._split, self._pending = store, token, split, pending
        self._waiting: list[bytes] = []
        self._anchors: list[str] = []
        self._sent: list[bytes] = []
        self._storing: Future[None] | None = None
        # Whether rows were left to `verify`, which must then notice an entry that is missing.
        self.is_needed = False
        self.has_failed = False

    def add(self, hashes: dict[str, int], fingerprints: dict[str, int]) -> None:
        if ids := list(filter(fingerprints.__contains__, hashes)):
            self._waiting.append(_pack((ids, [*map(hashes.get, ids)], [*map(fingerprints.get, ids)])))
            self._anchors += _anchors([*ids[::_ANCHOR_EVERY], ids[-1]])
        if len(self._waiting) >= _ENTRIES_AT_ONCE or sum(map(len, self._waiting)) >= _BYTES_AT_ONCE:
            self._send()

    def flush(self) -> None:
        """Return once all that was added is stored."""
        self._send()
        self._wait()

    def _send(self) -> None:
        self._wait()
        entries, anchors, self._waiting, self._anchors = self._waiting, self._anchors, [], []
        slots = (f"{self._split}.{number}" for number in count(self._pending.cache_entries))
        if entries and not self.has_failed:
            put = partial(self._store.put, self._token, dict(zip(slots, entries, strict=False)), anchors)
            pool = ThreadPoolExecutor(1, thread_name_prefix="rowferry-cache")
            self._storing = pool.submit(copy_context().run, put)
            pool.shutdown(wait=False)
        self._sent = entries

    def _wait(self) -> None:
        """Count the entries that were sent last, once they are stored or known to be lost."""
        try:
            if self._storing:
                self._storing.result()
        except RowferryError as error:
            # A retry resumes from the last checkpoint, whose entries are all stored.
            if self.is_needed and not isinstance(error, PermanentError):
                raise
            log.warning(
                "The next reconcile will build every document, since no row hashes can be cached: %s", error
            )
            self.has_failed = True
        if self.is_needed or not self.has_failed:
            self._pending.cache_entries += len(self._sent)
            self._pending.cache_digest += sum(map(xxh32_intdigest, self._sent))
        self._storing, self._sent = None, []


def cached_fingerprints(row_hashes: RowHashStore, splits: Sequence[SplitResult]) -> FingerprintSet | None:
    """Return what the splits expect the index to hold, or None if an entry is missing or altered."""
    cached, digest = FingerprintSet(), 0
    for split in splits:
        slots = [f"{split.number}.{page}" for page in range(split.pending.cache_entries)]
        for entry in row_hashes.get(split.token, slots):
            digest += xxh32_intdigest(entry)
            for ids, _, fingerprints in _unpacked([entry]):
                cached.add(dict(zip(ids, fingerprints, strict=False)))
    return cached if digest == sum(split.pending.cache_digest for split in splits) else None


def _unpacked(packed: Iterable[bytes]) -> Iterator[_Entry]:
    for entry in packed:
        try:
            yield _unpack(entry)
        except msgspec.DecodeError:
            continue


def _anchors(ids: list[str]) -> list[str]:
    return [xxh3_64_hexdigest(id.encode()) for id in ids]
