"""Step 1: check the source and target, pick the mode, prepare the target, and cut the work into splits."""

import logging
import secrets
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from itertools import chain, islice

from msgspec.structs import replace

from rowferry.core.code_versions import note_code
from rowferry.core.context import JobContext
from rowferry.core.documents import without_rows
from rowferry.core.edits import held_alike
from rowferry.core.erasure.erase import remove_gone
from rowferry.core.guard import Guard, baseline_of
from rowferry.core.ownership import adoptable
from rowferry.core.stored_job import ensure_stored
from rowferry.core.task_messages import Baseline, Plan, Run
from rowferry.core.wording import about_hold, counted
from rowferry.errors import PermanentError, with_retries
from rowferry.job.params import RunParams
from rowferry.model.modes import SWITCHES, Mode
from rowferry.model.scopes import AllKeys, KeyList
from rowferry.run import retention
from rowferry.run.checks.proof import repeated_ids
from rowferry.run.generations.abandoned import prune
from rowferry.run.loading import row_hash_cache
from rowferry.run.planning.as_built import as_built
from rowferry.run.planning.mode_choice import NEEDS_GENERATIONS, choose
from rowferry.run.planning.schema_review import review
from rowferry.run.planning.source_check import check_source_and_target, last_live, why_the_source_is_another
from rowferry.run.planning.splits import read_plan_of, with_splits
from rowferry.run.planning.switch import plan_switch
from rowferry.run.positions import why_no_sync_will_do
from rowferry.sources.base import Split
from rowferry.state.records import Generation, InitialCounts, State
from rowferry.targets.base import Comparable, InPlace
from rowferry.util.id_set import IDS_IN_A_CHUNK

log = logging.getLogger(__name__)


def plan(ctx: JobContext, params: RunParams, run: Run) -> tuple[Plan, list[Split]]:
    started_at = datetime.now(UTC)
    token = f"{started_at:%Y%m%d%H%M%S}-{secrets.token_hex(4)}"
    draft = partial(Plan, token=token, run=run.id, started_at=started_at, endpoints=ctx.job.endpoints)
    if params.mode in SWITCHES:
        return plan_switch(ctx, params, run, draft)
    if params.hold and not ctx.aliased:
        raise PermanentError(f"This job can't hold a rebuild. {NEEDS_GENERATIONS}")
    if params.take_over and not ctx.comparable:
        raise PermanentError(
            "Only an index, or a target with `deletes`, can be taken over. Run without take_over."
        )
    if isinstance(params.scope, KeyList) and params.mode is not Mode.AUDIT:
        ctx.source.check()
        _erase_from_held(ctx)
    if params.take_over and ctx.index:
        ctx.index.take_over()
    origins = check_source_and_target(ctx, source_moved=params.source_moved)
    if ctx.index and params.mode is not Mode.AUDIT:
        ctx.index.restore(partial(_may_restore, ctx))
    if params.scope == AllKeys():
        retention.lease_from_live(ctx, run)
    live = ctx.target.live()
    state = new_state(ctx, token, run.id, started_at)
    if not (built := as_built(ctx, params, live)):
        return _plan(ctx, params, run, partial(draft, origins=origins), state, live)
    with closing(built.ctx) as stored:
        log.warning("%s This run keeps the live generation up as it was built.", built.why)
        origins = check_source_and_target(stored, source_moved=params.source_moved)
        draft = partial(
            draft, origins=origins, uses_stored_job=True, fails_with=built.why if built.fails else None
        )
        return _plan(stored, params, run, draft, state, live)


def _plan(
    ctx: JobContext, params: RunParams, run: Run, draft: partial[Plan], state: State, live: Generation | None
) -> tuple[Plan, list[Split]]:
    before = live or last_live(ctx)
    retention.reserve(ctx, params)
    mode, reason, scope, read_plan = choose(
        ctx, params, live, partial(read_plan_of, ctx, limit=run.max_splits)
    )
    draft, splits = with_splits(ctx, draft, read_plan, run)
    log.info("Job '%s' runs as %s: %s.", ctx.name, mode, reason)
    if read_plan.excess and not (before and ctx.definition.fits(before.state.definition)):
        raise PermanentError(read_plan.excess)
    for advice in filter(None, [read_plan.excess, *read_plan.advice, *review(ctx, read_plan)]):
        log.warning("%s", advice)

    builds_anew = mode is Mode.REBUILD and bool(ctx.generational)
    if builds_anew and ctx.include.stored:
        raise PermanentError(
            f"{before and before.name} can't be kept up to date, since {reason}. Promote, or rebuild."
        )
    repeated = repeated_ids(ctx, is_strict=builds_anew and not live) if scope == AllKeys() else []
    generation = live.name if live else ""
    if ctx.generational and builds_anew:
        state.is_to_be_held = params.hold or (not params.asks_for_rebuild and _is_to_be_held(ctx))
        prune(ctx, run)
        generation = ctx.generational.create(ctx.pipeline_for(read_plan.schema).schema, state)
        if live:
            # An erasure may meet it before it is complete.
            ensure_stored(ctx, Generation(generation, state))
    elif ctx.in_place:
        generation = ctx.in_place.name
        if mode not in (Mode.AUDIT, Mode.SYNC):
            before = _begin(ctx, ctx.in_place, live, state, mode)
    baseline = Baseline()
    if not params.allow_shrink:
        baseline = baseline_of(ctx, before, read_plan, takes_over=params.take_over)
        if ctx.aliased and not live and (foreign := ctx.aliased.count_foreign_documents()):
            baseline = replace(baseline, documents=foreign, is_of_a_run=False)
    planned = draft(
        mode=mode,
        scope=scope,
        takes_over=params.take_over,
        source_moved=params.source_moved,
        definition=ctx.definition.digest,
        generation=generation,
        before=before and replace(before, state=replace(before.state, described={})),
        baseline=baseline,
        builds_anew=builds_anew,
        holds=state.is_to_be_held,
        repeated_ids=repeated,
    )
    if live and planned.visits_all and not builds_anew and mode is not Mode.AUDIT:
        _prepare_for_another_database(ctx, planned, live, read_plan.rows)
    if planned.visits_all and mode is not Mode.AUDIT:
        retention.take_lease(ctx, run, planned.position)
    if live and not builds_anew and mode is not Mode.AUDIT:
        note_code(ctx, live)
    if planned.visits_all and read_plan.rows >= row_hash_cache.MIN_ROWS:
        planned.uses_row_hashes = row_hash_cache.is_usable(ctx, planned)
        planned.compares_by_search = mode is Mode.RECONCILE and bool(ctx.index)
    if ctx.aliased and read_plan.has_dependency_tags and mode not in (Mode.SYNC, Mode.AUDIT):
        ctx.aliased.ensure_dependency_tags_field(generation)
    log.info(
        "About %s in %s, for %s.",
        counted(read_plan.rows, "row"),
        counted(planned.splits, "split"),
        generation,
    )
    return planned, splits


def _may_restore(ctx: JobContext, definition: str) -> bool:
    """Tell whether a lost alias may lead to this definition: the job's, or any while the job's is held."""
    return ctx.definition.fits(definition) or bool(not ctx.target.live() and held_alike(ctx))


def _is_to_be_held(ctx: JobContext) -> bool:
    """Tell whether an unfinished rebuild of this definition was asked to hold, which auto must not undo."""
    states = (each.state for each in ctx.aliased.all()) if ctx.aliased else ()
    return any(
        state.is_to_be_held and not state.published_at and ctx.definition.fits(state.definition)
        for state in states
    )


def _erase_from_held(ctx: JobContext) -> None:
    """Refuse a run with keys while a held generation is the only one, but erase from that first."""
    if ctx.lookup and ctx.aliased and not last_live(ctx) and (held := ctx.aliased.held()):
        removed = counted(remove_gone(ctx, held), "document")
        raise PermanentError(
            f"No backfill can run, but {removed} without a row went. {about_hold(ctx.name, held, None)}"
        )


def new_state(ctx: JobContext, token: str, run_id: str, started_at: datetime) -> State:
    return State(
        owner=ctx.name,
        definition=ctx.definition.digest,
        described=ctx.definition.described,
        created_at=started_at,
        built_by=run_id,
        token=token,
    )


def _begin(
    ctx: JobContext, target: InPlace, live: Generation | None, state: State, mode: Mode
) -> Generation | None:
    """Store the state of a target that is written in place, with the guard's first baseline."""
    state.found = live.state.found if live else None
    lacks_baseline = not (live and live.position and live.position.documents is not None)
    if ctx.comparable and lacks_baseline and not state.found:
        state.found = InitialCounts(ctx.comparable.count(target.name), len(adoptable(ctx)))
    if mode is Mode.REBUILD or not live or (ctx.shared and why_no_sync_will_do(ctx, live)):
        target.begin(state)
        ensure_stored(ctx, Generation(target.name, state))
        return ctx.target.live()
    return live


def _prepare_for_another_database(ctx: JobContext, planned: Plan, live: Generation, rows: int) -> None:
    """Ask the guard before another database's rows are mixed in, and void the position for both."""
    if not (ctx.updatable and why_the_source_is_another(ctx, live)):
        return

    def count_orphans(target: Comparable) -> int:
        listed, seen, orphans = chain.from_iterable(target.delivered_ids(live.name)), 0, 0
        while ids := list(islice(listed, IDS_IN_A_CHUNK)):
            seen, orphans = seen + len(ids), orphans + len(without_rows(ctx, ids))
            if orphans * 4 < seen:
                return 0  # an ordinary run, which has paid for one page
        return orphans

    if ctx.comparable and planned.baseline.documents and ctx.definition.fits(live.state.definition):
        Guard(ctx, planned, live.name).check_expected_loss(
            with_retries(partial(count_orphans, ctx.comparable)), rows
        )
    ctx.update_position(live.name, lambda now: replace(now, source=None))
