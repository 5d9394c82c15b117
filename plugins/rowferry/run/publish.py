"""Step 4: swap the alias or move the position, and prune. Safe to repeat after a crash at any point."""

import logging
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from rowferry.core.context import JobContext
from rowferry.core.reject_limits import RejectsStandError, too_many_rejects
from rowferry.core.stored_job import ensure_stored
from rowferry.core.task_messages import Plan, Run, VerifyResult
from rowferry.errors import PermanentError
from rowferry.model.modes import Mode
from rowferry.model.stats import AuditStats
from rowferry.run.checks.verifier import verify_run
from rowferry.run.failures import clear_failure
from rowferry.run.generations.abandoned import prune
from rowferry.run.generations.catch_up import catch_up, replay_changes
from rowferry.run.generations.current import name_of, on_current, refuse_other_endpoints
from rowferry.run.loading.progress import log_outcome
from rowferry.run.overwrites import overwritten_by_heartbeat
from rowferry.run.plan import new_state
from rowferry.run.planning.source_check import with_later_origins
from rowferry.run.positions import after_update, after_visiting
from rowferry.state.records import Follower, Generation, Outcome, Position, RolledBack
from rowferry.targets.base import Generational

log = logging.getLogger(__name__)

MAX_REPEATED_STORES = 3


def publish(ctx: JobContext, plan: Plan, verified: VerifyResult, run: Run) -> Outcome:
    if verified.token != plan.token:
        raise PermanentError("verify has not run under this plan. Clear load and verify, or start a new run.")
    if plan.mode is Mode.AUDIT:
        outcome = _outcome(plan, verified.generation or plan.generation, verified.total)
    elif plan.mode is Mode.ROLLBACK:
        outcome = _roll_back(ctx, plan)
    elif plan.builds_anew and ctx.generational:
        outcome = on_current(ctx, plan, partial(_swap, ctx, ctx.generational, plan, verified))
    else:
        outcome = on_current(ctx, plan, partial(_advance, ctx, plan, verified))
    if plan.mode is not Mode.AUDIT and not plan.is_backfill:
        prune(ctx, run)
    if message := too_many_rejects(ctx, outcome.total):
        rest = (
            f"{outcome.generation} is live with all other rows"
            if plan.builds_anew
            else "All else was delivered"
        )
        raise RejectsStandError(f"{message}\n{rest}, and each run tries the rejects again.")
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
    outcome = _outcome(plan, live.name, verified.total)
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


def _swap(
    ctx: JobContext, target: Generational, plan: Plan, verified: VerifyResult, built: Generation | None
) -> Outcome:
    """Make a rebuilt generation live, with whatever other runs wrote to the old one meanwhile."""
    live = ctx.target.live()
    if built is None:
        log.info("A rebuild that began later is live already, so this one is not needed.")
        return _outcome(plan, name_of(live) or plan.generation, AuditStats())
    if live and live.state.undone and live.state.undone.generation == built.name:
        raise PermanentError("This rebuild was published, and then rolled back. Start a new run.")
    known, total = plan.before, verified.total
    # An earlier try may have swapped already, and died before it was done.
    if not (live and live.state.token == plan.token and live.position):
        total = (verified if verified.generation else verify_run(ctx, plan, verified.splits)).total
        if live and live.name != built.name:
            total.add(catch_up(ctx, plan, live, known))
            total.add(replay_changes(ctx, plan, live))
            known = live
        state = new_state(ctx, plan.token, plan.run, plan.started_at)
        state.published_at, state.previous = datetime.now(UTC), name_of(known)
        state.takes_from = built.state.takes_from
        position = after_visiting(ctx, plan, known, total, _outcome(plan, built.name, total))
        live = Generation(built.name, state, _with_heartbeat(ctx, position, live), built.fault)
        ensure_stored(ctx, live)
        target.publish(live)
    assert live.position
    catch_up(ctx, plan, target.find(live.state.previous) if live.state.previous else None, known)
    # A rebuild that began later may have swapped just before this one, and has reported its success.
    for other in ctx.aliased.all() if ctx.aliased else ():
        if (
            other.state.published_at
            and other.state.created_at > plan.started_at
            and other.name != live.state.previous
        ):
            catch_up(ctx, plan, other, None)
    stored = live.position.outcome
    return stored if stored and stored.run == plan.run else _outcome(plan, live.name, total)


def _roll_back(ctx: JobContext, plan: Plan) -> Outcome:
    refuse_other_endpoints(ctx, plan)
    target, outcome = ctx.generational, _outcome(plan, plan.generation, AuditStats())
    assert target
    live, earlier = ctx.target.live(), target.find(plan.generation)
    if earlier is None:
        raise PermanentError(f"The generation {plan.generation} is gone, so there is no way back to it.")
    if name_of(live) != earlier.name:
        # Stored with the swap, or a scheduled run would find the old definition live and rebuild at once.
        undone = RolledBack(live.name, live.state.definition) if live else earlier.state.undone
        earlier.state = replace(earlier.state, published_at=outcome.finished_at, undone=undone)
        if position := earlier.position:
            position = replace(with_later_origins(position, live), token=plan.token, outcome=outcome)
            earlier.position = _with_heartbeat(ctx, position, live)
        target.publish(earlier)
    return outcome


def _with_heartbeat(ctx: JobContext, position: Position, leaving: Generation | None) -> Position:
    """Carry over whether the follower runs, but not what it said of the generation that readers leave."""
    last = leaving.position.follower if leaving and leaving.position else None
    if not (last and (ctx.job.follow or last.is_recent)):
        return replace(position, follower=None)
    lag = max(0.0, (datetime.now(UTC) - position.as_of).total_seconds())
    carried = Follower(last.seen_at, round(lag, 3), failure=last.failure, has_stopped=last.has_stopped)
    return replace(position, follower=carried)


def _outcome(plan: Plan, generation: str, total: AuditStats) -> Outcome:
    now = datetime.now(UTC)
    return Outcome(
        mode=plan.mode,
        run=plan.run,
        generation=generation,
        finished_at=now,
        seconds=(now - plan.started_at).total_seconds(),
        splits=plan.splits,
        total=replace(total, filled_children=set()),
    )
