"""The two ways to compare with a target: get by id, and a diff of two sets of ids with fingerprints."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from random import Random

from rowferry.core.context import JobContext
from rowferry.core.ownership import Ownership
from rowferry.model.batch import Batch
from rowferry.targets.base import Difference
from rowferry.util.id_set import IdSet

# If this share of a sample differs, so many documents are sent without comparing.
SAMPLE_SIZE, NEARLY_ALL, SKIPPED_DOCUMENTS = 150, 0.9, 3000
# A run counts exactly until it has found so many documents in a row, nearly all of which differ.
BACKLOG_DOCUMENTS = 4000


def compare(ctx: JobContext, generation: str, batch: Batch) -> dict[str, Difference]:
    """Return the batch's documents that are missing or stale, and the job's own that should be absent."""
    extra = Ownership(ctx, generation).among(batch.absent)
    return dict.fromkeys(extra, Difference.EXTRA) | missing_or_stale(ctx, generation, batch)


def missing_or_stale(ctx: JobContext, generation: str, batch: Batch) -> dict[str, Difference]:
    """Get the batch's ids from the target, and return those that differ. A reject always does."""
    target, wanted = ctx.comparable, [*batch.ids, *(id for id, _ in batch.rejects)]
    if not (target and wanted):
        return {}
    if batch.fingerprints is None:
        batch.fingerprints = target.compute_fingerprints(ctx.pipeline.built_schema, batch)
    held = target.fingerprints_of(generation, wanted)
    return {
        id: Difference.STALE if id in held else Difference.MISSING
        for id in wanted
        if id not in batch.fingerprints or held.get(id) != batch.fingerprints[id]
    }


class Sampling:
    """Compares only samples of large pages while nearly all documents differ, since that saves no write."""

    def __init__(self, after: int = SAMPLE_SIZE) -> None:
        """Sampling starts once whole pages with `after` documents in all have nearly all differed."""
        self._after = after
        self._streak = self._skips_left = 0

    def to_send(self, batch: Batch, differing: Callable[[Batch], Collection[str]]) -> Collection[str]:
        """Return the ids that differ, or all of them if the samples say that nearly all do."""
        if batch.size < SAMPLE_SIZE:
            return differing(batch)
        if self._streak >= self._after and self._skips_left < batch.size:
            sample = batch.only(set(Random(0).sample(batch.ids, SAMPLE_SIZE)))
            is_alike = len(differing(sample)) >= NEARLY_ALL * SAMPLE_SIZE
            self._skips_left = max(SKIPPED_DOCUMENTS, batch.size) if is_alike else 0
        if self._skips_left >= batch.size:
            self._skips_left -= batch.size
            return set(batch.visited)
        found = differing(batch)
        self._streak = self._streak + batch.size if len(found) >= NEARLY_ALL * batch.size else 0
        return found


class FingerprintSet:
    """Ids with their fingerprints. They may be too many for memory."""

    def __init__(self, chunks: Iterable[Mapping[str, int | None]] = ()) -> None:
        self._pairs = IdSet()
        for fingerprints in chunks:
            self.add(fingerprints)

    def add(self, fingerprints: Mapping[str, int | None]) -> None:
        self._pairs.add([f"{fingerprint} {id}" for id, fingerprint in fingerprints.items()])

    def differences(self, other: "FingerprintSet") -> tuple[Iterator[list[str]], Iterator[list[str]]]:
        """List each side's ids that the other side lacks, or has with another fingerprint."""
        ours, theirs = self._pairs.differences(other._pairs)
        return _ids_in(ours), _ids_in(theirs)


def _ids_in(pairs: IdSet) -> Iterator[list[str]]:
    return ([pair.partition(" ")[2] for pair in some] for some in pairs.chunks())
