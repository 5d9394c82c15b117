"""Sending a batch to an index, and accounting for every document of it."""

from collections.abc import Callable, Sequence

from rowferry.batch import Batch
from rowferry.tally import Rejection, Tally
from rowferry.targets.search import bulk
from rowferry.targets.search.encoding import Encoded, Encoder
from rowferry.targets.search.engine import Documents

Send = Callable[[Documents, str, Sequence[Encoded]], list[Rejection]]


class SearchWriter:
    concurrency = 2
    resumes = True

    def __init__(self, documents: Documents, encoder: Encoder, index: str, send: Send) -> None:
        self._documents = documents
        self._encoder = encoder
        self._index = index
        self._send = send

    def write(self, batch: Batch) -> Tally:
        encoded, rejects = bulk.encode(self._encoder, batch)
        refused = self._send(self._documents, self._index, encoded)
        tally = Tally(written=len(encoded) - len(refused))
        tally.reject(rejects + refused)
        return tally

    def finish(self) -> None:
        pass
