"""The row-hash cache of a search target, stored as entries of the ledger."""

import binascii
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from rowferry.errors import with_retries
from rowferry.model.schema import Record
from rowferry.targets.search.engine import IDS_AT_ONCE, NOT
from rowferry.targets.search.managed.ledger import SearchLedger

_KIND = "page"
# The ledger does not declare this field, so it is indexed as text. Each anchor is one word.
_ANCHORS = "anchors"
_ENTRIES_AT_ONCE = 20


class SearchRowHashStore:
    def __init__(self, ledger: SearchLedger) -> None:
        self._ledger = ledger

    def put(self, token: str, entries: Mapping[str, bytes], anchors: Sequence[str]) -> None:
        texts = {slot: binascii.b2a_base64(entry, newline=False).decode() for slot, entry in entries.items()}
        common = {"token": token, _ANCHORS: anchors}
        self._ledger.put(_KIND, {f"{token} {slot}": common | {"reason": texts[slot]} for slot in texts})

    def get(self, token: str, slots: Sequence[str]) -> Iterator[bytes]:
        for at in range(0, len(slots), _ENTRIES_AT_ONCE):
            names = [f"{token} {slot}" for slot in slots[at : at + _ENTRIES_AT_ONCE]]
            yield from _decoded(self._ledger.get(_KIND, names))

    def about(self, anchors: Sequence[str]) -> list[bytes]:
        shares = (anchors[at : at + IDS_AT_ONCE] for at in range(0, len(anchors), IDS_AT_ONCE))
        searches = (partial(self._ledger.find, _KIND, {_ANCHORS: share}) for share in shares)
        return [entry for search in searches for entry in _decoded(with_retries(search))]

    def keep_only(self, token: str) -> None:
        with_retries(lambda: self._ledger.remove(_KIND, {NOT + "token": [token]}))


def _decoded(entries: Iterable[Record]) -> Iterator[bytes]:
    for entry in entries:
        try:
            yield binascii.a2b_base64(str(entry.get("reason")))
        except ValueError:
            continue
