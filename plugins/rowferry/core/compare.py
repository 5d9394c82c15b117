"""The two ways to compare with a target: get by id, and a diff of two sets of ids with fingerprints."""

from collections.abc import Iterable, Iterator, Mapping

from rowferry.core.context import JobContext
from rowferry.core.ownership import Ownership
from rowferry.model.batch import Batch
from rowferry.targets.base import Difference
from rowferry.util.id_set import IdSet

LARGE_PAGE, SKIPPED_PAGES = 150, 20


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
    """Spares large pages the comparison while it saves no write."""

    def __init__(self) -> None:
        self._skips_left = 0

    def skips(self, size: int) -> bool:
        """Tell whether a page of this size is to be sent whole, without comparing."""
        if is_skipped := size >= LARGE_PAGE and self._skips_left > 0:
            self._skips_left -= 1
        return is_skipped

    def note(self, size: int, differing: int) -> None:
        if size >= LARGE_PAGE:
            self._skips_left = SKIPPED_PAGES if differing >= 0.9 * size else 0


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
