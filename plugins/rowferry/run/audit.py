"""Comparing without writing. A difference counts only if it lasts, and no sync is about to mend it."""

from collections.abc import Collection

from rowferry.batch import Batch
from rowferry.errors import PermanentError
from rowferry.modes import Mode, Scope
from rowferry.run.messages import Plan
from rowferry.run.route import Route
from rowferry.tally import Tally
from rowferry.targets.base import Difference


class Auditor:
    def __init__(self, route: Route, plan: Plan) -> None:
        assert route.comparable_ends and plan.live
        self._route = route
        self._source, self._index = route.comparable_ends
        self._generation = plan.generation
        self._next_sync = Scope(after=plan.live.state.position) if Mode.SYNC in route.modes else None
        self._index.refresh(plan.generation)

    def compare(self, batch: Batch) -> Tally:
        suspects = self._differences(batch)
        tally = self.judge(suspects)
        tally.unchanged = sum(id not in suspects for id in batch.ids)
        return tally

    def judge(self, suspects: Collection[str]) -> Tally:
        tally = Tally()
        if not suspects:
            return tally
        found: dict[str, Difference] = {}
        for batch in self._route.batch_of(self._source, list(suspects)):
            found |= {id: kind for id, kind in self._differences(batch).items() if id in suspects}
        known = self._index.ledger(self._generation).rejected_among(list(found))
        # Asked last, so that it sees every change that the recheck saw.
        waiting = self._waiting([id for id in found if id not in known])
        tally.count("known_rejects", (id for id in found if id in known))
        tally.count("waiting", (id for id in found if id in waiting))
        excused = known | waiting
        for difference in Difference:
            tally.count(difference, (i for i in found if found[i] is difference and i not in excused))
        return tally

    def _differences(self, batch: Batch) -> dict[str, Difference]:
        return self._index.differences(self._generation, self._route.pipeline.schema, batch)

    def _waiting(self, ids: list[str]) -> set[str]:
        if not (ids and self._next_sync):
            return set()
        return set(
            map(self._route.ids.encode, self._source.within(self._next_sync, self._route.keys_of(ids)))
        )


def refuse_differences(total: Tally) -> None:
    findings = [
        f"{getattr(total, difference):,} {difference} (such as {', '.join(total.samples[difference])})"
        for difference in Difference
        if getattr(total, difference)
    ]
    if findings:
        raise PermanentError(
            f"The audit found documents that differ from their rows: {'; '.join(findings)}. "
            'Run with {"mode": "reconcile"} to mend them.'
        )
