"""One turn of the follower: what `load` and `verify` do for a sync, in one pass."""

import logging
from collections.abc import Callable, Sequence

from rowferry.core.guard import check_blanking, check_shrink
from rowferry.core.mend import Mender
from rowferry.core.messages import Plan
from rowferry.core.route import Route
from rowferry.id_set import IdSet
from rowferry.run.walk import mend_pages, read
from rowferry.sources.base import Split
from rowferry.tally import Tally

log = logging.getLogger(__name__)

# An index that loses less than this share at once is judged without a refresh.
_SMALL_SHARE = 0.25


def deliver(route: Route, plan: Plan, splits: Sequence[Split], after_page: Callable[[], None]) -> Tally:
    total, waiting = Tally(), IdSet()

    def acknowledge(_: object, tally: Tally) -> None:
        waiting.add(tally.waiting_ids)
        total.add_briefly(tally)
        after_page()

    try:
        for split in splits:
            mend_pages(Mender(route, plan, plan.generation), read(route, plan, split, None), acknowledge)
        if waiting:
            _ask_the_guard(route, plan, total)
            remover = Mender(route, plan, plan.generation, may_remove=True)
            for ids in waiting.chunks():
                total.add_briefly(remover.mend(ids).effects())
                after_page()
    finally:
        # Also after a failure: the next try would find these documents unchanged, and not show them.
        if route.index and (total.read or total.deleted):
            route.index.show(plan.generation)
    for sample in total.samples.get("rejected", ()):
        log.warning("Rejected %s", sample)
    return total


def _ask_the_guard(route: Route, plan: Plan, total: Tally) -> None:
    assert route.index
    check_blanking(plan, total)
    deletions, count = total.deletions_waiting, route.index.count(plan.generation)
    if deletions > count * _SMALL_SHARE or count - deletions < plan.guarded_documents / 2:
        route.index.show(plan.generation)
        count = route.index.count(plan.generation)
    check_shrink(plan, deletions, count - deletions)
