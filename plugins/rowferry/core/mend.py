"""The one idea: for a set of keys, make the target equal to the source.

1. Read the keys' rows, and build their documents.
2. Compare them with what the target holds at this moment.
3. Write what differs, and delete what has no row, as the guard allows.
4. Where another writer may be at work, read the source again for what was written, until nothing moves.

Step 4 is what lets runs overlap without locks:

1. Run A reads a row.
2. The row changes.
3. Run B reads the new row, writes its document, and ends.
4. Run A writes the old document over it.
5. Run A reads the row again, finds that it has moved, and writes the new document.

Whoever writes last reads after that, so the last write is right. The same holds for a deletion.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from rowferry.batch import Batch
from rowferry.core.documents import Built, build_ids
from rowferry.core.messages import Plan
from rowferry.core.route import Route
from rowferry.core.vectors import with_vectors
from rowferry.id_set import digest_of
from rowferry.modes import Mode
from rowferry.scopes import AllKeys
from rowferry.tally import Tally
from rowferry.targets.base import Difference, Load

log = logging.getLogger(__name__)

# A row that changes this often between two reads will change again, and a later run has it.
MOST_ROUNDS = 5


class Sent(NamedTuple):
    batch: Batch
    tally: Tally


def compare(route: Route, generation: str, batch: Batch) -> dict[str, Difference]:
    """Step 2."""
    assert route.index
    return route.index.differences(generation, route.pipeline.schema, batch)


class Mender:
    """Until `may_remove`, whatever the guard must judge is left undone, and named in the tally."""

    def __init__(
        self, route: Route, plan: Plan, generation: str, split: int = 0, *, may_remove: bool = False
    ) -> None:
        self._route = route
        self._plan = plan
        self._generation = generation
        self._may_remove = may_remove
        # A rebuild's generation has no other writer and no readers. In place, its older position repeats
        # whatever it wrote over, unless a follower keeps storing its own.
        self._is_shared = not plan.builds_anew or bool(route.job.follow and not route.index)
        before = plan.before if plan.builds_anew else None
        # The generations that may hold a text's vector already.
        self._with_vectors = [before.name, generation] if before and before.is_readable else [generation]
        schema = route.pipeline.schema
        self.writer = route.target.writer(
            Load(generation, schema, plan.mode, plan.token, split, route.source.key)
        )

    def mend(self, ids: Sequence[str]) -> Tally:
        """All four steps."""
        total = Tally()
        for built in build_ids(self._route, ids):
            total.add(self.settle(self.apply(self.examine(built))))
        return total

    def examine(self, built: Built) -> Built:
        """The end of step 1: whether a child has no rows here because it has none at all."""
        lookup, guarded = self._route.lookup, self._plan.guarded_children
        if lookup and not self._may_remove:
            suspects = built.unmatched if guarded is None else built.unmatched & {*guarded}
            built.tally.emptied_children = set(filter(lookup.is_empty, suspects))
        if isinstance(self._plan.scope, AllKeys):
            built.tally.dropped_digest = digest_of(built.batch.absent)
        return built

    def apply(self, built: Built) -> Sent:
        """Steps 2 and 3. They leave the source alone, so they can run in a thread while it is read."""
        batch, tally = built.batch, built.tally
        if self._route.comparable_ends:
            batch = self._due(batch, tally)
        tally.add(self.writer.write(with_vectors(self._route, self._with_vectors, batch, tally)))
        return Sent(batch, tally)

    def settle(self, sent: Sent) -> Tally:
        """Step 4."""
        batch, tally = sent
        for _ in range(MOST_ROUNDS):
            if not (self._is_shared and self._route.lookup and batch.visited):
                return tally
            batch = _joined(self._write_again(batch, tally))
        if batch.visited:
            log.warning(
                "The document %r is different each time that it is built. If its row does not change all the "
                "time, take the clock or the chance out of the job's SQL and steps.",
                batch.visited[0],
            )
        return tally

    def _write_again(self, batch: Batch, tally: Tally) -> Iterator[Batch]:
        written = _by_id(batch)
        for built in build_ids(self._route, list(written)):
            now = _by_id(built.batch)
            if moved := {id for id in now.keys() & written.keys() if now[id] != written[id]}:
                built.batch = built.batch.only(moved)
                again = self.apply(self.examine(built))
                tally.revise(moved, again.tally)
                yield again.batch

    def _due(self, batch: Batch, tally: Tally) -> Batch:
        """The part of the batch that differs and need not wait."""
        route = self._route
        assert route.index
        if self._is_shared:
            found = seen = compare(route, self._generation, batch)
            if self._plan.mode is Mode.REBUILD and route.guest:
                found = dict.fromkeys(batch.ids, Difference.STALE) | seen
            tally.unchanged += sum(id not in found for id in batch.ids)
            deletions = [] if self._may_remove else [id for id in batch.absent if id in found]
        elif batch.absent or tally.emptied_children:
            # All is new to a rebuild, except that an earlier try may have written what is absent now.
            found = dict.fromkeys({*batch.visited} - {*batch.absent}, Difference.MISSING)
            found |= compare(route, self._generation, Batch([], [], batch.absent))
            seen, deletions = self._against_readers(batch) if tally.emptied_children else {}, []
        else:
            return batch
        route.index.ledger(self._generation).forget_rejects(id for id in batch.visited if id not in found)
        blankings = [id for id in seen if seen[id] is Difference.STALE] if tally.emptied_children else []
        tally.deletions_waiting, tally.blankings_waiting = len(deletions), len(blankings)
        tally.waiting_ids = deletions + blankings
        return batch.only(found.keys() - {*tally.waiting_ids})

    def _against_readers(self, batch: Batch) -> dict[str, Difference]:
        """What a rebuild would change for readers; all of it, if the generation before can't tell."""
        before = self._plan.before and self._route.target.find(self._plan.before.name)
        if before and before.is_readable:
            return compare(self._route, before.name, batch)
        return dict.fromkeys(batch.ids, Difference.STALE)


def _by_id(batch: Batch) -> dict[str, Any]:
    """A document, None for none, or the reason why there can be none."""
    return (
        dict.fromkeys(batch.absent) | dict(batch.rejects) | dict(zip(batch.ids, batch.records(), strict=True))
    )


def _joined(batches: Iterable[Batch]) -> Batch:
    whole = Batch([], [])
    for batch in batches:
        whole.documents += batch.documents
        whole.ids += batch.ids
        whole.absent += batch.absent
        whole.rejects += batch.rejects
    return whole
