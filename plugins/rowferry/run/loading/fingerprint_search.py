"""Finds the documents that an index holds already, by a search for a page's ids.

A search costs the engine far less than the realtime get of `mend`, but sees only what was refreshed:

1. The plan takes the source's position.
2. The split refreshes the index.
3. Another run writes a new version of a row, which searches do not show yet.
4. The row changes back. The split reads it, finds its old document, and passes over it.

That last change comes after the position, so the next run has it, like any change to a row that the split
has read already.
"""

from collections.abc import Mapping

from rowferry.core.context import JobContext
from rowferry.core.documents import BuiltPage
from rowferry.errors import SuppressStatus

# A search that finds less than this share of a page saves no time, so the next rows go without.
_FEW, _SKIPPED_ROWS = 0.25, 10_000
# As for a field without doc values, in a schema of the user's.
_BAD_REQUEST = 400


class FingerprintSearch:
    """One split's searches."""

    def __init__(self, ctx: JobContext, generation: str) -> None:
        assert ctx.index and ctx.comparable
        self._ctx, self._index, self._target = ctx, ctx.index, ctx.comparable
        self._generation = generation
        self._skips_left = 0
        self._target.soft_commit(generation)

    def held(self, expected: Mapping[str, int]) -> dict[str, int]:
        """Return those of the fingerprints that the index has under their ids."""
        with SuppressStatus(_BAD_REQUEST):
            found = self._index.search_fingerprints(self._generation, list(expected))
            return {id: fingerprint for id, fingerprint in expected.items() if found.get(id) == fingerprint}
        return {}

    def without_held(self, built: BuiltPage) -> BuiltPage:
        """Take the documents that the index holds out of the page."""
        if self._skips_left > 0:
            self._skips_left -= built.batch.size
        elif ids := built.batch.ids:
            fingerprints = fingerprints_of(self._ctx, built)
            held = self.held({id: fingerprints[id] for id in ids if id in fingerprints})
            self._skips_left = _SKIPPED_ROWS if len(held) < _FEW * len(ids) else 0
            pass_over(built, held)
        return built


def fingerprints_of(ctx: JobContext, built: BuiltPage) -> dict[str, int]:
    """Return the fingerprints of the page's documents. They are worked out once."""
    assert ctx.comparable
    if (batch := built.batch).fingerprints is None:
        batch.fingerprints = ctx.comparable.compute_fingerprints(ctx.pipeline.built_schema, batch)
    return batch.fingerprints


def pass_over(built: BuiltPage, unchanged: Mapping[str, int]) -> None:
    """Take these documents out of the page, and count them as unchanged."""
    if unchanged:
        built.batch = built.batch.only({*built.batch.visited} - unchanged.keys())
        built.stats.unchanged += len(unchanged)
