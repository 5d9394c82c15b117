"""How a rebuild, a promotion and a rollback end: catch up, then switch. Or else hold the generation."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec.structs import replace

from rowferry.core.context import JobContext
from rowferry.core.stored_job import ensure_stored
from rowferry.core.task_messages import Plan, VerifyResult
from rowferry.core.wording import about_hold
from rowferry.errors import PermanentError
from rowferry.model.modes import Mode
from rowferry.model.stats import AuditStats
from rowferry.run.checks.verifier import verify_run
from rowferry.run.generations.catch_up import CatchUp
from rowferry.run.generations.current import name_of, planned_generation, refuse_other_endpoints
from rowferry.run.planning.source_check import last_live
from rowferry.run.positions import after_update, after_visiting, outcome_of
from rowferry.state.records import Follower, Generation, Hold, Outcome, Position, RolledBack, State

log = logging.getLogger(__name__)


def finish_rebuild(ctx: JobContext, plan: Plan, verified: VerifyResult, built: Generation | None) -> Outcome:
    """Make a rebuilt generation live, or hold it."""
    live = ctx.target.live()
    if built is None:
        if plan.holds:
            raise PermanentError(
                f"Nothing is held: another run has made {name_of(live)} live, with the same definition."
            )
        log.info("A rebuild that began later is live already, so this one is not needed.")
        return outcome_of(plan, name_of(live) or plan.generation, AuditStats())
    if _is_done(plan, built, live):
        return _after_swap(ctx, plan, built, plan.before, verified.total)
    if not verified.generation:
        verified = verify_run(ctx, plan, verified.splits)
    state = replace(built.state, definition=ctx.definition.digest, described=ctx.definition.described)
    state.built_by, state.token, state.created_at = plan.run, plan.token, plan.started_at
    built, total = replace(built, state=state), verified.total

    def position_after(outcome: Outcome) -> Position:
        return after_visiting(ctx, plan, live or plan.before, total, outcome)

    if (plan.holds or verified.failed_checks) and name_of(live) != built.name:
        outcome = replace(outcome_of(plan, built.name, total), is_held=True)
        state.published_at = None
        # Beside an empty generation there is no baseline either, and yet nobody has allowed a loss.
        shown = plan.before and plan.before.position and plan.before.position.documents
        may_shrink = bool(shown and not plan.baseline.documents)
        state.held = Hold(outcome.finished_at, verified.failed_checks, may_shrink)
        return _hold(ctx, replace(built, position=position_after(outcome)), outcome)
    state.previous = name_of(live if live and live.name != built.name else plan.before)
    return _switch(ctx, plan, built, live, plan.before, total, position_after)


def finish_switch(
    ctx: JobContext, plan: Plan, verified: VerifyResult, generation: Generation | None
) -> Outcome:
    """Promote or roll back to a generation that the splits have caught up."""
    assert generation
    live, total = ctx.target.live(), verified.total
    if _is_done(plan, generation, live):
        return _after_swap(ctx, plan, generation, None, total)
    if verified.failed_checks and (hold := generation.state.held) and ctx.updatable:
        # A promotion overrules only the checks whose failure a person could have seen.
        generation.state.held = replace(hold, failed_checks=verified.failed_checks)
        ctx.updatable.store_state(generation.name, generation.state)
        raise PermanentError(about_hold(ctx.name, generation, name_of(live)))
    generation.state = _state_after(ctx, plan, generation, live)
    return _switch(
        ctx,
        plan,
        generation,
        live,
        None,
        total,
        lambda done: after_update(ctx, plan, generation, total, done),
    )


def switch_at_once(ctx: JobContext, plan: Plan, stale: str) -> Outcome:
    """Promote or roll back to a generation that can't be caught up. This does not open the source."""
    refuse_other_endpoints(ctx, plan)
    live, generation = ctx.target.live(), planned_generation(ctx, plan)
    outcome = replace(outcome_of(plan, generation.name, AuditStats()), stale=stale)
    if not _is_done(plan, generation, live):
        generation.state = _state_after(ctx, plan, generation, live)
        if position := generation.position:
            # The next run then reconciles, and so removes what no sync would.
            position = replace(position, source=None) if position.unseen else position
            generation.position = replace(position.with_origins_of(live), token=plan.token, outcome=outcome)
        _swap(ctx, generation, live)
    _clear_hold(ctx, generation)
    log.warning("%s", stale)
    return outcome


def _is_done(plan: Plan, generation: Generation, live: Generation | None) -> bool:
    """Tell whether the alias has moved already, as when an earlier try died after that."""
    undone = live and live.state.undone
    if undone and undone.generation == generation.name and plan.mode is not Mode.ROLLBACK:
        raise PermanentError(f"This {plan.mode} was published, and then rolled back. Start a new run.")
    return bool(live and live.name == generation.name and (plan.is_switch or live.position))


def _state_after(ctx: JobContext, plan: Plan, generation: Generation, live: Generation | None) -> State:
    state = generation.state
    if plan.mode is Mode.ROLLBACK:
        # Stored with the swap, or a scheduled run would find the old definition live and rebuild at once.
        return replace(state, undone=RolledBack(live.name, live.state.definition) if live else state.undone)
    if live and live.state.created_at > state.created_at:
        raise PermanentError(f"{live.name} is of a later rebuild than {generation.name}, and stays live.")
    last = live or last_live(ctx)
    return state if name_of(last) == generation.name else replace(state, previous=name_of(last))


def _switch(
    ctx: JobContext,
    plan: Plan,
    generation: Generation,
    live: Generation | None,
    known: Generation | None,
    total: AuditStats,
    position_after: Callable[[Outcome], Position],
) -> Outcome:
    """Catch up with the live generation since it was `known`, move the alias, and catch up once more."""
    ensure_stored(ctx, replace(generation, position=None))
    catch_up = CatchUp(ctx, plan)
    if live and live.name != generation.name:
        catch_up.take_over(live, known)
    total.add(catch_up.total)
    position, reached = position_after(outcome_of(plan, generation.name, total)), catch_up.reached
    if position.as_of == plan.started_at:
        position = replace(
            position, source=reached.position, as_of=reached.started_at, replica_lag=reached.replica_lag
        )
    generation = replace(generation, position=position)
    _swap(ctx, generation, live)
    return _after_swap(ctx, replace(plan, position=reached.position), generation, live or known, total)


def _swap(ctx: JobContext, generation: Generation, live: Generation | None) -> None:
    assert ctx.generational
    generation.state = replace(generation.state, published_at=datetime.now(UTC))
    generation.position = generation.position and _with_heartbeat(ctx, generation.position, live)
    ctx.generational.publish(generation)


def _clear_hold(ctx: JobContext, live: Generation) -> None:
    """Do this only after the swap, so that a promotion that fails leaves its generation held."""
    if live.state.held and ctx.updatable:
        live.state = replace(live.state, held=None)
        ctx.updatable.store_state(live.name, live.state)


def _after_swap(
    ctx: JobContext, plan: Plan, live: Generation, known: Generation | None, total: AuditStats
) -> Outcome:
    """Take over what runs wrote to the old generation up to the swap, and return the outcome."""
    assert ctx.generational
    _clear_hold(ctx, live)
    state, catch_up = live.state, CatchUp(ctx, plan)
    left = state.undone.generation if plan.mode is Mode.ROLLBACK and state.undone else state.previous
    catch_up.take_over(ctx.generational.find(left) if left else None, known)
    # A rebuild that began later may have swapped just before this one, and has reported its success.
    for other in ctx.aliased.all() if ctx.aliased and plan.mode is not Mode.ROLLBACK else ():
        if other.state.published_at and other.state.created_at > state.created_at and other.name != left:
            catch_up.take_over(other, None)
    stored = live.position and live.position.outcome
    return stored if stored and stored.run == plan.run else outcome_of(plan, live.name, total)


def _hold(ctx: JobContext, built: Generation, outcome: Outcome) -> Outcome:
    """Store a complete generation without moving the alias. The state comes last, as it marks that."""
    assert ctx.updatable and ctx.aliased and built.position
    ensure_stored(ctx, built)
    ctx.updatable.store_position(built.name, built.position)
    ctx.updatable.store_state(built.name, built.state)
    # Of two rebuilds, the one that began later counts.
    held, live = ctx.aliased.held(), name_of(ctx.target.live())
    if not (held and ctx.definition.fits(held.state.definition)):
        raise PermanentError("A rebuild that began later has taken this one's place. Start a new run.")
    if held.failed_checks:
        raise PermanentError(about_hold(ctx.name, held, live))
    log.warning("%s", about_hold(ctx.name, held, live))
    return replace(outcome, generation=held.name)


def _with_heartbeat(ctx: JobContext, position: Position, leaving: Generation | None) -> Position:
    """Carry over whether the follower runs, but not what it said of the generation that readers leave."""
    last = leaving.position.follower if leaving and leaving.position else None
    if not (last and (ctx.job.follow or last.is_recent)):
        return replace(position, follower=None)
    lag = max(0.0, (datetime.now(UTC) - position.as_of).total_seconds())
    carried = Follower(last.seen_at, round(lag, 3), failure=last.failure, has_stopped=last.has_stopped)
    return replace(position, follower=carried)
