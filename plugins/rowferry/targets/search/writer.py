"""Sending a batch to a generation, and accounting for every document of it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from rowferry.batch import Batch
from rowferry.tally import Rejection, Tally
from rowferry.targets.base import Ledger, Load
from rowferry.targets.search import bulk
from rowferry.targets.search.encoding import Encoded, Encoder
from rowferry.targets.search.engine import Documents

Send = Callable[[Documents, str, Sequence[Encoded]], list[Rejection]]


class Notebook(Ledger, Protocol):
    """A ledger, as a writer needs it."""

    def note_rejects(self, token: str, rejects: Iterable[Rejection]) -> None: ...

    def flush(self) -> None: ...


class SearchWriter:
    concurrency = 2
    resumes = True

    def __init__(
        self, documents: Documents, encoder: Encoder, ledger: Notebook, load: Load, send: Send
    ) -> None:
        self._documents = documents
        self._ledger = ledger
        self._load = load
        self._send = send
        self._encoder = encoder

    def write(self, batch: Batch) -> Tally:
        encoded, rejects = bulk.encode(self._encoder, batch)
        refused = self._send(self._documents, self._load.generation, encoded)
        self._documents.delete(self._load.generation, batch.absent)
        rejects += refused
        self._ledger.note_rejects(self._load.token, rejects)
        rejected = {reject.id for reject in rejects}
        self._ledger.forget_rejects(id for id in batch.visited if id not in rejected)
        tally = Tally(written=len(encoded) - len(refused), deleted=len(batch.absent))
        tally.reject(rejects)
        return tally

    def finish(self) -> None:
        self._ledger.flush()
