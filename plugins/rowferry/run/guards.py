"""Reasons for a later step to stop."""

from rowferry.errors import PermanentError
from rowferry.modes import Mode
from rowferry.run.messages import Plan
from rowferry.run.report import counted
from rowferry.run.route import Route
from rowferry.state import State
from rowferry.tally import Tally

FEW_DOCUMENTS = 100


def check_plan(route: Route, plan: Plan) -> State:
    """The state of the plan's generation, if the plan can still be carried out."""
    if plan.mode is not Mode.ROLLBACK and route.definition != plan.definition:
        raise PermanentError("The job or its tables were changed during this run. Start a new run.")
    state = route.target.state(plan.generation)
    if state is None:
        raise PermanentError(
            f"The generation {plan.generation} is gone: a later run pruned it, or it was deleted. "
            "Start a new run."
        )
    return state


def check_rejects(route: Route, tally: Tally, margin: int = 0) -> None:
    limit = route.job.max_rejects
    if tally.rejected > limit + margin:
        listed = "".join(f"\n  {sample}" for sample in tally.samples.get("rejected", ()))
        raise PermanentError(
            f"{counted(tally.rejected, 'document')} rejected, and max_rejects is {limit:,}. Mend the rows or "
            f"the field types, or raise max_rejects. The first of them:{listed}"
        )


def check_shrink(plan: Plan, removed: int, remaining: int) -> None:
    before = plan.live_count
    if plan.allow_shrink or not before:
        return
    if remaining <= 0 or removed > max(before / 2, FEW_DOCUMENTS):
        raise PermanentError(
            f"This run would remove {removed:,} of the {before:,} live documents, so it removed none. Check "
            'the source. If that is right, run again with {"allow_shrink": true}.'
        )
