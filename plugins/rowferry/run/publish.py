"""Step 4: swap the alias or move the position, and prune. Safe to repeat after a crash at any point."""

import logging
from functools import partial

from msgspec.structs import replace

from rowferry.core.context import JobContext
from rowferry.core.erasure.erase import erase
from rowferry.core.reject_limits import RejectsStandError, too_many_rejects
from rowferry.core.stored_job import ensure_stored
from rowferry.core.task_messages import Plan, Run, VerifyResult
from rowferry.errors import PermanentError
from rowferry.model.modes import Mode
from rowferry.run import retention
from rowferry.run.checks.verifier import verify_run
from rowferry.run.failures import clear_failure
from rowferry.run.generations.abandoned import prune
from rowferry.run.generations.current import name_of, on_current, planned_context
from rowferry.run.generations.switch import finish_rebuild, finish_switch, switch_at_once
from rowferry.run.loading.progress import log_outcome
from rowferry.run.overwrites import overwritten_by_heartbeat
from rowferry.run.positions import after_update, outcome_of
from rowferry.state.records import Generation, Outcome

log = logging.getLogger(__name__)

MAX_REPEATED_STORES = 3


def publish(ctx: JobContext, plan: Plan, verified: VerifyResult, run: Run) -> Outcome:
    if verified.token != plan.token:
        raise PermanentError("verify has not run under this plan. Clear load and verify, or start a new run.")
    if plan.mode is Mode.AUDIT:
        outcome = outcome_of(plan, verified.generation or plan.generation, verified.total)
    elif verified.stale:
        outcome = switch_at_once(ctx, plan, verified.stale)
    else:
        builds = plan.builds_anew and ctx.generational
        finish = finish_switch if plan.is_switch else finish_rebuild if builds else _advance
        with planned_context(ctx, plan) as own:
            outcome = on_current(own, plan, partial(finish, own, plan, verified))
            erase(ctx, own, plan)
    if plan.mode is not Mode.AUDIT and not plan.is_backfill:
        prune(ctx, run)
    if not plan.is_backfill:
        retention.release(ctx, run, acknowledges=plan.mode is not Mode.AUDIT and not verified.stale)
    if message := too_many_rejects(ctx, outcome.total):
        rest = (
            f"{outcome.generation} is {'held' if outcome.is_held else 'live'} with all other rows"
            if plan.builds_anew or plan.is_switch
            else "All else was delivered"
        )
        raise RejectsStandError(f"{message}\n{rest}, and each run tries the rejects again.")
    if plan.fails_with:
        raise PermanentError(plan.fails_with)
    clear_failure(ctx, plan)
    log_outcome(ctx.name, outcome, verified.splits)
    return outcome


def _advance(ctx: JobContext, plan: Plan, verified: VerifyResult, live: Generation | None) -> Outcome:
    """Store the live generation's new position, then check the alias. `catch_up` describes the race."""
    target = ctx.updatable
    assert live and target
    if verified.generation != live.name and ctx.generational:
        verified = verify_run(ctx, plan, verified.splits)
        live = ctx.generational.find(verified.generation) or live
    outcome = outcome_of(plan, live.name, verified.total)
    position = after_update(ctx, plan, live, verified.total, outcome)
    target.store_position(live.name, position)
    for _ in range(MAX_REPEATED_STORES):
        if not (overwritten := overwritten_by_heartbeat(ctx, plan, live, position)):
            break
        position = after_update(ctx, plan, overwritten, verified.total, outcome)
        target.store_position(live.name, position)
    ensure_stored(ctx, replace(live, position=position))
    state = replace(live.state, definition=ctx.definition.digest, described=ctx.definition.described)
    # From now on the position holds the guard's baseline. If that is lost, the target is counted anew.
    if live.state.definition != state.definition or (state.found and plan.visits_all):
        target.store_state(live.name, replace(state, found=None if plan.visits_all else state.found))
    if name_of(ctx.target.live()) != live.name:
        # `on_current` then carries this step out again, in the new generation.
        raise PermanentError("The alias keeps moving, so the changes may not be live. Start a new run.")
    return outcome
