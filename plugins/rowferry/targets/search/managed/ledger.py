"""The ledger: a side index, made on first use, for rejects, failed runs, stored jobs and row hashes."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeVar

from xxhash import xxh3_128_hexdigest

from rowferry.errors import PermanentError, RefusedError, SuppressStatus, TransientError, with_retries
from rowferry.model.schema import Field, Kind, Record
from rowferry.model.stats import Rejection
from rowferry.targets.search import bulk
from rowferry.targets.search.engine import NOT, Documents, Filters, Fingerprints, Generations, MetaKey
from rowferry.util.id_set import IdSet
from rowferry.util.json_text import to_json

T = TypeVar("T")

_SCHEMA = Field(
    Kind.OBJECT,
    {name: Field(Kind.KEYWORD) for name in ("generation", "kind", "token")}
    | {name: Field(Kind.STORED) for name in ("document", "reason")},
)
# A ledger of format 1 may hold entries of another kind, which are deleted with their generation.
_KIND = "reject"
_JOB = "job"
_NOT_FOUND = 404


class SearchLedger:
    """One generation's entries. Each change of a reject is searchable when its call returns."""

    def __init__(
        self, documents: Documents, generations: Generations, index: str, owner: str, generation: str
    ) -> None:
        self._documents = documents
        self._generations = generations
        self._index = index
        self._owner = owner
        self._generation = generation
        self._rejects = self._of(_KIND, {})
        self._creating = threading.Lock()
        self._was_created = False

    def exists(self) -> bool:
        return self._generations.find(self._index) is not None

    def store(self, token: str, rejections: Sequence[Rejection]) -> None:
        if entries := {id: {"token": token, "document": id, "reason": why} for id, why in rejections}:
            self.put(_KIND, entries, refreshes=True)
            self._has_entries = True

    def read_job(self) -> str | None:
        return next((entry.get("document") for entry in self.get(_JOB, [_JOB])), None)

    def store_job(self, text: str) -> None:
        self.put(_JOB, {_JOB: {"document": text}})

    def put(self, kind: str, entries: Mapping[str, Record], *, refreshes: bool = False) -> None:
        encoder = self._documents.encoder(_SCHEMA)
        common = {"generation": self._generation, "kind": kind}
        encoded = [encoder(self._entry_id(name, kind), common | entry) for name, entry in entries.items()]

        def send() -> None:
            self._create()
            try:
                if refused := bulk.send(self._documents, self._index, encoded):
                    raise PermanentError(f"The ledger '{self._index}' refused an entry: {refused[0].reason}")
                if refreshes:
                    self._documents.refresh(self._index)
            except RefusedError as error:
                # Another split is still creating the ledger, or it was deleted.
                self._was_created = False
                raise (TransientError(str(error)) if error.status == _NOT_FOUND else error) from None

        with_retries(send)

    def get(self, kind: str, names: Sequence[str]) -> list[Record]:
        entry_ids = [self._entry_id(name, kind) for name in names]
        return self._or_empty(lambda: list(self._documents.get(self._index, entry_ids).values()), [])

    def find(self, kind: str, filters: Filters) -> list[Record]:
        found = self._documents.search(self._index, self._of(kind, filters))
        return self._or_empty(lambda: [entry for entries in found for entry in entries], [])

    def remove(self, kind: str, filters: Filters) -> None:
        self._remove_all(self._of(kind, filters))

    def discard(self, kind: str, name: str) -> None:
        self._remove([[self._entry_id(name, kind)]])

    def count(self) -> int:
        count = self._count(self._rejects)
        # Another run may have stored the first reject since the last count.
        self._has_entries = vars(self).get("_has_entries") or count > 0
        return count

    def is_full(self) -> bool:
        return False

    def all(self) -> Iterator[Rejection]:
        for entries in self._entries():
            yield from (Rejection(entry["document"], entry["reason"]) for entry in entries)

    def ids(self, except_of: str | None = None) -> Iterator[list[str]]:
        if self.count():
            # A task may have died between removing an entry and refreshing.
            self._or_empty(lambda: self._documents.refresh(self._index), None)
        for entries in self._entries():
            yield [entry["document"] for entry in entries if entry["token"] != except_of]

    def among(self, ids: Sequence[str]) -> set[str]:
        if not (ids and self._has_entries):
            return set()
        by_entry = {self._entry_id(id): id for id in ids}
        none: Fingerprints = {}
        found = self._or_empty(lambda: self._documents.fingerprints(self._index, list(by_entry)), none)
        return {by_entry[entry] for entry in found}

    def forget(self, ids: Iterable[str]) -> set[str]:
        if known := self.among(list(ids)) if self._has_entries else set():
            self._remove([[self._entry_id(id) for id in known]])
        return known

    def clear(self) -> None:
        self._remove_all({"generation": [self._generation]})

    def clear_others(self, generations: Callable[[], list[str]]) -> None:
        """Remove the entries of other generations than these and its own. Their stored jobs stay."""
        known = {self._generation, *generations()}
        others = {NOT + "generation": sorted(known), NOT + "kind": [_JOB]}
        if self._count(others):
            entry_ids = with_retries(lambda: IdSet(self._documents.scan(self._index, others)))
            # Some may be those of a generation that was made meanwhile.
            if known >= {*generations()}:
                self._remove(entry_ids.chunks())

    @cached_property
    def _has_entries(self) -> bool:
        return self.count() > 0

    def _of(self, kind: str, filters: Filters) -> Filters:
        return {"generation": [self._generation], "kind": [kind], **filters}

    def _entry_id(self, name: str, kind: str = _KIND) -> str:
        return xxh3_128_hexdigest(to_json([self._generation, kind, name]))

    def _create(self) -> None:
        with self._creating:
            if not self._was_created:
                meta = {MetaKey.STATE: to_json({"owner": self._owner}).decode()}
                self._generations.create(self._index, _SCHEMA, meta, is_ledger=True)
                self._was_created = True

    def _count(self, filters: Filters) -> int:
        return self._or_empty(lambda: self._documents.count(self._index, filters), 0)

    def _entries(self) -> Iterator[list[Record]]:
        return self._documents.search(self._index, self._rejects) if self.count() else iter(())

    def _remove_all(self, filters: Filters) -> None:
        # A search finds only what was refreshed, which the row hashes of a failed run are not.
        self._or_empty(lambda: self._documents.refresh(self._index), None)
        if self._count(filters):
            self._remove(self._documents.scan(self._index, filters))

    def _remove(self, chunks: Iterable[list[str]]) -> None:
        def remove() -> None:
            for entry_ids in chunks:
                self._documents.delete(self._index, entry_ids)
            self._documents.refresh(self._index)

        self._or_empty(remove, None)

    @staticmethod
    def _or_empty(call: Callable[[], T], empty: T) -> T:
        with SuppressStatus(_NOT_FOUND):
            return call()
        return empty
