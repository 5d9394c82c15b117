"""`rowferry rejects`: the rejected ids, grouped by reason."""

from rowferry.cli import output
from rowferry.core.context import JobContext
from rowferry.core.wording import counted
from rowferry.errors import PermanentError
from rowferry.inspect.reject_groups import rejects_by_reason


def show_rejects(ctx: JobContext, generation: str | None, limit: int, as_json: bool) -> None:
    target = ctx.target
    if not ctx.updatable:
        raise PermanentError(
            f"Files and reports keep no rejects. `rowferry status {ctx.name}` shows the first few "
            "of the last run."
        )
    target.check(None)
    if generation and not (ctx.generational and ctx.generational.find(generation)):
        raise PermanentError(f"There is no generation '{generation}'. A later run may have pruned it.")
    groups = rejects_by_reason(ctx, generation, limit)
    if as_json:
        output.say_json(groups)
        return
    if not groups:
        output.say(f"{ctx.name}: {'no rejects' if generation or target.live() else 'nothing is live yet'}.")
    for group in groups:
        output.say(f"{counted(group.count, 'document')}: {group.reason}", "bold")
        if group.example:
            output.say(f"  For example, {group.example}", "dim")
        for id in group.ids:
            output.say(f"  {id}")
        if group.ids and (more := group.count - len(group.ids)):
            output.say(f"  and {more:,} more; raise --limit to list them", "dim")
    if any(group.example for group in groups):
        output.say("`rowferry explain` gives the whole reason of any id.", "dim")
