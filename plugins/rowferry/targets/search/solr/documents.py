"""Documents, in Solr's API."""

from collections.abc import Collection, Iterator, Sequence

from rowferry.json_text import to_json
from rowferry.schema import Field, Record
from rowferry.tally import Reject
from rowferry.targets.search.encoding import FINGERPRINT, Encoded, Encoder
from rowferry.targets.search.engine import IDS_AT_ONCE, Filters, Fingerprints
from rowferry.targets.search.solr import encoding
from rowferry.targets.search.solr.client import Client

_ONLY_PARENTS = f"*:* -{encoding.IS_CHILD}:true"
_SEAL = f"id,{FINGERPRINT}"
# Solr visits every matching document for each page, so the ids of a large collection need large pages.
_IDS_IN_A_PAGE = 50_000


class SolrDocuments:
    def __init__(self, client: Client) -> None:
        self._client = client

    def encoder(self, schema: Field) -> Encoder:
        return encoding.encoder(schema)

    def send(self, index: str, documents: Sequence[Encoded]) -> list[Reject]:
        self._client.update(index, b"[%b]" % b",".join([document.body for document in documents]))
        return []

    def delete(self, index: str, ids: Collection[str]) -> None:
        if ids:
            self._client.update(index, to_json({"delete": list(ids)}))

    def fingerprints(self, index: str, ids: Sequence[str]) -> Fingerprints:
        found: Fingerprints = {}
        for some in _requests(ids):
            found |= _fingerprints_of(self._client.realtime_get(index, some, _SEAL))
        return found

    def refresh(self, index: str) -> None:
        self._client.commit(index)

    def show(self, index: str) -> None:
        self._client.commit(index, soft=True)

    def count(self, index: str, filters: Filters | None = None) -> int:
        return int(self._client.search(index, fq=_filter_queries(filters), rows=0)["response"]["numFound"])

    def scan(self, index: str, filters: Filters | None = None) -> Iterator[list[str]]:
        for found in self._scan(index, filters, "id", _IDS_IN_A_PAGE):
            yield [document["id"] for document in found]

    def scan_fingerprints(self, index: str) -> Iterator[Fingerprints]:
        return map(_fingerprints_of, self._scan(index, None, _SEAL, _IDS_IN_A_PAGE))

    def search(self, index: str, filters: Filters) -> Iterator[list[Record]]:
        return self._scan(index, filters, "*", IDS_AT_ONCE)

    def _scan(self, index: str, filters: Filters | None, fields: str, rows: int) -> Iterator[list[Record]]:
        queries, cursor = _filter_queries(filters), "*"
        while True:
            answer = self._client.search(
                index, fq=queries, fl=fields, sort="id asc", rows=rows, cursorMark=cursor
            )
            found = answer["response"]["docs"]
            for at in range(0, len(found), IDS_AT_ONCE):
                yield found[at : at + IDS_AT_ONCE]
            if len(found) < rows:
                return
            cursor = answer["nextCursorMark"]


def _fingerprints_of(documents: list[Record]) -> Fingerprints:
    return {document["id"]: document.get(FINGERPRINT) for document in documents}


def _filter_queries(filters: Filters | None) -> list[str]:
    queries = []
    for name, values in (filters or {}).items():
        # One character that no value holds.
        all_text = "".join(values)
        separator = next(mark for mark in map(chr, (44, 124, *range(0xE000, 0xF900))) if mark not in all_text)
        queries.append(f"{{!terms f={name} cache=false separator='{separator}'}}{separator.join(values)}")
    return queries or [_ONLY_PARENTS]


def _requests(ids: Sequence[str]) -> Iterator[list[str]]:
    """Few and short enough for Solr's limit of 2 MB on a form."""
    some: list[str] = []
    length = 0
    for id in filter(None, ids):
        some.append(id)
        length += len(id)
        if len(some) == IDS_AT_ONCE or length > 100_000:
            yield some
            some, length = [], 0
    if some:
        yield some
