"""Which mode a run takes, and why."""

from datetime import UTC, datetime

from rowferry.errors import PermanentError
from rowferry.job.params import RunParams
from rowferry.modes import Mode
from rowferry.run.route import Route
from rowferry.state import Generation

_NEEDS = {
    Mode.SYNC: "Set `updated_at` or `changed` on the source, or use another mode.",
    Mode.RECONCILE: "It needs a SQL source and a search target.",
    Mode.AUDIT: "It needs a SQL source and a search target.",
    Mode.ROLLBACK: "It needs a search target.",
}


def choose_mode(route: Route, params: RunParams, live: Generation | None) -> tuple[Mode, str]:
    mode = params.mode
    if mode is not Mode.AUTO:
        refuse_unsupported(mode, route.modes)
    if mode is Mode.REBUILD:
        return mode, "it was asked for"
    if due := _why_a_rebuild_is_due(route, live):
        _refuse_unless_free_to_rebuild(route, params, live, due)
        return Mode.REBUILD, due
    if params.scope.is_backfill:
        return _narrowed_mode(route, params), "the run is narrowed to some keys"
    if mode is not Mode.AUTO:
        return mode, "it was asked for"
    if Mode.SYNC not in route.modes:
        fallback = Mode.RECONCILE if Mode.RECONCILE in route.modes else Mode.REBUILD
        return fallback, "the job can't sync"
    if live and Mode.RECONCILE in route.modes:
        last = live.state.reconciled_at
        if datetime.now(UTC) - last >= route.job.reconcile_every:
            return Mode.RECONCILE, f"all rows were last compared at {last:%Y-%m-%d %H:%M} UTC"
    return Mode.SYNC, "the definition is unchanged, and no reconcile is due"


def refuse_unsupported(mode: Mode, modes: frozenset[Mode]) -> None:
    if mode not in modes:
        raise PermanentError(f"This job can't run in mode {mode}. {_NEEDS.get(mode, 'Use mode auto.')}")


def _why_a_rebuild_is_due(route: Route, live: Generation | None) -> str | None:
    if live is None:
        return "nothing is live yet"
    return "the job's definition changed" if live.state.definition != route.definition else None


def _refuse_unless_free_to_rebuild(
    route: Route, params: RunParams, live: Generation | None, due: str
) -> None:
    cure = 'Run with {"mode": "rebuild"}' + (", or revert the change." if live else ".")
    if params.mode is not Mode.AUTO or params.scope.is_backfill:
        asked = "backfill" if params.scope.is_backfill else params.mode
        raise PermanentError(f"No {asked} can run, since a rebuild is due: {due}. {cure}")
    if live and live.state.undone and live.state.undone.definition == route.definition:
        raise PermanentError(f"This definition was rolled back, so auto does not rebuild it. {cure}")
    if live and not route.job.auto_rebuild:
        raise PermanentError(f"The job's definition changed, and auto_rebuild is off. {cure}")


def _narrowed_mode(route: Route, params: RunParams) -> Mode:
    if params.scope.is_window and Mode.SYNC not in route.source.modes:
        raise PermanentError(
            "since/until, and so Airflow's backfills, need `updated_at` or `changed` on the source. "
            "Set one, or give keys."
        )
    if params.mode is Mode.AUDIT:
        return Mode.AUDIT
    if Mode.RECONCILE in route.modes:
        return Mode.RECONCILE
    if Mode.SYNC in route.target.modes and Mode.RECONCILE in route.source.modes:
        return Mode.SYNC
    raise PermanentError("This job's source or target can't be backfilled. Run it without keys or times.")
