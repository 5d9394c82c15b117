"""How a job's target stands, for the command line and the UI. Only `with_retention` opens the source."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct, field

from rowferry.core.code_versions import why_code_is_new
from rowferry.core.context import JobContext
from rowferry.core.stored_job import record_of
from rowferry.core.wording import about_hold
from rowferry.errors import PermanentError, RefusedError, RowferryError
from rowferry.inspect.health import Health, judge, watermark
from rowferry.job import resolved
from rowferry.model.modes import Mode
from rowferry.run.failures import failed_runs
from rowferry.run.positions import describe_losses
from rowferry.sources.base import Retention
from rowferry.state.records import Follower, Generation, Leftovers, Outcome, Position
from rowferry.targets.base import HandedBackError


class Status(Struct, kw_only=True):
    """A job's status. Most of it is None while nothing is live, or the target can't tell."""

    job: str
    # The target's type.
    target: str
    generation: str | None = None
    documents: int | None = None
    # The source's position; `watermark` repeats it where it is a time.
    position: Any = None
    watermark: datetime | None = None
    watermark_age_seconds: float | None = None
    # All that a sync can see, of what the source held at this time, has arrived.
    fresh_as_of: datetime | None = None
    lag_seconds: float | None = None
    follower: Follower | None = None
    # The kinds of change that no sync sees.
    unseen: list[str] = []
    untraced: list[str] = []
    # When all rows were last visited, by a rebuild or a reconcile.
    reconciled_at: datetime | None = None
    # Why the next run visits all rows for the sake of a Python step. A clause.
    new_code: str | None = None
    rejects: int | None = None
    # Documents of an earlier loader that have no row, as the last run that visited all rows found them.
    leftovers: Leftovers | None = None
    # The generation that was live before.
    previous: str | None = None
    # The generation that waits for the mode promote, the checks that it failed, and all that in sentences.
    held: str | None = None
    failed_checks: list[str] = []
    about_hold: str | None = None
    # Until the next successful run: what a rollback left, and whether that had another definition.
    rolled_back_from: str | None = None
    definition_rolled_back: bool | None = None
    outcome: Outcome | None = field(default=None, name="report")
    # What is not as Rowferry left it, each with its way out.
    problems: list[str] = []
    # The WAL that each server keeps for a job with `wal`, or why that is not known.
    slots: list[Retention] = []
    slots_error: str | None = None
    health: Health = field(default_factory=Health)

    @property
    def faults(self) -> list[str]:
        """All that makes the job unhealthy, with the damage to its target."""
        return self.problems + self.health.faults


def status(ctx: JobContext) -> Status:
    """Read the job's status. Fail within seconds if the target is down, or is someone else's."""
    target, index = ctx.target, ctx.index
    try:
        target.check(None)
    except HandedBackError as back:
        return _handed_back(ctx, back)
    problems, live = index.problems() if index else [], target.live()
    position = live.position if live else None
    try:
        failed = failed_runs(ctx)
    except RefusedError:
        # The damage that is known may be the cause, and has its way out.
        if not problems:
            raise
        failed = []
    health = judge(ctx.name, ctx.job, position, failed)
    found = status_from(ctx.name, ctx.job.target.type, position, health)
    found.problems = problems
    if held := ctx.aliased.held() if ctx.aliased else None:
        found.held, found.failed_checks = held.name, held.failed_checks
        found.about_hold = _about_hold(ctx, held, live)
    if live is None:
        return found
    found.generation, previous = live.name, live.state.previous
    found.previous = previous if previous and ctx.generational and ctx.generational.find(previous) else None
    found.new_code = why_code_is_new(ctx, position) if position else None
    if found.outcome and found.outcome.mode is Mode.ROLLBACK and (undone := live.state.undone):
        found.rolled_back_from = undone.generation
        found.definition_rolled_back = undone.definition != live.state.definition
    if not found.problems and (rejects := ctx.rejects(live.name)):
        found.rejects = rejects.count()
        # A target without a record of its keys yet has nothing to count.
        if ctx.comparable and not (ctx.shared and position and position.documents is None):
            found.documents = ctx.comparable.count(live.name)
        run = f"`rowferry run {ctx.name}`"
        if not position and ctx.in_place:
            found.problems = [f"No run is known to have succeeded. {run} visits every row."]
        elif lost := _damage(ctx, live) if position else f"{live.name} has lost its position":
            found.problems = [
                f"Something else has changed the {'index' if index else 'target'}: {lost}. {run} mends that."
            ]
    return found


def with_retention(ctx: JobContext, found: Status) -> Status:
    """Add how much of their log the source's servers keep for the job."""
    try:
        found.slots = source.retention() if (source := ctx.log_retainer) else []
    except RowferryError as error:
        found.slots_error = str(error)
    return found


def status_from(job: str, target: str, position: Position | None, health: Health) -> Status:
    """Return as much of a status as a position tells."""
    found = Status(job=job, target=target, health=health)
    found.fresh_as_of, found.lag_seconds = health.fresh_as_of, health.lag_seconds
    if position:
        found.position, found.follower, found.outcome = position.source, position.follower, position.outcome
        found.reconciled_at, found.leftovers = position.reconciled_at, position.leftovers
        found.unseen, found.untraced = position.unseen, position.untraced
        if time := watermark(position.source):
            found.watermark = time
            found.watermark_age_seconds = max(0.0, (datetime.now(UTC) - time).total_seconds())
    return found


def _about_hold(ctx: JobContext, held: Generation, live: Generation | None) -> str:
    # The definition itself can't be worked out without the source.
    with suppress(PermanentError):
        if (record := record_of(ctx, held)) and record.yaml != resolved.to_yaml(ctx.job):
            return (
                f"{held.name} is held, but the job file has changed since it was built. It can be promoted "
                "only with that definition. The next rebuild discards it, or you may delete that index."
            )
    return about_hold(ctx.name, held, live.name if live else None)


def _handed_back(ctx: JobContext, back: HandedBackError) -> Status:
    """Return the status of a job whose readers a rollback has moved to the index that it took over."""
    assert ctx.aliased
    return Status(
        job=ctx.name,
        target=ctx.job.target.type,
        generation=back.index,
        documents=ctx.aliased.count_foreign_documents(),
        rolled_back_from=back.left,
        definition_rolled_back=True,
        problems=[str(back)],
    )


def _damage(ctx: JobContext, live: Generation) -> str | None:
    has_record = live.position and live.position.documents is not None
    outdated = ctx.shared.why_outdated(live.position) if ctx.shared and live.position and has_record else None
    return outdated or describe_losses(ctx, live)


def after_a_rollback(found: Status) -> str | None:
    """Say what a rollback left, what is live, and what to do next."""
    if not found.rolled_back_from:
        return None
    moved = f"A rollback left {found.rolled_back_from}, and {found.generation} is live."
    if not found.outcome:
        # A foreign index has no outcome, and `problems` gives the way out.
        return moved
    if stale := found.outcome.stale:
        moved = f"{moved} {stale}"
    # A follower that has nothing to say has found that the job is the live generation's again.
    if not found.definition_rolled_back or found.health.is_delivering:
        if not stale:
            return moved
        if found.unseen:
            return f"{moved} The next sync delivers what it can see, and only a reconcile delivers the rest."
        return f"{moved} The next run brings it up to date."
    return (
        f"{moved} It has the job's earlier definition, so mode auto fails while the job has the one that "
        'was rolled back. Revert or correct the job, or run it with {"mode": "rebuild"}.'
    )
