"""The generation that a step should write to now. Other runs may have moved the alias since planning."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from typing import TypeVar

from msgspec.structs import replace

from rowferry.core.context import JobContext
from rowferry.core.stored_job import context_of
from rowferry.core.task_messages import Plan
from rowferry.errors import PermanentError
from rowferry.model.modes import Mode
from rowferry.run.planning.source_check import refuse_overtaken
from rowferry.sources.base import TablesChangedError
from rowferry.state.records import Generation, unknown_state

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_TRIES = 5


@contextmanager
def planned_context(ctx: JobContext, plan: Plan) -> Iterator[JobContext]:
    """Give the context that builds the plan's documents: this one, or that of the generation's stored job."""
    refuse_other_endpoints(ctx, plan)
    if plan.uses_stored_job:
        with closing(_stored_context(ctx, plan)) as stored:
            stored.generation = plan.generation
            yield stored
        return
    was = ctx.generation
    ctx.generation = plan.generation if plan.builds_anew or plan.is_switch else was
    try:
        yield ctx
    finally:
        ctx.generation = was


def _stored_context(ctx: JobContext, plan: Plan) -> JobContext:
    generation = planned_generation(ctx, plan)
    if generation.position:
        generation.position = replace(generation.position, origins=plan.origins)
    try:
        return context_of(ctx, generation, is_broken=True)
    except PermanentError as error:
        raise PermanentError(f"{generation.name} can't be kept up to date: {error}.") from error.__cause__


def on_current(ctx: JobContext, plan: Plan, step: Callable[[Generation | None], T]) -> T:
    """Run the step on the current generation, and again if that or the tables change meanwhile."""
    for _ in range(MAX_TRIES - 1):
        generation = current(ctx, plan)
        try:
            return step(generation)
        except TablesChangedError:
            log.warning("A table was changed during this run, so its columns are looked up again.")
            ctx.reopen_source()
        except PermanentError:
            if name_of(current(ctx, plan)) == name_of(generation):
                raise
    return step(current(ctx, plan))


def current(ctx: JobContext, plan: Plan) -> Generation | None:
    """Return the generation to write to, or None for a rebuild that a later one has made needless."""
    ctx.expect(plan.origins)
    if not ctx.definition.fits(plan.definition):
        planned = ctx.generational.find(plan.generation) if ctx.generational else ctx.target.live()
        changes = ctx.definition.changes_since(planned.state.described if planned else {})
        raise PermanentError(
            f"The job or its tables were changed during this run{changes and f' ({changes})'}. "
            "Start a new run."
        )
    if plan.is_switch:
        return planned_generation(ctx, plan)
    live = ctx.target.live()
    refuse_overtaken(plan, live)
    if live is None and ctx.in_place and plan.mode is Mode.AUDIT:
        # An audit stores nothing, not even a state.
        return Generation(plan.generation, unknown_state(ctx.name, plan.started_at))
    if not (plan.builds_anew and ctx.generational):
        if live is None or not live.is_readable:
            raise PermanentError(f"{plan.generation} stopped being live during this run. Start a new run.")
        if not ctx.definition.fits(live.state.definition):
            raise PermanentError(f"{live.name} is live now, and has another definition. Start a new run.")
        return live
    if live and live.name != plan.generation and supersedes(live, plan.started_at, ctx.definition.fits):
        return None
    return planned_generation(ctx, plan)


def planned_generation(ctx: JobContext, plan: Plan) -> Generation:
    if not (generation := ctx.generational and ctx.generational.find(plan.generation)):
        raise PermanentError(
            f"The generation {plan.generation} is gone: a later run pruned it, or it was deleted. "
            "Start a new run."
        )
    return generation


def refuse_other_endpoints(ctx: JobContext, plan: Plan) -> None:
    if plan.endpoints != ctx.job.endpoints:
        raise PermanentError(
            "This task has other shards or environment variables than the run was planned with. Give all "
            "workers the same job file and variables, and start a new run."
        )


def supersedes(live: Generation, begun_at: datetime, fits: Callable[[str], bool]) -> bool:
    """Whether the live generation is of a later rebuild with the same definition, and so holds all rows."""
    return live.state.created_at > begun_at and fits(live.state.definition)


def name_of(generation: Generation | None) -> str | None:
    return generation.name if generation else None
