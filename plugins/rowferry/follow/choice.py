"""Chooses what a job's lanes build: the job on disk, the live generation's own job, or only deletions."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from rowferry.core.context import JobContext
from rowferry.core.feedback_loop import refuse_own_source
from rowferry.core.key_contexts import deletions_context_of
from rowferry.core.stored_job import context_of, ensure_stored
from rowferry.errors import PermanentError
from rowferry.model.modes import Mode
from rowferry.run.planning.mode_choice import (
    refuse_unsupported,
    why_a_rebuild_is_due,
    why_auto_would_not_rebuild,
)
from rowferry.run.planning.source_check import admit_source
from rowferry.sources.tail import Followable
from rowferry.state.records import Generation


@dataclass
class Contexts:
    """One job, opened for the applier and for its first lane. Describing its tables takes up to seconds."""

    own: JobContext
    for_lane: JobContext

    @classmethod
    def of(cls, own: JobContext) -> "Contexts":
        contexts = cls(own, own.copy())
        own.release()
        try:
            if isinstance(source := contexts.for_lane.source, Followable):
                source.describe()
            contexts.for_lane.release()
        except BaseException:
            contexts.close()
            raise
        return contexts

    def close(self) -> None:
        self.own.close()
        self.for_lane.close()


@dataclass
class Choice:
    # None if nothing can be delivered.
    contexts: Contexts | None = field(default=None, compare=False)
    # As in the heartbeat: why some or all changes can't be delivered, and why the job is not the one on disk.
    blocked: str | None = None
    outdated: str | None = None
    # Whether a run in mode auto is needed, and whether it would do anything but fail.
    needs_run: bool = False
    may_run: bool = True
    # Whether a job fails for something that may come back unseen, such as a table or a grant.
    is_provisional: bool = False


def choose(files: JobContext, broken: str | None, live: Generation | None, *, had_live: bool) -> Choice:
    """Choose for the live generation. Raise PermanentError if the job can't be followed at all.

    `files` is the job on disk or, if the files are `broken`, the last that could be read.
    """
    due = refusal = None
    with ExitStack() as stack:
        disk = stack.enter_context(closing(files.copy()))
        disk.target.check(None)
        try:
            if not broken:
                disk.source.check()
                _admit(disk, live)
                due = _why_due(disk, live)
                refusal = due and why_auto_would_not_rebuild(disk, live, due)
                if live and live.position and not due:
                    contexts = Contexts.of(disk)
                    stack.callback(contexts.for_lane.close)
                    ensure_stored(disk, live)
                    stack.pop_all()
                    return Choice(contexts)
        except PermanentError as error:
            if not (live and live.position):
                raise
            broken = str(error)
        if live is None and not (had_live and disk.aliased and disk.aliased.last_published()):
            return Choice(blocked=first_rebuild(disk.name))
        why = broken or refusal or (due and f"A rebuild is due, since {due}.")
        choice = Choice(needs_run=bool(due), may_run=not (broken or refusal), is_provisional=bool(broken))
        if not (live and live.is_readable and live.position):
            choice.needs_run = True
            choice.blocked = why or "It is not known how far the target has come, so it waits for a run."
            return choice
    try:
        choice.contexts = _admitted(context_of(files, live, is_broken=bool(broken)), live)
        choice.outdated = f"{why} Meanwhile {live.name} is followed as it was built."
    except PermanentError as error:
        choice.is_provisional = True
        stale = f"{live.name} can't be kept up to date"
        _only_deletions(
            choice, files, live, f"{why}\n{stale}." if why == str(error) else f"{why} {stale}: {error}."
        )
        if broken and not choice.contexts:
            raise PermanentError(broken) from None
    return choice


def prepare(files: JobContext, live: Generation) -> Contexts:
    """Open the job on disk for the generation that a rebuild is about to make live."""
    return _admitted(files.copy(), live)


def choose_prepared(prepared: Contexts, live: Generation | None) -> Choice | None:
    """Choose what `prepare` has opened, if it builds this generation. Otherwise close it."""
    with ExitStack() as stack:
        stack.callback(prepared.close)
        if not (live and live.position) or why_a_rebuild_is_due(prepared.own, live):
            return None
        prepared.for_lane.expect(admit_source(prepared.own, live))
        stack.pop_all()
    return Choice(prepared)


def first_rebuild(job: str) -> str:
    return f"Waiting for the first rebuild: trigger the DAG, or run `rowferry run {job}`."


def _why_due(ctx: JobContext, live: Generation | None) -> str | None:
    """Say why a rebuild is due. Fail if the shards differ, since only the first gives the definition."""
    due = why_a_rebuild_is_due(ctx, live)
    if due and live and ctx.job.is_sharded and isinstance(ctx.source, Followable):
        ctx.source.describe()
    return due


def _admit(ctx: JobContext, live: Generation | None) -> None:
    ctx.expect(None)
    admit_source(ctx, live)
    refuse_own_source(ctx.source, ctx.target)
    refuse_unsupported(Mode.SYNC, ctx.modes)


def _admitted(ctx: JobContext, live: Generation) -> Contexts:
    try:
        _admit(ctx, live)
        _ = ctx.definition
    except BaseException:
        ctx.close()
        raise
    return Contexts.of(ctx)


def _only_deletions(choice: Choice, files: JobContext, live: Generation, why: str) -> None:
    try:
        choice.contexts = _admitted(deletions_context_of(files, live), live)
        choice.blocked = f"{why} Only deletions arrive."
    except PermanentError as error:
        choice.blocked = f"{why} No deletion arrives either: {error}."
