"""When a run works under the live generation's stored job, and not under the edited one on disk.

That is so while the edited job's generation is held, so that readers are kept up to date meanwhile. It is
also so for a run with keys, since an erasure must not wait for a rebuild.
"""

from typing import NamedTuple

from rowferry.core.context import JobContext
from rowferry.core.stored_job import context_of
from rowferry.core.wording import about_hold
from rowferry.errors import PermanentError
from rowferry.job.params import RunParams
from rowferry.model.modes import Mode
from rowferry.model.scopes import AllKeys, KeyList
from rowferry.run.planning.mode_choice import held_alike, is_edited, why_a_rebuild_is_due
from rowferry.state.records import Generation


class AsBuilt(NamedTuple):
    # The caller closes it.
    ctx: JobContext
    # Why the job on disk is not live, in sentences, and whether the run is to fail for that in the end.
    why: str
    fails: bool


def as_built(ctx: JobContext, params: RunParams, live: Generation | None) -> AsBuilt | None:
    """Open the live generation's own job, if the run is to work under that."""
    if params.asks_for_rebuild or not (ctx.aliased and live and live.is_readable and is_edited(ctx, live)):
        return None
    if held := held_alike(ctx):
        why = about_hold(ctx.name, held, live.name)
    elif ctx.lookup and isinstance(params.scope, KeyList):
        why = f"A rebuild is due, since {why_a_rebuild_is_due(ctx, live)}."
    else:
        return None
    if not ctx.modes & {Mode.SYNC, Mode.RECONCILE}:
        return None
    try:
        stored = context_of(ctx, live, is_broken=True)
    except PermanentError as error:
        raise PermanentError(f"{why} Meanwhile {live.name} can't be kept up to date: {error}.") from None
    delivers_all = params.scope == AllKeys() and params.mode is not Mode.AUDIT
    return AsBuilt(stored, why, fails=bool(held and held.failed_checks and delivers_all))
