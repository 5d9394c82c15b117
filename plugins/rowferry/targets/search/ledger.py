"""A small side index, where splits note rejects and ids to delete. It is made when first needed."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from xxhash import xxh3_128_hexdigest

from rowferry.errors import PermanentError, TransientError, patiently
from rowferry.schema import Field, Kind, Record
from rowferry.tally import Reject
from rowferry.targets.search import bulk
from rowferry.targets.search.cluster import RefusedError
from rowferry.targets.search.engine import Engine, Filters, to_json

T = TypeVar("T")

_SCHEMA = Field(
    Kind.OBJECT,
    {name: Field(Kind.KEYWORD) for name in ("generation", "kind", "token")}
    | {name: Field(Kind.STORED) for name in ("document", "reason")},
)
_NOT_FOUND = 404


class SearchLedger:
    """One generation's entries. Each change is visible to searches when its call returns."""

    def __init__(self, engine: Engine, index: str, owner: str, generation: str) -> None:
        self._engine = engine
        self._index = index
        self._owner = owner
        self._generation = generation
        self._creating = threading.Lock()
        self._was_created = False

    def note_rejects(self, token: str, rejects: Iterable[Reject]) -> None:
        self._note(
            {
                self._entry_id("reject", id): {
                    "kind": "reject",
                    "token": token,
                    "document": id,
                    "reason": reason,
                }
                for id, reason in rejects
            }
        )

    def note_deletions(self, token: str, ids: Iterable[str]) -> None:
        self._note(
            {self._entry_id(token, id): {"kind": "delete", "token": token, "document": id} for id in ids}
        )

    def deletions(self, token: str) -> Iterator[list[str]]:
        for entries in self._search(self._filters("delete", token)):
            yield [entry["document"] for entry in entries]

    def count_deletions(self, token: str) -> int:
        return self._count(self._filters("delete", token))

    def count_rejects(self) -> int:
        return self._count(self._filters("reject"))

    def rejects(self) -> Iterator[Reject]:
        for entries in self._search(self._filters("reject")):
            yield from (Reject(entry["document"], entry["reason"]) for entry in entries)

    def rejected_among(self, ids: Sequence[str]) -> set[str]:
        by_entry = {self._entry_id("reject", id): id for id in ids}
        found: list[str] = self._or_empty(
            lambda: list(self._engine.fingerprints(self._index, list(by_entry))), []
        )
        return {by_entry[entry] for entry in found}

    def forget_rejects(self, ids: Iterable[str]) -> None:
        if known := self.rejected_among(list(ids)):
            self._remove([[self._entry_id("reject", id) for id in known]])

    def close_run(self, token: str, *, visited_all: bool) -> None:
        self._remove_matching(self._filters("delete", token))
        if visited_all:
            self._remove(
                [self._entry_id("reject", entry["document"]) for entry in entries if entry["token"] != token]
                for entries in self._search(self._filters("reject"))
            )

    def forget_deletions(self, keep: Callable[[str], bool]) -> None:
        self._remove(
            [
                self._entry_id(entry["token"], entry["document"])
                for entry in entries
                if not keep(entry["token"])
            ]
            for entries in self._search(self._filters("delete"))
        )

    def clear(self) -> None:
        self._remove_matching({"generation": [self._generation]})

    def _entry_id(self, *parts: str) -> str:
        return xxh3_128_hexdigest(to_json([self._generation, *parts]))

    def _filters(self, kind: str, token: str | None = None) -> Filters:
        return {"generation": [self._generation], "kind": [kind]} | ({"token": [token]} if token else {})

    def _note(self, entries: dict[str, Record]) -> None:
        if not entries:
            return
        with self._creating:
            if not self._was_created:
                mark = to_json({"owner": self._owner}).decode()
                self._engine.create(self._index, _SCHEMA, mark, is_ledger=True)
                self._was_created = True
        encoder = self._engine.encoder(_SCHEMA)
        documents = [encoder(id, entry | {"generation": self._generation}) for id, entry in entries.items()]

        def send() -> list[Reject]:
            try:
                return bulk.send(self._engine, self._index, documents)
            except RefusedError as error:
                # Another split is still creating it.
                raise (TransientError(str(error)) if error.status == _NOT_FOUND else error) from None

        if refused := patiently(send):
            raise PermanentError(f"The ledger '{self._index}' refused an entry: {refused[0].reason}")
        self._engine.refresh(self._index)

    def _count(self, filters: Filters) -> int:
        return self._or_empty(lambda: self._engine.count(self._index, filters), 0)

    def _search(self, filters: Filters) -> Iterator[list[Record]]:
        return self._engine.search(self._index, filters) if self._count(filters) else iter(())

    def _remove_matching(self, filters: Filters) -> None:
        if self._count(filters):
            self._remove(self._engine.ids(self._index, filters))

    def _remove(self, chunks: Iterable[list[str]]) -> None:
        removed = False
        for entry_ids in filter(None, chunks):
            self._engine.delete(self._index, entry_ids)
            removed = True
        if removed:
            self._engine.refresh(self._index)

    @staticmethod
    def _or_empty(read: Callable[[], T], empty: T) -> T:
        try:
            return read()
        except RefusedError as error:
            if error.status != _NOT_FOUND:
                raise
            return empty
