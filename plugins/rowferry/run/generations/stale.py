"""What a rollback does if its generation can't be caught up. It is the way out, so it still goes on."""

import logging

from rowferry.core.context import JobContext
from rowferry.core.erasure import remove_gone
from rowferry.core.wording import counted, time_in_words
from rowferry.errors import RowferryError
from rowferry.state.records import Generation

log = logging.getLogger(__name__)


def go_back_stale(ctx: JobContext, earlier: Generation, why: str, *, may_delete: bool = True) -> str:
    """Remove at least the documents that have no row, if that can be done. Say what may be stale."""
    deletions = "Rows that were deleted since then may be searchable again."
    if may_delete:
        try:
            deletions = (
                f"Only {counted(remove_gone(ctx, earlier), 'document')} without a row could be removed."
            )
        except RowferryError as error:
            log.warning("No document of %s is removed: %s", earlier.name, error)
    return about_staleness(earlier, why, deletions)


def about_staleness(generation: Generation, why: str, *more: str) -> str:
    since = time_in_words(generation.position.as_of) if generation.position else "it was last written"
    lacks = f"{generation.name} was not caught up, and may lack every change since {since}."
    return " ".join([lacks, *more, f"The cause: {why.removesuffix('.')}."])
