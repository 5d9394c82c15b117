"""Which generations and records a run erases from, and what it says if it can't."""

import logging
from contextlib import ExitStack, closing, suppress

from rowferry.core.context import JobContext
from rowferry.core.documents import without_rows
from rowferry.core.erasure.kept import Kept, opened_kept, taken_over
from rowferry.core.erasure.records import drop_row_hashes, erase_failures, forget_samples, ids_on_disk
from rowferry.core.key_contexts import has_same_keys, keys_context_of, lacks_its_filter
from rowferry.core.task_messages import Plan
from rowferry.core.wording import counted
from rowferry.errors import PermanentError, RowferryError
from rowferry.model.keys import Key
from rowferry.model.modes import Mode
from rowferry.model.scopes import KeyList
from rowferry.state.records import Generation
from rowferry.util.id_set import IdSet

log = logging.getLogger(__name__)


def erase(disk: JobContext, ctx: JobContext, plan: Plan) -> None:
    """End a run with keys, or a whole reconcile, by removing the other copies of the rows that are gone.

    If a copy may remain, the first fails and the second warns. `ctx` is the job that the run has built
    documents with, which may be a stored one in place of that on `disk`.
    """
    given = plan.scope if isinstance(plan.scope, KeyList) and plan.mode is not Mode.AUDIT else None
    if (given and given.keys) or (plan.visits_all and plan.mode is Mode.RECONCILE):
        erase_keys(disk, ctx, given, may_shrink=not plan.baseline.documents, after=plan)


def erase_keys(
    disk: JobContext, ctx: JobContext, given: KeyList | None, *, may_shrink: bool, after: Plan | None = None
) -> int:
    """Erase those of the keys that have no row, and count them. With None, erase all that has no row."""
    if not (ctx.lookup and ctx.updatable and (live := ctx.target.live())):
        return 0
    is_whole = given is None
    keys = None if given is None else list(map(ctx.lookup.given_key, given.keys))
    gone = {id for ids in IdSet([map(ctx.ids.encode, keys or ())]).chunks() for id in without_rows(ctx, ids)}
    generations = ctx.aliased.all() if ctx.aliased else [live]
    # The run has mended the generation that it wrote, unless the alias has moved since.
    mended = live.name if after and live.name == after.generation else None
    problems = []
    for generation in generations:
        try:
            if is_whole or gone:
                drop_row_hashes(ctx, generation, after.token if after else "")
            if generation.name != mended:
                _erase_in(disk, ctx, generation, live, keys, gone, may_shrink=may_shrink)
            if is_whole or gone:
                forget_samples(ctx, generation)
        except RowferryError as error:
            if not ctx.generational or ctx.generational.find(generation.name):
                problems.append(_about(ctx, generation, live, error))
    try:
        if is_whole or gone:
            erase_failures(ctx, None if is_whole else gone | ids_on_disk(disk, ctx, gone))
            if ctx.aliased:
                ctx.aliased.forget_dropped()
    except RowferryError as error:
        problems.append(f"The job's stored records may still name deleted rows: {error}")
    if gone and (foreign := taken_over(ctx, live, generations)):
        log.warning("%s was taken over and is never changed, so it may still hold deleted rows.", foreign)
    if problems and gone:
        summary = f"{mended} is mended, but the erasure is incomplete." if mended else "Some copies stay."
        raise PermanentError("\n".join([summary, *problems]))
    for problem in problems:
        log.warning("%s", problem)
    return len(gone)


def remove_gone(ctx: JobContext, generation: Generation, *, allow_shrink: bool = False) -> int:
    """Remove from a generation all that its own job has no row for, and return the number of documents.

    Only that job's key and filter must still work. The message of a PermanentError is a clause.
    """
    live = ctx.target.live()
    with ExitStack() as stack:
        shown = None
        with suppress(PermanentError):
            shown = stack.enter_context(closing(keys_context_of(ctx, live))) if live else None
        with opened_kept(ctx, generation, live, shown) as kept:
            removed = kept.remove(kept.without_rows(), may_shrink=allow_shrink)
    forget_samples(ctx, generation)
    return removed


def _erase_in(
    disk: JobContext,
    ctx: JobContext,
    generation: Generation,
    live: Generation,
    keys: list[Key] | None,
    gone: set[str],
    *,
    may_shrink: bool,
) -> None:
    """Erase these keys of the run's job from another generation, or with None all that have no row."""
    if _is_empty(ctx, generation):
        return
    with opened_kept(disk, generation, live, ctx) as kept:
        if keys is not None and has_same_keys(kept.own, ctx):
            removed = _erase_keys(ctx, generation, kept, keys, gone, may_shrink=may_shrink)
        elif keys is None or gone:
            # Under another key, only its row could tell which document was its own.
            removed = kept.remove(kept.without_rows(), may_shrink=may_shrink)
        else:
            return
    if removed:
        log.info("Erased %s from %s.", counted(removed, "document"), generation.name)


def _erase_keys(
    ctx: JobContext, generation: Generation, kept: Kept, keys: list[Key], gone: set[str], *, may_shrink: bool
) -> int:
    own = kept.own
    deleted = {own.ids.encode(key) for key in keys if ctx.ids.encode(key) in gone}
    removed = kept.remove(IdSet([deleted]), may_shrink=may_shrink)
    for ids in IdSet([map(own.ids.encode, keys)]).chunks():
        held = kept.holds(ids)
        try:
            # A deleted child row may be a part of these.
            if held:
                kept.rewrite(held)
        except PermanentError as error:
            log.warning("%s keeps its older documents for these keys: %s.", generation.name, error)
        if staying := kept.holds([id for id in held if id in deleted]):
            if lacks_its_filter(own):
                raise PermanentError("its table still has such a row, and its job's `where` no longer works")
            log.warning(
                "%s keeps %r, since the job that it was built with still has that row.",
                generation.name,
                staying[0],
            )
    return removed


def _is_empty(ctx: JobContext, generation: Generation) -> bool:
    """Whether a rebuild has written nothing to it yet. It may not have stored its job either."""
    target, rejects = ctx.comparable, ctx.rejects(generation.name)
    if generation.position or generation.fault or not (target and rejects):
        return False
    target.refresh(generation.name)
    return not (target.count(generation.name) or rejects.count())


def _about(ctx: JobContext, generation: Generation, live: Generation, error: RowferryError) -> str:
    cure = "" if generation.name == live.name else ", or delete that index if you can do without it"
    return (
        f"{generation.name} may still hold deleted rows: {str(error).removesuffix('.')}. "
        f"Mend that{cure}, and run again."
    )
