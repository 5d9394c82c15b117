"""The limits on what one run may reject, remove and blank."""

from rowferry.core.messages import Plan
from rowferry.core.route import Route
from rowferry.core.wording import counted
from rowferry.errors import PermanentError
from rowferry.tally import Tally

FEW_DOCUMENTS = 100
_IF_RIGHT = 'If that is right, run again with {"allow_shrink": true}.'


def most_to_lose(documents: int) -> float:
    return max(documents / 2, FEW_DOCUMENTS)


def check_rejects(route: Route, tally: Tally) -> None:
    limit = route.job.max_rejects
    if tally.rejected > limit:
        listed = "".join(f"\n  {sample}" for sample in tally.samples.get("rejected", ()))
        raise PermanentError(
            f"{counted(tally.rejected, 'document')} rejected, and max_rejects is {limit:,}. Mend the rows or "
            f"the field types, or raise max_rejects. The first of them:{listed}"
        )


def check_shrink(plan: Plan, removed: int, remaining: int) -> None:
    before = plan.guarded_documents
    # A follower may have removed others since, a few at a time.
    earlier = max(0, before - remaining - removed)
    if before and removed > 0 and (remaining <= 0 or removed + earlier > most_to_lose(before)):
        raise PermanentError(
            f"This run would remove {counted(removed, 'document')}, of the {before:,} that the last "
            f"successful run left{f' ({earlier:,} are gone already)' if earlier else ''}, so it removed "
            f"none. Check the source. {_IF_RIGHT}"
        )


def check_blanking(plan: Plan, tally: Tally) -> None:
    if plan.guarded_documents and tally.blankings_waiting > most_to_lose(plan.guarded_documents):
        children = " and ".join(sorted(tally.emptied_children))
        raise PermanentError(
            f"The table of {children} has no rows any more. This run would blank that in "
            f"{counted(tally.blankings_waiting, 'document')}, so it did in none. Check the table. {_IF_RIGHT}"
        )
