"""Sending documents in bounded requests, and isolating those that the engine refuses."""

from collections.abc import Iterator, Mapping, Sequence

from rowferry.errors import RefusedError
from rowferry.model.batch import Batch
from rowferry.model.stats import Rejection
from rowferry.targets.search.encoding import Encoded, Encoder
from rowferry.targets.search.engine import Documents, Fingerprints

REQUEST_BYTES = 5_000_000
_BAD_DOCUMENT, _TOO_LARGE = 400, 413
_TRIES = 3
_PASSED_OVER = (
    "the engine acknowledged it, and did not keep it; see the index's ingest pipeline or update chain"
)


def encode(
    encoder: Encoder, batch: Batch, known: Mapping[str, Encoded] | None = None
) -> tuple[list[Encoded], list[Rejection]]:
    """Encode a batch. Return the documents to send, and the rejects, those of the batch included."""
    encoded, rejects = [], list(batch.rejects)
    for id, document in zip(batch.ids, batch.documents, strict=True):
        try:
            encoded.append((known and known.get(id)) or encoder(id, document))
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            rejects.append(Rejection(id, str(error)))
    return encoded, rejects


def send(engine: Documents, index: str, documents: Sequence[Encoded]) -> list[Rejection]:
    """Send documents in requests of bounded size, and return those that the engine refuses."""
    return [reject for request in in_requests(documents) for reject in _send_or_halve(engine, index, request)]


def send_and_read_back(engine: Documents, index: str, documents: Sequence[Encoded]) -> list[Rejection]:
    """Send documents, read their fingerprints back, and reject those that the engine did not keep.

    A shared index's ingest pipeline or update chain may drop a write silently. Another run may also write
    just after this one, so a document is rejected only if it is unchanged after each of several tries.
    """
    rejects: list[Rejection] = []
    first: Fingerprints | None = None
    for _ in range(_TRIES):
        rejects += (refused := send(engine, index, documents))
        refused_ids = {reject.id for reject in refused}
        held = engine.fingerprints(index, [each.id for each in documents])
        first = held if first is None else first
        documents = [
            each
            for each in documents
            if each.id not in refused_ids and first.get(each.id) == held.get(each.id) != each.fingerprint
        ]
    return rejects + [Rejection(each.id, _PASSED_OVER) for each in documents]


def in_requests(documents: Sequence[Encoded]) -> Iterator[Sequence[Encoded]]:
    """Split documents into groups of at most REQUEST_BYTES. A larger document goes alone."""
    start = size = 0
    for at, document in enumerate(documents):
        if size and size + len(document.body) > REQUEST_BYTES:
            yield documents[start:at]
            start, size = at, 0
        size += len(document.body)
    if size:
        yield documents[start:]


def _send_or_halve(engine: Documents, index: str, documents: Sequence[Encoded]) -> list[Rejection]:
    try:
        return engine.send(index, documents)
    except RefusedError as error:
        if error.status not in (_BAD_DOCUMENT, _TOO_LARGE):
            raise
        if len(documents) == 1:
            size = f"{len(documents[0].body):,} bytes are more than the server takes in one request"
            return [Rejection(documents[0].id, size if error.status == _TOO_LARGE else error.reason)]
    half = len(documents) // 2
    return _send_or_halve(engine, index, documents[:half]) + _send_or_halve(engine, index, documents[half:])
