"""Plans a promotion or a rollback: a sync or a reconcile of a generation that is not live yet."""

import logging
from contextlib import closing
from functools import partial

from msgspec.structs import replace

from rowferry.core.code_versions import note_code
from rowferry.core.context import JobContext
from rowferry.core.guard import baseline_of, no_higher_than
from rowferry.core.stored_job import context_of
from rowferry.core.task_messages import Baseline, Plan, Run
from rowferry.errors import PermanentError, RowferryError
from rowferry.job.params import RunParams
from rowferry.model.modes import Mode
from rowferry.model.scopes import AllKeys
from rowferry.run import retention
from rowferry.run.generations.current import name_of
from rowferry.run.generations.stale import MAY_BE_BACK, about_staleness, remove_gone_rows
from rowferry.run.planning.mode_choice import choose, refuse_unsupported
from rowferry.run.planning.source_check import check_source_and_target
from rowferry.run.planning.splits import read_plan_of, with_splits
from rowferry.sources.base import ReadPlan, Split
from rowferry.state.records import Generation

log = logging.getLogger(__name__)

_CANT_SYNC = "its source can only be read whole, by a rebuild"


def plan_switch(
    ctx: JobContext, params: RunParams, run: Run, draft: partial[Plan]
) -> tuple[Plan, list[Split]]:
    refuse_unsupported(params.mode, ctx.target.modes)
    assert ctx.aliased
    is_rollback = params.mode is Mode.ROLLBACK
    generation, live = _earlier(ctx) if is_rollback else _held(ctx), ctx.target.live()
    verb = "rolls back" if is_rollback else "moves"
    log.info("Job '%s' %s from %s to %s.", ctx.name, verb, name_of(live) or "nothing", generation.name)
    ctx.aliased.reopen(generation)
    generation.fault = None
    generation.position = generation.position and generation.position.with_origins_of(live)
    draft = partial(
        draft,
        mode=params.mode,
        definition=generation.state.definition,
        generation=generation.name,
        leaves=name_of(live),
    )
    catch_up = partial(_plan_catching_up, params=params, run=run, generation=generation, live=live)
    if is_rollback:
        # The source, or the job on disk, may be the very thing that is broken.
        is_reached = False
        try:
            if generation.state.owner != ctx.name:
                raise PermanentError("this job did not make it")
            ctx.source.check()
            is_reached = True
            with closing(context_of(ctx, generation)) as own:
                return catch_up(own, draft=partial(draft, uses_stored_job=bool(own.include.stored)))
        except RowferryError as error:
            removal = (
                remove_gone_rows(ctx, generation, allow_shrink=params.allow_shrink)
                if is_reached
                else MAY_BE_BACK
            )
            stale = about_staleness(generation, str(error), removal)
    elif ctx.modes & {Mode.SYNC, Mode.RECONCILE}:
        return catch_up(ctx, draft=draft)
    else:
        stale = about_staleness(generation, _CANT_SYNC)
    return draft(scope=AllKeys(), position=None, splits=0, before=None, stale=stale), []


def _earlier(ctx: JobContext) -> Generation:
    assert ctx.aliased and ctx.generational
    ctx.target.check(None)
    if live := ctx.target.live():
        earlier = ctx.generational.find(live.state.previous) if live.state.previous else None
    else:
        earlier = ctx.aliased.last_published()
    if not earlier:
        raise PermanentError("There is no earlier generation to roll back to. Correct the job, and rebuild.")
    return earlier


def _held(ctx: JobContext) -> Generation:
    assert ctx.aliased and ctx.index
    held = ctx.aliased.held()
    if held and held.state.takes_from:
        ctx.index.take_over()
    ctx.target.check(None)
    readers = f"Readers stay on {live.name}." if (live := ctx.target.live()) else "No generation is live."
    if not held:
        raise PermanentError(f"No generation is held. {readers} `rowferry run {ctx.name} --hold` builds one.")
    ctx.source.check()
    # Otherwise the next scheduled run would replace it at once.
    if not ctx.definition.fits(held.state.definition):
        changes = ctx.definition.changes_since(held.state.described)
        raise PermanentError(
            f"The job has changed since {held.name} was built{changes and f' ({changes})'}, so that is not "
            f"promoted. {readers} Restore the job, or run `rowferry run {ctx.name} --hold` again."
        )
    return held


def _plan_catching_up(
    ctx: JobContext,
    params: RunParams,
    run: Run,
    draft: partial[Plan],
    generation: Generation,
    live: Generation | None,
) -> tuple[Plan, list[Split]]:
    if not (modes := ctx.modes & {Mode.SYNC, Mode.RECONCILE}):
        raise PermanentError(_CANT_SYNC)
    origins = check_source_and_target(ctx, generation, source_moved=params.source_moved)
    retention.take_lease(ctx, run, None)
    # A reconcile may have shown readers changes that no sync sees.
    misses_changes = Mode.RECONCILE in modes and generation.position and generation.position.unseen
    asked = RunParams(mode=Mode.SYNC if Mode.SYNC in modes and not misses_changes else Mode.RECONCILE)
    mode, _, scope, read_plan = choose(
        ctx, asked, generation, partial(read_plan_of, ctx, limit=run.max_splits)
    )
    log.info("%s is caught up first, by a %s.", generation.name, mode)
    draft, splits = with_splits(ctx, draft, read_plan, run)
    baseline = Baseline() if params.allow_shrink else _baseline(ctx, generation, live, read_plan)
    if ctx.aliased and read_plan.has_dependency_tags and mode is Mode.RECONCILE:
        ctx.aliased.ensure_dependency_tags_field(generation.name)
    note_code(ctx, generation)
    planned = draft(
        scope=scope,
        source_moved=params.source_moved,
        origins=origins,
        before=replace(generation, state=replace(generation.state, described={})),
        baseline=baseline,
    )
    return planned, splits


def _baseline(
    ctx: JobContext, generation: Generation, live: Generation | None, read_plan: ReadPlan
) -> Baseline:
    """Return what the guard protects: what readers have, unless the rebuild was allowed to have far less."""
    own, hold = baseline_of(ctx, generation, read_plan), generation.state.held
    shown = live.position.documents if live and live.position else None
    if shown is None or (hold and hold.may_shrink):
        return no_higher_than(own, live)
    return replace(own, documents=shown)
