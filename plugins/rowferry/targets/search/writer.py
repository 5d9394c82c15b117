"""Sending a batch to an index, and accounting for every document of it."""

from collections.abc import Callable, Sequence
from threading import Lock

from rowferry.model.batch import Batch
from rowferry.model.stats import Rejection
from rowferry.targets.base import WriteResult
from rowferry.targets.search import bulk
from rowferry.targets.search.encoding import Encoded, Encoder
from rowferry.targets.search.engine import Documents

Send = Callable[[Documents, str, Sequence[Encoded]], list[Rejection]]


class SearchWriter:
    """Encodes and sends the batches of one split."""

    concurrency = 2
    resumes = True

    def __init__(
        self,
        documents: Documents,
        latest_encoder: Callable[[], Encoder],
        index: str,
        send: Send,
        before_send: Callable[[Batch], None],
        *,
        is_as_compared: Callable[[], bool],
    ) -> None:
        """`is_as_compared` tells whether the encoder is the plain one, whose results a batch may hold."""
        self._is_as_compared = is_as_compared
        self._documents = documents
        self._latest_encoder = latest_encoder
        self._encoder = latest_encoder()
        self._index = index
        self._send = send
        self._before_send = before_send
        self._lock = Lock()

    def write(self, batch: Batch) -> WriteResult:
        known = batch.encoded if self._is_as_compared() else None
        encoded, rejects = bulk.encode(encoder := self._encoder, batch, known)
        self._before_send(batch)
        refused = self._send(self._documents, self._index, encoded)
        # The engine has typed a field by its first value, and may have coerced the others to fit.
        while (latest := self._renewed_encoder()) is not encoder:
            sent, encoder = {each.id: each for each in encoded}, latest
            encoded, rejects = bulk.encode(encoder, batch)
            self._withdraw([sent[id] for id in sent.keys() - {each.id for each in encoded}])
            same = {each.id for each in encoded if each == sent.get(each.id)}
            refused = [each for each in refused if each.id in same]
            if changed := [each for each in encoded if each.id not in same]:
                refused += self._send(self._documents, self._index, changed)
        result = WriteResult(written=len(encoded) - len(refused))
        result.fingerprints = {id: fingerprint for id, fingerprint, _ in encoded}
        result.reject(rejects + refused)
        return result

    def _renewed_encoder(self) -> Encoder:
        # One thread at a time, or an older mapping could replace a newer one.
        with self._lock:
            self._encoder = self._latest_encoder()
            return self._encoder

    def _withdraw(self, sent: Sequence[Encoded]) -> None:
        """Delete those of the documents that the index holds just as they were sent."""
        if sent:
            held = self._documents.fingerprints(self._index, [each.id for each in sent])
            self._documents.delete(
                self._index, [id for id, fingerprint, _ in sent if held.get(id) == fingerprint]
            )

    def finish(self) -> None:
        pass
