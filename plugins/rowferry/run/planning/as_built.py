"""When a run works under the live generation's stored job, and not under the edited one on disk.

That is so while the edited job's generation is held, so that readers are kept up to date meanwhile. It is
also so for a run with keys, since an erasure must not wait for a rebuild. If that run can't write
documents, it still erases before it fails.
"""

from contextlib import closing
from typing import NamedTuple

from rowferry.core.context import JobContext
from rowferry.core.edits import held_alike
from rowferry.core.erasure.erase import erase_keys
from rowferry.core.erasure.kept import own_context
from rowferry.core.stored_job import context_of
from rowferry.core.wording import about_hold, counted
from rowferry.errors import PermanentError
from rowferry.job.params import RunParams
from rowferry.model.modes import Mode
from rowferry.model.scopes import AllKeys, KeyList
from rowferry.run.planning.mode_choice import is_edited, needs_a_rebuild, why_a_rebuild_is_due
from rowferry.state.records import Generation


class AsBuilt(NamedTuple):
    # The caller closes it.
    ctx: JobContext
    # Why the job on disk is not live, in sentences, and whether the run is to fail for that in the end.
    why: str
    fails: bool


def as_built(ctx: JobContext, params: RunParams, live: Generation | None) -> AsBuilt | None:
    """Open the live generation's own job, if the run is to work under that."""
    if params.asks_for_rebuild or not (live and live.is_readable and is_edited(ctx, live)):
        return None
    due = str(why_a_rebuild_is_due(ctx, live))
    if not ctx.aliased:
        if erased := _erase_anyway(ctx, params, live):
            raise PermanentError(f"{needs_a_rebuild(ctx, params, live, due)} {erased}")
        return None
    if held := held_alike(ctx):
        why = about_hold(ctx.name, held, live.name)
    elif ctx.lookup and isinstance(params.scope, KeyList):
        why = f"A rebuild is due, since {due}."
    else:
        return None
    if not ctx.modes & {Mode.SYNC, Mode.RECONCILE}:
        return None
    try:
        stored = context_of(ctx, live, is_broken=True)
    except PermanentError as error:
        why = f"{why} Meanwhile {live.name} can't be kept up to date: {error}."
        raise PermanentError(f"{why} {_erase_anyway(ctx, params, live)}".rstrip()) from None
    delivers_all = params.scope == AllKeys() and params.mode is not Mode.AUDIT
    return AsBuilt(stored, why, fails=bool(held and held.failed_checks and delivers_all))


def _erase_anyway(ctx: JobContext, params: RunParams, live: Generation) -> str:
    """Erase the keys of a run that can't write documents, and say what came of it."""
    if not (isinstance(params.scope, KeyList) and params.mode is not Mode.AUDIT and ctx.comparable_pair):
        return ""
    try:
        with closing(own_context(ctx, live, live)) as own:
            # In place, only the job that wrote a row knows where the target holds its key.
            gone = erase_keys(ctx if ctx.aliased else own, own, params.scope, may_shrink=params.allow_shrink)
    except PermanentError as error:
        return f"Copies of deleted rows may remain: {str(error).removesuffix('.')}."
    return f"Every copy of {counted(gone, 'deleted row')} is erased all the same." if gone else ""
