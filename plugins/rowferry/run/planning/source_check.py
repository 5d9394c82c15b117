"""Keeps a run from filling the target from another database than before, unless a person says it moved."""

from datetime import UTC, datetime

from msgspec.structs import replace

from rowferry.core.context import JobContext
from rowferry.core.feedback_loop import refuse_own_source
from rowferry.core.task_messages import Plan
from rowferry.errors import PermanentError
from rowferry.model.source_identity import AnotherDatabaseError, BehindError, Origins
from rowferry.sources.base import MayLag
from rowferry.state.migrations import stored_origins
from rowferry.state.records import Generation, Position


def check_source_and_target(
    ctx: JobContext, generation: Generation | None = None, *, source_moved: bool = False
) -> Origins:
    """Fail on whatever is wrong with the job or its servers, for the live generation or this one.

    It changes nothing.
    """
    ctx.source.check()
    ctx.target.check(ctx.pipeline.schema)
    refuse_own_source(ctx.source, ctx.target)
    if ctx.target.has_ids:
        _ = ctx.ids
    return admit_source(ctx, generation or last_live(ctx), has_moved=source_moved)


def last_live(ctx: JobContext) -> Generation | None:
    """Return the live generation or, if the alias is lost, the one that was live last."""
    return ctx.target.live() or (ctx.aliased.last_published() if ctx.aliased else None)


def admit_source(ctx: JobContext, before: Generation | None, *, has_moved: bool = False) -> Origins:
    """Check that the source is the generation's database, and no older, and hold the context to it."""
    now = ctx.ask_origins(origins_of(before))
    if known := _known(before, now):
        moved = now.moved_since(known)
        if moved and not has_moved:
            raise AnotherDatabaseError(*moved)
        behind = _behind(ctx, now, known, before.position if before else None)
        if behind and not has_moved:
            raise BehindError(behind)
        now = replace(now, moved_at=datetime.now(UTC) if moved or behind else known.moved_at)
    ctx.expect(now)
    return now


def why_the_source_is_another(ctx: JobContext, live: Generation) -> str | None:
    """Say why the generation's position is of other tables than those that the job reads now."""
    now = ctx.origins or ctx.ask_origins()
    if not (known := _known(live, now)):
        return None
    if now.moved_since(known):
        return "the connection now leads to another database"
    if now.moved_at and not (known.moved_at and known.moved_at >= now.moved_at):
        return "the connection now leads to a server that lacks some commits"
    return "the shards have changed" if now.shards != known.shards else None


def refuse_overtaken(plan: Plan, live: Generation | None) -> None:
    """Fail a run that still reads the old database after another run has moved the target to a new one."""
    stored, planned = origins_of(live), origins_of(plan.before)
    if not (stored and plan.origins) or stored.moved_at == (planned and planned.moved_at):
        return
    if moved := plan.origins.moved_since(stored):
        raise PermanentError(
            f"The source was moved during this run, and connection '{moved[0]}' still led to the old "
            "database. Start a new run."
        )


def origins_of(generation: Generation | None) -> Origins | None:
    return generation.position.origins if generation and generation.position else None


def _behind(ctx: JobContext, now: Origins, known: Origins, position: Position | None) -> str | None:
    """Name a connection that now leads to a server whose rows may be older than those at the position."""
    if not (position and isinstance(ctx.source, MayLag)):
        return None
    for conn_id, old in now.predecessors(known):
        # The origin was asked for before the position was taken, and a follower's may be much older.
        logged = ctx.source.progress_at(position.source, conn_id)
        progress = old.progress | {
            writer: max(last, old.progress.get(writer, 0)) for writer, last in logged.items()
        }
        lag = position.replica_lag if old.lag else old.lag
        if now.by_connection[conn_id].is_behind(
            replace(old, progress=progress, seen_at=position.as_of, lag=lag)
        ):
            return conn_id
    return None


def _known(generation: Generation | None, now: Origins) -> Origins | None:
    position = generation.position if generation else None
    return stored_origins(position, now) if position else None
