"""Which mode a run takes, and why."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from rowferry.core.context import JobContext
from rowferry.core.edits import held_alike, keeps_its_shards
from rowferry.core.wording import about_hold
from rowferry.errors import PermanentError
from rowferry.job.params import RunParams
from rowferry.model.modes import Mode
from rowferry.model.scopes import AllKeys, Backfill, Changes, Scope, TimeWindow
from rowferry.run.planning.source_check import why_the_source_is_another
from rowferry.run.positions import why_no_sync_will_do, why_untraced
from rowferry.sources.base import NEEDS_CLOCKS, GapError, ReadPlan
from rowferry.state.records import UNKNOWN, Generation

_TO_COMPARE = "It needs a SQL source, and a search target or one with `deletes: true`."
NEEDS_GENERATIONS = "It needs a search target that is not written in place."
_NEEDS = {
    Mode.SYNC: "Set `binlog`, `wal`, `updated_at` or `changed` on the source, or use another mode.",
    Mode.RECONCILE: _TO_COMPARE,
    Mode.AUDIT: _TO_COMPARE,
    Mode.PROMOTE: NEEDS_GENERATIONS,
    Mode.ROLLBACK: NEEDS_GENERATIONS,
}


class Choice(NamedTuple):
    mode: Mode
    reason: str
    scope: Scope
    read_plan: ReadPlan


def choose(
    ctx: JobContext, params: RunParams, live: Generation | None, read_plan: Callable[[Scope], ReadPlan]
) -> Choice:
    """Pick the mode and plan the read. A sync gives way if the source can't tell what changed."""
    mode, reason = _choose_mode(ctx, params, live)
    if live and live.position and mode is Mode.SYNC and isinstance(params.scope, AllKeys):
        try:
            choice = Choice(mode, reason, changes := Changes(live.position.source), read_plan(changes))
            if not (untraced := why_untraced(ctx, has_dropped=live.position.has_dropped)):
                return choice
            raise GapError(untraced)
        except GapError as gap:
            mode, reason = _after_a_gap(ctx, params, live, str(gap))
    return Choice(mode, reason, params.scope, read_plan(params.scope))


def _after_a_gap(ctx: JobContext, params: RunParams, live: Generation, gap: str) -> tuple[Mode, str]:
    if Mode.RECONCILE in ctx.modes:
        return Mode.RECONCILE, gap
    return _rebuild(ctx, params, live if live.position else None, gap)


def _choose_mode(ctx: JobContext, params: RunParams, live: Generation | None) -> tuple[Mode, str]:
    mode = Mode.REBUILD if params.asks_for_rebuild else params.mode
    if mode is not Mode.AUTO:
        refuse_unsupported(mode, ctx.modes)
    if mode is Mode.REBUILD:
        return mode, "it was asked for"
    if not live and _compares_without_state(ctx, params):
        return Mode.AUDIT if mode is Mode.AUDIT else Mode.RECONCILE, "the job's state is not known here"
    due = why_a_rebuild_is_due(ctx, live)
    if due or not live:
        return _rebuild(ctx, params, live, due or "nothing is live")
    if ctx.shared and live.position and live.position.documents is None:
        return _without_a_record(ctx, params)
    if isinstance(params.scope, Backfill):
        return _narrowed_mode(ctx, params, live), "the run is narrowed to some keys"
    if mode not in (Mode.AUTO, Mode.SYNC):
        return mode, "it was asked for"
    can_reconcile = Mode.RECONCILE in ctx.modes
    if Mode.SYNC not in ctx.modes:
        reason = why_the_source_is_another(ctx, live) or "the job can't sync"
        # Such a job rebuilds in every run, and new data may pass the checks that the last run failed.
        if not can_reconcile and (held := held_alike(ctx)) and not held.failed_checks:
            raise PermanentError(about_hold(ctx.name, held, live.name))
        return Mode.RECONCILE if can_reconcile else Mode.REBUILD, reason
    if gap := why_no_sync_will_do(ctx, live):
        return _after_a_gap(ctx, params, live, gap)
    if live.position and live.position.rejects and _has_unlisted_rejects(ctx, live):
        return _after_a_gap(ctx, params, live, "more rejects stand than can be listed")
    if mode is Mode.SYNC:
        return mode, "it was asked for"
    if can_reconcile and live.position:
        last = live.position.reconciled_at
        if datetime.now(UTC) - last >= ctx.job.reconcile_every:
            return Mode.RECONCILE, f"all rows were last compared at {last:%Y-%m-%d %H:%M} UTC"
    return (
        Mode.SYNC,
        f"{'' if ctx.include.stored else 'the definition is unchanged, and '}no reconcile is due",
    )


def _compares_without_state(ctx: JobContext, params: RunParams) -> bool:
    """Whether to compare although the state is lost. A shared target shows by itself what the job wrote."""
    if not (ctx.comparable_pair and ctx.in_place):
        return False
    is_asked = params.mode is not Mode.AUTO or params.scope != AllKeys()
    return is_asked or ctx.comparable_pair[1].count(ctx.in_place.name) > 0


def _without_a_record(ctx: JobContext, params: RunParams) -> tuple[Mode, str]:
    """Choose a reconcile for a job that has run without `deletes`, so that it adopts its source's rows."""
    if params.mode is Mode.AUDIT or params.scope != AllKeys():
        raise PermanentError(
            "The job has no record of the keys that it delivered yet. "
            "First run it without a mode, keys or times."
        )
    return Mode.RECONCILE, "the job has no record of the keys that it delivered yet"


def _has_unlisted_rejects(ctx: JobContext, live: Generation) -> bool:
    return bool(ctx.lookup and (rejects := ctx.rejects(live.name)) and rejects.is_full())


def refuse_unsupported(mode: Mode, modes: frozenset[Mode]) -> None:
    if mode not in modes:
        raise PermanentError(f"This job can't run in mode {mode}. {_NEEDS.get(mode, 'Use mode auto.')}")


def why_a_rebuild_is_due(ctx: JobContext, live: Generation | None) -> str | None:
    if live is None:
        return "nothing is live yet"
    if not live.is_readable:
        return f"{live.name} is {live.fault}"
    if live.state.definition == UNKNOWN:
        return f"{live.name} has lost its state"
    if ctx.definition.fits(live.state.definition):
        return "the shards have changed" if keeps_its_shards(ctx, live) else None
    changes = ctx.definition.changes_since(live.state.described)
    return f"the job's definition changed{changes and f' ({changes})'}"


def why_auto_would_not_rebuild(ctx: JobContext, live: Generation | None, due: str) -> str | None:
    if held := held_alike(ctx):
        return about_hold(ctx.name, held, live.name if live else None)
    undone = live and live.state.undone
    if is_edited(ctx, live) and undone and ctx.definition.fits(undone.definition):
        return f"This definition was rolled back, so auto does not rebuild it. {_remedy(ctx, live)}"
    if live and not ctx.job.auto_rebuild:
        hold = ' With {"hold": true}, it waits for you to promote it.' if ctx.aliased else ""
        return f"A rebuild is due, since {due}, and auto_rebuild is off. {_remedy(ctx, live)}{hold}"
    return None


def _rebuild(ctx: JobContext, params: RunParams, live: Generation | None, due: str) -> tuple[Mode, str]:
    if params.mode is not Mode.AUTO or isinstance(params.scope, Backfill):
        raise PermanentError(needs_a_rebuild(ctx, params, live, due))
    if refusal := why_auto_would_not_rebuild(ctx, live, due):
        raise PermanentError(refusal)
    return Mode.REBUILD, due


def needs_a_rebuild(ctx: JobContext, params: RunParams, live: Generation | None, due: str) -> str:
    asked = "backfill" if isinstance(params.scope, Backfill) else params.mode
    return f"No {asked} can run, since a rebuild is due: {due}. {_remedy(ctx, live)}"


def is_edited(ctx: JobContext, live: Generation | None) -> bool:
    if not live or live.state.definition == UNKNOWN:
        return False
    return not ctx.definition.fits(live.state.definition) or keeps_its_shards(ctx, live)


def _remedy(ctx: JobContext, live: Generation | None) -> str:
    return 'Run with {"mode": "rebuild"}' + (", or revert the change." if is_edited(ctx, live) else ".")


def _narrowed_mode(ctx: JobContext, params: RunParams, live: Generation) -> Mode:
    if isinstance(params.scope, TimeWindow) and Mode.SYNC not in ctx.source.modes:
        raise PermanentError(NEEDS_CLOCKS)
    if params.mode is Mode.AUDIT:
        return Mode.AUDIT
    if why := why_the_source_is_another(ctx, live):
        raise PermanentError(f"No backfill can run, since {why}. First run the job without keys or times.")
    if Mode.RECONCILE in ctx.modes:
        return Mode.RECONCILE
    if Mode.SYNC in ctx.target.modes and Mode.RECONCILE in ctx.source.modes:
        return Mode.SYNC
    raise PermanentError("This job's source or target can't be backfilled. Run it without keys or times.")
