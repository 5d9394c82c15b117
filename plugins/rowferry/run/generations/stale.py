"""What a rollback does if its generation can't be caught up. It is the way out, so it still goes on."""

import logging

from rowferry.core.context import JobContext
from rowferry.core.erasure.erase import remove_gone
from rowferry.core.guard import GuardError
from rowferry.core.wording import counted, time_in_words
from rowferry.errors import RowferryError
from rowferry.state.records import Generation

log = logging.getLogger(__name__)

MAY_BE_BACK = "Rows that were deleted since then may be searchable again."


def remove_gone_rows(ctx: JobContext, earlier: Generation, *, allow_shrink: bool) -> str:
    """Remove at least the documents that have no row, if that can be done, and say what came of it."""
    try:
        removed = remove_gone(ctx, earlier, allow_shrink=allow_shrink)
    except RowferryError as error:
        if isinstance(error, GuardError) and has_readers(ctx):
            raise GuardError(
                f"{earlier.name} stays unseen, or deleted rows would come back: {error}. To roll back "
                'without them, run with {"mode": "rollback", "allow_shrink": true}.'
            ) from None
        log.warning("%s may keep documents without a row: %s", earlier.name, error)
        return MAY_BE_BACK
    return f"It has lost what has no row any more, which was {counted(removed, 'document')}."


def has_readers(ctx: JobContext) -> bool:
    """Tell whether the alias serves searches. If not, a rollback goes on without what the guard refuses."""
    return bool((live := ctx.target.live()) and ctx.answers(live))


def about_staleness(generation: Generation, why: str, *more: str) -> str:
    since = time_in_words(generation.position.as_of) if generation.position else "it was last written"
    lacks = f"{generation.name} was not caught up, and may lack every change since {since}."
    return " ".join([lacks, *more, f"The cause: {why.removesuffix('.')}."])
