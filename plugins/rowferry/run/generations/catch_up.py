"""A generation that is about to go live takes over what readers have seen in the live one meanwhile.

1. The rebuild reads a row.
2. The row changes, and a sync or a backfill writes its document to the live generation.
3. That run stores the position with its own token, and then reads the alias.
4. The rebuild moves the alias, and then reads the old generation's position.

Each reads after it writes, so one of them sees the other. If the run finds the alias moved, it visits its
keys again in the new generation. If the rebuild finds a new token, it mends the documents that differ
between the two, or under another definition syncs once more. It also does so before the swap, so that readers
do not see documents go back. A promotion and a rollback do the same.
"""

import logging
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from itertools import chain

from msgspec.structs import replace

from rowferry.core.compare import FingerprintSet
from rowferry.core.context import JobContext
from rowferry.core.deferred import Deferred
from rowferry.core.guard import Guard, GuardError, no_higher_than
from rowferry.core.mend import Mender
from rowferry.core.pending import MendResult
from rowferry.core.task_messages import Plan
from rowferry.core.wording import counted
from rowferry.errors import SuppressStatus, with_retries
from rowferry.model.modes import Mode
from rowferry.model.scopes import Changes
from rowferry.model.stats import Stats
from rowferry.run.loading.page_loop import mend_pages, read
from rowferry.run.positions import why_untraced
from rowferry.sources.base import GapError
from rowferry.state.records import Generation

log = logging.getLogger(__name__)

MAX_SYNCS, FEW_CHANGES = 5, 50
_FORBIDDEN = 403


class CatchUp:
    """Catches the plan's generation up. `reached` is the plan with the position that it has come to."""

    def __init__(self, ctx: JobContext, plan: Plan) -> None:
        self._ctx = ctx
        self.reached = plan
        self.total = Stats()

    def take_over(self, old: Generation | None, known: Generation | None) -> None:
        """Deliver what runs and a follower have written to the old generation since it was `known`."""
        if not old:
            return
        # A follower stores its token only now and then.
        follower = old.position and old.position.follower
        needs_sync, before = bool(follower and follower.is_running), self._changed
        if _stamp(old) != _stamp(known):
            if self._ctx.definition.fits(old.state.definition) and self._ctx.answers(old):
                self._mend_differences(old)
            else:
                needs_sync = True
        if needs_sync:
            self._sync(old)
        if (changed := self._changed - before) and self._ctx.comparable:
            self._ctx.comparable.refresh(self.reached.generation)
            log.info("Took over %s that changed meanwhile.", counted(changed, "document"))

    @property
    def _changed(self) -> int:
        return self.total.written + self.total.deleted

    def _mend_differences(self, old: Generation) -> None:
        ctx, generation = self._ctx, self.reached.generation
        target, index = ctx.comparable, ctx.aliased
        if not (target and index and ctx.lookup):
            return

        def scan(name: str) -> FingerprintSet:
            # Solr refuses a commit in a read-only collection, which it committed when it was made so.
            with SuppressStatus(_FORBIDDEN) if name == old.name else nullcontext():
                target.refresh(name)
            return FingerprintSet(index.scan_fingerprints(name))

        theirs, ours = with_retries(lambda: scan(old.name)), with_retries(lambda: scan(generation))
        deferred = self._deferred(self._beside(old))
        deferred.waiting.update(chain(*theirs.differences(ours)))
        # What the guard refuses stays, for the next sync to fail on.
        with suppress(GuardError):
            deferred.release(lambda ids: {*ids} - target.owned_among(old.name, ids))
        self._count(deferred.total)

    def _sync(self, old: Generation) -> None:
        """Sync until few changes are left. What stops a sync here is left to the next run."""
        if not (self._ctx.comparable_pair and self._ctx.aliased and Mode.SYNC in self._ctx.modes):
            return
        with suppress(GapError, GuardError):
            for _ in range(MAX_SYNCS):
                if self._sync_once(self._beside(old)) <= FEW_CHANGES:
                    break

    def _sync_once(self, plan: Plan) -> int:
        """Deliver the changes since the position that was reached, and count the documents that changed."""
        ctx, began, scope = self._ctx, datetime.now(UTC), Changes(plan.position)
        read_plan = ctx.source.read_plan(scope, lambda _: 1)
        plan = replace(plan, scope=scope, splits=1, repeated_ids=[])
        deferred = self._deferred(plan)

        def acknowledge(_: object, page: MendResult) -> None:
            deferred.waiting.add(page.pending.waiting_ids)
            deferred.total.add(replace(page.stats.effects(), dropped=page.stats.dropped))

        try:
            for split in read_plan.splits:
                mend_pages(Mender(ctx, plan, plan.generation), read(ctx, plan, split, None), acknowledge)
            deferred.release()
        finally:
            self._count(deferred.total)
        # Earlier drops are not known here, so any may have happened.
        if untraced := why_untraced(ctx, has_dropped=True):
            raise GapError(untraced)
        self.reached = replace(
            self.reached, position=read_plan.position, started_at=began, replica_lag=read_plan.replica_lag
        )
        return deferred.total.written + deferred.total.deleted

    def _beside(self, old: Generation) -> Plan:
        """Return the plan for work beside other runs, which write here from the swap on."""
        baseline = no_higher_than(self.reached.baseline, old)
        return replace(
            self.reached, mode=Mode.RECONCILE, builds_anew=False, leaves=old.name, baseline=baseline
        )

    def _deferred(self, plan: Plan) -> Deferred:
        return Deferred(self._ctx, plan, plan.generation, Guard(self._ctx, plan, plan.generation))

    def _count(self, done: Stats) -> None:
        if (done.written or done.deleted) and self._ctx.comparable:
            self._ctx.comparable.soft_commit(self.reached.generation)
        self.total.add(replace(done, rejected=0, samples={}))


def _stamp(generation: Generation | None) -> tuple[str, str | None] | None:
    if generation is None:
        return None
    return generation.name, generation.position.token if generation.position else None
