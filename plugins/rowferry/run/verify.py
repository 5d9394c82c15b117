"""Step 3: prove that the target holds what the splits say, and that publishing it is safe."""

import logging
from collections.abc import Iterator, Sequence

from rowferry.errors import PermanentError
from rowferry.modes import Mode
from rowferry.run.audit import Auditor, refuse_differences
from rowferry.run.guards import check_plan, check_rejects, check_shrink
from rowferry.run.messages import Plan, SplitResult, Verdict
from rowferry.run.report import summary
from rowferry.run.route import Route
from rowferry.sources.base import Lookup
from rowferry.tally import Tally
from rowferry.targets.base import Index

log = logging.getLogger(__name__)


def verify(route: Route, plan: Plan, results: Sequence[SplitResult]) -> Verdict:
    check_plan(route, plan)
    verdict = _sum_up(plan, results)
    total = verdict.total
    check_rejects(route, total)
    ends = route.comparable_ends if plan.mode is not Mode.ROLLBACK else None
    if plan.mode is Mode.AUDIT and ends:
        auditor = Auditor(route, plan)
        for suspects in _orphans(route, plan, *ends):
            total.add(auditor.judge(set(suspects)))
        log.info("Audit: %s.", summary(total))
        refuse_differences(total)
        return verdict

    if isinstance(route.target, Index):
        route.target.refresh(plan.generation)
    count = route.target.count(plan.generation)
    if count is None:
        return verdict
    if not isinstance(route.target, Index) and count != total.held:
        raise PermanentError(
            f"{plan.generation} holds {count:,} records, but the splits delivered {total.held:,}. "
            "Check that every worker reaches the same folder, and start a new run."
        )
    deletions = _find_deletions(route, plan, total, count, *ends) if ends else 0
    is_swap = plan.mode in (Mode.REBUILD, Mode.ROLLBACK)
    remaining = count - deletions
    if is_swap or deletions:
        check_shrink(plan, (plan.live_count or 0) - remaining if is_swap else deletions, remaining)
    log.info("Verified: %s will hold %s documents.", plan.generation, f"{remaining:,}")
    return verdict


def _sum_up(plan: Plan, results: Sequence[SplitResult]) -> Verdict:
    by_number = {result.number: result for result in results if result.token == plan.token}
    if missing := [number for number in range(plan.splits) if number not in by_number]:
        raise PermanentError(
            f"{len(missing)} splits have not finished under this plan, the first being number {missing[0]}. "
            "Clear those load tasks, or start a new run."
        )
    verdict = Verdict(plan.token, Tally(), [by_number[number] for number in range(plan.splits)])
    for result in verdict.splits:
        verdict.total.add(result.tally)
    return verdict


def _find_deletions(route: Route, plan: Plan, total: Tally, count: int, source: Lookup, index: Index) -> int:
    # Once a later run has published, the splits' sums no longer describe the target.
    can_compare = plan.visits_all and (plan.mode is Mode.REBUILD or plan.still_holds(route.target.live()))
    if can_compare and count < total.held:
        raise PermanentError(
            f"{plan.generation} holds {count:,} documents, but the splits delivered {total.held:,}. "
            "Something else deleted documents, or the engine lost them. Check it, and start a new run."
        )
    ledger = index.ledger(plan.generation)
    if plan.scope.is_range or (can_compare and count > total.held):
        for orphans in _orphans(route, plan, source, index):
            ledger.note_deletions(plan.token, orphans)
    return ledger.count_deletions(plan.token)


def _orphans(route: Route, plan: Plan, source: Lookup, index: Index) -> Iterator[list[str]]:
    """The target's ids, within the run's scope, that no row encodes to exactly."""
    if not (plan.visits_all or plan.scope.is_range):
        return
    # A rebuild does not look for what a step dropped, although an earlier try may have written it.
    must_transform = plan.mode is Mode.REBUILD and route.pipeline.has_python
    for ids in index.ids(plan.generation):
        if must_transform:
            orphans = [id for batch in route.batch_of(source, ids) for id in batch.absent]
        else:
            wanted = set(map(route.ids.encode, source.existing(route.keys_of(ids))))
            orphans = [id for id in ids if id not in wanted]
        if orphans and plan.scope.is_range:
            orphans = list(map(route.ids.encode, source.within(plan.scope, route.keys_of(orphans))))
        if orphans:
            yield orphans
