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
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain

from msgspec.structs import replace

from rowferry.core.compare import FingerprintSet
from rowferry.core.context import JobContext
from rowferry.core.deferred import Deferred
from rowferry.core.guard import Guard, GuardError
from rowferry.core.task_messages import Plan
from rowferry.core.wording import counted
from rowferry.errors import with_retries
from rowferry.model.modes import Mode
from rowferry.model.scopes import KeyList
from rowferry.model.stats import Stats
from rowferry.sources.base import GapError
from rowferry.sources.tail import Followable
from rowferry.state.records import Generation
from rowferry.util.id_set import IdSet

log = logging.getLogger(__name__)

MAX_REPLAYS, FEW_CHANGES = 5, 50


def catch_up(ctx: JobContext, plan: Plan, old: Generation | None, known: Generation | None) -> Stats:
    """Mend the documents that differ between the old generation and the new one.

    `known` is the old generation as it was when the new one last held all of its changes.
    """
    target, index = ctx.comparable, ctx.aliased
    if not (old and target and index and ctx.lookup) or _stamp(old) == _stamp(known):
        return Stats()
    if old.fault or not ctx.definition.fits(old.state.definition):
        return Stats()

    def scan(generation: str) -> FingerprintSet:
        target.refresh(generation)
        return FingerprintSet(index.scan_fingerprints(generation))

    theirs, ours = with_retries(lambda: scan(old.name)), with_retries(lambda: scan(plan.generation))
    differing = chain(*theirs.differences(ours))
    return _mend(ctx, plan, old, differing, lambda ids: {*ids} - target.owned_among(old.name, ids))


def replay_changes(ctx: JobContext, plan: Plan, old: Generation) -> Stats:
    """Deliver to a new definition's generation what a follower has shown in the old one meanwhile.

    The position stays, so this only keeps readers from seeing documents go back until the follower has moved.
    """
    total, source, after = Stats(), ctx.source, plan.position
    follower = old.position and old.position.follower
    if not (follower and follower.is_running and ctx.aliased and isinstance(source, Followable)):
        return total
    if old.fault or ctx.definition.fits(old.state.definition) or Mode.SYNC not in ctx.modes:
        return total
    with suppress(GapError):
        # Each round has what came during the one before.
        for _ in range(MAX_REPLAYS):
            until = source.read_plan(KeyList([]), lambda _: 1).position
            keys = (some for part in source.bulk_between(after, until) for some in source.bulk_keys(part))
            ids = IdSet(map(ctx.ids.encode, some) for some in keys)
            total.add(_mend(ctx, plan, old, ids.chunks()))
            if len(ids) <= FEW_CHANGES:
                break
            after = until
    return total


def _mend(
    ctx: JobContext,
    plan: Plan,
    old: Generation,
    ids: Iterable[list[str]],
    already_invisible: Callable[[Sequence[str]], Iterable[str]] = lambda _: (),
) -> Stats:
    target = ctx.comparable
    assert target
    # Other runs write here from the swap on.
    shared = replace(plan, mode=Mode.RECONCILE, builds_anew=False)
    if plan.baseline.documents and old.position and old.position.documents is not None:
        shared.baseline = replace(plan.baseline, documents=old.position.documents)
    deferred = Deferred(ctx, shared, plan.generation, Guard(ctx, shared, plan.generation))
    deferred.waiting.update(ids)
    # What the guard refuses stays, for the next sync to fail on.
    with suppress(GuardError):
        deferred.release(already_invisible)
    target.refresh(plan.generation)
    if changed := deferred.total.written + deferred.total.deleted:
        log.info("Took over %s that changed during the rebuild.", counted(changed, "document"))
    return replace(deferred.total, rejected=0, samples={})


def _stamp(generation: Generation | None) -> tuple[str, str | None] | None:
    if generation is None:
        return None
    return generation.name, generation.position.token if generation.position else None
