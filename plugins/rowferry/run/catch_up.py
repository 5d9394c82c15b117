"""A rebuild takes over what other runs wrote to the live generation while it was being built.

1. The rebuild reads a row.
2. The row changes, and a sync or a backfill writes its document to the live generation.
3. That run stores the position with its own token, and then reads the alias.
4. The rebuild moves the alias, and then reads the old generation's position.

Each reads after it writes, so one of them sees the other. If the run finds the alias moved, it visits its
keys again in the new generation. If the rebuild finds a new token, it mends the documents that differ
between the two. It also does so before the swap, so that readers do not see them go back.
"""

import logging

from msgspec.structs import replace

from rowferry.core.mend import Mender
from rowferry.core.messages import Plan
from rowferry.core.route import Route
from rowferry.core.wording import counted
from rowferry.errors import patiently
from rowferry.id_set import IdSet
from rowferry.modes import Mode
from rowferry.state.records import Generation
from rowferry.tally import Tally

log = logging.getLogger(__name__)


def catch_up(route: Route, plan: Plan, old: Generation | None, known: Generation | None) -> Tally:
    """`known` is the old generation as it was when the new one last held all of its changes."""
    total, index = Tally(), route.index
    if not (old and index and route.lookup) or _stamp(old) == _stamp(known):
        return total
    if old.ailment or not route.definition.fits(old.state.definition):
        return total

    def sealed_ids(generation: str) -> IdSet:
        index.refresh(generation)
        return IdSet((f"{seal} {id}" for id, seal in some.items()) for some in index.fingerprints(generation))

    theirs, ours = patiently(lambda: sealed_ids(old.name)), patiently(lambda: sealed_ids(plan.generation))
    differing = IdSet(
        (sealed.partition(" ")[2] for sealed in some)
        for one_sided in theirs.differences(ours)
        for some in one_sided.chunks()
    )
    # Other runs write here from the swap on. A child that is emptied only now is left as it is.
    mender = Mender(route, replace(plan, mode=Mode.RECONCILE), plan.generation)
    remover = Mender(route, replace(plan, mode=Mode.RECONCILE), plan.generation, may_remove=True)
    for ids in differing.chunks():
        found = mender.mend(ids)
        total.add_briefly(found.effects())
        # The guard has judged only the deletions that another run made.
        held_there = set(index.held_among(old.name, found.waiting_ids))
        total.add_briefly(remover.mend([id for id in found.waiting_ids if id not in held_there]).effects())
    index.refresh(plan.generation)
    if changed := total.written + total.deleted:
        log.info("Took over %s that changed during the rebuild.", counted(changed, "document"))
    return replace(total, rejected=0, rejected_ids=[], samples={})


def _stamp(generation: Generation | None) -> tuple[str, str | None] | None:
    if generation is None:
        return None
    return generation.name, generation.position.token if generation.position else None
