"""Step 4: delete, swap, store the state, prune and report. Safe to repeat after a crash at any point."""

import logging
from datetime import UTC, datetime

from msgspec.structs import replace

from rowferry.errors import PermanentError
from rowferry.modes import Mode
from rowferry.run.guards import check_plan
from rowferry.run.messages import Plan, Run, Verdict
from rowferry.run.pruning import may_still_run, prune
from rowferry.run.report import log_report
from rowferry.run.route import Route
from rowferry.state import Report, State, Undone
from rowferry.targets.base import Index

log = logging.getLogger(__name__)


def publish(route: Route, plan: Plan, verdict: Verdict, run: Run) -> Report:
    if verdict.token != plan.token:
        raise PermanentError("verify has not run under this plan. Clear load and verify, or start a new run.")
    state = check_plan(route, plan)
    if plan.mode not in (Mode.AUDIT, Mode.ROLLBACK):
        verdict.total.deleted += _delete(route, plan)
    now = datetime.now(UTC)
    report = Report(
        mode=plan.mode,
        run=plan.run,
        generation=plan.generation,
        finished_at=now,
        seconds=(now - plan.started_at).total_seconds(),
        splits=plan.splits,
        total=verdict.total,
    )
    if plan.mode is not Mode.AUDIT:
        is_current = not plan.scope.is_backfill and _make_current(route, plan, state, report)
        _tidy(route, plan, run, is_current)
    log_report(route.name, report, verdict.splits)
    return report


def _delete(route: Route, plan: Plan) -> int:
    if not route.comparable_ends:
        return 0
    source, index = route.comparable_ends
    ledger, deleted = index.ledger(plan.generation), 0
    for ids in ledger.deletions(plan.token):
        # A row may have come back since it was noted.
        unwanted = [id for batch in route.batch_of(source, ids) for id in batch.absent]
        index.delete(plan.generation, unwanted)
        ledger.forget_rejects(unwanted)
        deleted += len(unwanted)
    if deleted:
        index.refresh(plan.generation)
    return deleted


def _make_current(route: Route, plan: Plan, state: State, report: Report) -> bool:
    """Whether the plan's result is now the live state."""
    target, live = route.target, route.target.live()
    # True after an earlier try, which may have died between the swap and the state.
    is_ours = live is not None and live.name == plan.generation and live.state.token == plan.token
    if is_ours and state.report:
        return True
    if not (is_ours or plan.still_holds(live)):
        if live and live.name == plan.generation:
            log.warning("A later run has stored its state, so this one stores none.")
            return False
        raise PermanentError("Another run has published since this one was planned. Start a new run.")

    state = replace(
        state, token=plan.token, report=report, position=plan.position, definition=plan.definition
    )
    if plan.visits_all:
        state.reconciled_at = plan.started_at
    if plan.mode is Mode.ROLLBACK and plan.live:
        # Stored first: a schedule that found the old definition live without this would rebuild at once.
        state.undone = Undone(plan.live.name, plan.live.state.definition)
        target.store(plan.generation, state)
        target.promote(plan.generation)
        return True
    if plan.mode is Mode.REBUILD:
        target.promote(plan.generation)
    target.store(plan.generation, state)
    return True


def _tidy(route: Route, plan: Plan, run: Run, is_current: bool) -> None:
    if isinstance(route.target, Index):
        ledger = route.target.ledger(plan.generation)
        ledger.close_run(plan.token, visited_all=is_current and plan.visits_all)
        if is_current:
            ledger.forget_deletions(keep=may_still_run)
    if is_current:
        prune(route, run)
