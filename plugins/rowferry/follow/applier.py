"""One job's applier: it keeps the lanes attached to the live generation, and stores their position.

It runs in a thread of its own, so that no lane waits for it, and no long work keeps the heartbeat away.
"""

import logging
import threading
import time
from collections import defaultdict
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from rowferry.core.context import JobContext
from rowferry.core.deletions_context import DeletionsContext
from rowferry.errors import (
    USERS_FAILURES,
    PermanentError,
    RowferryError,
    StartOverError,
    TransientError,
    max_retry_seconds,
    message_of,
)
from rowferry.follow.activity import Activity
from rowferry.follow.attachment import Attachment
from rowferry.follow.choice import Choice, Contexts, choose, choose_prepared, first_rebuild, prepare
from rowferry.follow.heartbeat import Facts, Heartbeats
from rowferry.follow.host import Host
from rowferry.follow.queue import Checkpoint, Gap
from rowferry.follow.repairs import Repairs, is_too_soon, repair_here
from rowferry.follow.trouble import HICCUP_SECONDS, Trouble
from rowferry.follow.turns import OPENING, in_turn
from rowferry.model.modes import Mode
from rowferry.run.generations.current import name_of
from rowferry.run.planning.source_check import origins_of
from rowferry.run.positions import is_written_over, why_no_sync_will_do
from rowferry.sources.base import TablesChangedError
from rowferry.sources.tail import Point
from rowferry.state.records import Generation
from rowferry.util.backoff import Backoff
from rowferry.util.json_text import to_json
from rowferry.util.session_pool import SessionPool

log = logging.getLogger(__name__)

# In seconds: how often the target is checked while changes come or a new generation is expected, and else.
BUSY_CHECK_INTERVAL, IDLE_CHECK_INTERVAL = 0.25, 2.0
MIN_ATTACH_INTERVAL, MAX_ATTACH_INTERVAL = 0.5, 30.0
RETRY_SECONDS = 2.0
# How long a stop waits for the pages that are on their way.
STOP_SECONDS = 2.0
_BY_A_REBUILD = " The live generation has another definition, so revert the job first, or rebuild."


class Applier:
    def __init__(self, name: str, host: Host, pool: SessionPool) -> None:
        self._name, self._host, self._pool = name, host, pool
        self._woken, self._stopped = threading.Event(), threading.Event()
        self._offered: JobContext | RowferryError | None = None
        self._taken: JobContext | RowferryError | None = None
        # The job on disk, or the last that could be read, and then why the files are broken now.
        self._files: JobContext | None = None
        self._broken: str | None = None
        # This thread's own context, through which it checks the target.
        self._ctx: JobContext | None = None
        self._is_ctx_older = False
        self._choice = Choice()
        # The job on disk, opened while a rebuild for it is awaited, so that lanes start soon after the swap.
        self._prepared: Contexts | None = None
        self._may_prepare = False
        self._live: Generation | None = None
        self.attachment: Attachment | None = None
        # Where the next lanes start, if that is further than the stored position.
        self._resume: Checkpoint | None = None
        # How far the last fast lane had come, for a target whose own position is void.
        self._reached: Point | None = None
        # By the definition that the lanes built.
        self._activities: defaultdict[str, Activity] = defaultdict(Activity)
        self._heartbeats = Heartbeats(name, host)
        self._repairs = Repairs(name, self._woken.set)
        self._attaching = Backoff(MIN_ATTACH_INTERVAL, MAX_ATTACH_INTERVAL)
        self._checked_at = -IDLE_CHECK_INTERVAL
        self._shows_at_check = 0
        self.trouble = Trouble(name)
        self._logged = ""
        # Several jobs share what the checks cost.
        self._job_count = 1

    def offer(self, files: JobContext | RowferryError, job_count: int) -> None:
        """Take the job as its files are now, and how many jobs the process has. Any thread may call this."""
        self._job_count = job_count
        if files is not self._offered:
            self._offered = files
            self._woken.set()

    def stop(self) -> None:
        self._stopped.set()
        self._woken.set()

    def run(self) -> None:
        max_retry_seconds.set(RETRY_SECONDS)
        try:
            while not self._stopped.is_set():
                self._woken.clear()
                self.turn()
                self._woken.wait(min(self._check_interval, HICCUP_SECONDS / 2))
            self.finish()
        finally:
            self._detach()
            self._drop_prepared()
            if self._ctx:
                self._ctx.close()

    def turn(self) -> None:
        """Check the target and store the heartbeat, as far as either is due."""
        try:
            self._watch()
        except USERS_FAILURES as error:
            self._take_error(error)
        self._beat()

    def finish(self) -> None:
        """End the lanes, and store how far they have come."""
        if self.attachment:
            self.attachment.end(STOP_SECONDS)
        self._beat(is_last=True)
        self._repairs.wait(STOP_SECONDS)

    @property
    def _check_interval(self) -> float:
        is_busy = self.attachment and self.attachment.delivery.shows != self._shows_at_check
        if is_busy or self._repairs.is_running or self._choice.needs_run:
            return min(BUSY_CHECK_INTERVAL * max(1, self._job_count / 5), IDLE_CHECK_INTERVAL)
        return IDLE_CHECK_INTERVAL

    def _watch(self) -> None:
        is_due = self._take_files() | self._take_end_of_lanes()
        is_due |= self.attachment.queue.is_stale if self.attachment else self._attaching.is_due()
        if not (is_due or time.monotonic() - self._checked_at >= self._check_interval):
            return
        self._checked_at = time.monotonic()
        if not (files := self._files):
            raise PermanentError(self._broken)
        ctx = self._ctx = self._ctx or files.copy()
        live = ctx.target.live()
        if not self.continues_in(live):
            self._leave()
        self._live = live
        if self.attachment and live:
            self._look_after(self.attachment, files, live)
        if not self.attachment and self._attaching.is_due():
            with in_turn(None if self.trouble else self._pool, OPENING), self._attaching.attempt():
                self._attach(self._choose(files, live), live)
        # Not while stale lanes run, which could write over what the run has mended.
        gap = self._gap
        if not (self.attachment.queue.is_stale if self.attachment else self.trouble.error):
            self._request_repair(files, live, gap)

    def _look_after(self, attachment: Attachment, files: JobContext, live: Generation) -> None:
        """Pass the generation on to the lanes, and replace them if the job or its tables have changed."""
        attachment.see(live)
        self._shows_at_check = attachment.delivery.shows
        if attachment.queue.is_stale:
            self._replace_lanes(attachment, files, live)
            return
        if attachment.has_delivered:
            self.trouble.clear()
        if self._choice.is_provisional and self._attaching.is_due():
            with self._attaching.attempt():
                self._replace_lanes(attachment, files, live)
        elif attachment.delivery.is_being_replaced and self._may_prepare:
            self._may_prepare = False
            # The rebuild reports what is wrong with the job.
            with suppress(RowferryError):
                self._prepared = prepare(files, live)

    def _replace_lanes(self, attachment: Attachment, files: JobContext, live: Generation) -> None:
        """Choose again while the lanes go on, and start new ones unless the choice is as it was."""
        # The new lanes repeat what comes meanwhile, so that they see any later change of a table.
        since = attachment.queue.checkpoint()
        choice = choose(files, self._broken, live, had_live=True)
        if choice == self._choice and not attachment.queue.is_stale:
            if choice.contexts:
                choice.contexts.close()
            return
        self._detach()
        self._drop_prepared()
        self._resume = Checkpoint(since.point, None, gap) if (gap := self._gap) else since
        self._attaching.reset()
        self._attach(choice, live)

    def _drop_prepared(self) -> None:
        prepared, self._prepared = self._prepared, None
        if prepared:
            prepared.close()

    def _take_files(self) -> bool:
        """Have the lanes replaced if the job's files have changed."""
        if (offered := self._offered) is self._taken:
            return False
        self._taken = offered
        if isinstance(offered, JobContext):
            files = offered.copy()
            files.pool = self._pool
            is_elsewhere = self._files and _place_of(self._files) != _place_of(files)
            self._files, self._broken, self._is_ctx_older = files, None, True
        else:
            is_elsewhere, self._broken = False, str(offered)
        self._drop_prepared()
        if self.attachment:
            self.attachment.queue.is_stale = True
        if is_elsewhere:
            self._detach()
            self._beat(is_last=True)
            self._use(None)
            self._live = self._resume = None
            self._activities.clear()
        self.trouble.clear()
        self._attaching.reset()
        return True

    def _take_end_of_lanes(self) -> bool:
        """Detach if the lanes have ended by themselves."""
        if not ((attachment := self.attachment) and (error := attachment.delivery.ended_by)):
            return False
        self._detach()
        if isinstance(error, TablesChangedError) and attachment.queue.gap:
            self._attaching.reset()
        else:
            self._take_error(error)
        return True

    def _take_error(self, error: BaseException) -> None:
        """Start again at once, unless the error repeats. The lanes outlive a server that is down."""
        is_stale = self.attachment and self.attachment.queue.is_stale
        if is_stale or isinstance(error, StartOverError) or not isinstance(error, TransientError):
            self._detach()
        if self._is_ctx_older:
            # The job may have another address or password for its target now.
            self._use(None)
        was_troubled = bool(self.trouble.error)
        if self.trouble.note(error) and not was_troubled:
            self._attaching.reset()
        elif isinstance(error, TransientError) or not self.trouble.failure:
            self._attaching.put_off(MIN_ATTACH_INTERVAL)

    def continues_in(self, live: Generation | None) -> bool:
        """Tell whether the generation is still the one that was last seen, with all that it held then."""
        known = self._live
        if not (live and known and self._ctx):
            return live is known
        if _stamp(live) != _stamp(known) or is_written_over(self._ctx, known, live):
            return False
        if not (live.position and known.position):
            return True
        if self._gap:
            # The stored position stays before the gap, until a run has closed it.
            return _progress(live) == _progress(known)
        return live.position.as_of >= known.position.as_of

    def _leave(self) -> None:
        """Forget how far the lanes have come, since another run has replaced what they wrote to."""
        self._detach()
        self._resume = None
        self._attaching.reset()

    def _detach(self) -> None:
        attachment, self.attachment = self.attachment, None
        if attachment:
            attachment.end()
            self._resume, self._reached = attachment.queue.checkpoint(), attachment.queue.reached.point
            self._heartbeats.count(attachment.queue.take_stats())

    def _choose(self, files: JobContext, live: Generation | None) -> Choice:
        prepared, self._prepared = self._prepared, None
        if prepared and (choice := choose_prepared(prepared, live)):
            return choice
        # A first rebuild marks its generation as complete before it sets the alias, which is then not lost.
        return choose(files, self._broken, live, had_live=self._choice.blocked != first_rebuild(self._name))

    def _attach(self, choice: Choice, live: Generation | None) -> None:
        self._choice = choice
        if not (choice.contexts and live):
            self.trouble.clear()
            self._say(choice.blocked)
            return
        self._use(ctx := choice.contexts.own)
        self._may_prepare = True
        try:
            start = self._start_in(ctx, live)
        except BaseException:
            choice.contexts.for_lane.close()
            raise
        attachment = self.attachment = Attachment(
            choice.contexts.for_lane,
            live,
            start,
            self._woken.set,
            self._activities[live.state.definition],
        )
        attachment.delivery.is_being_replaced = bool(choice.needs_run and choice.may_run and ctx.generational)
        self._shows_at_check = 0
        try:
            # Before the lanes start, since it lowers the floor, and keeps runs from passing the follower.
            self._store(asks_source=False)
        except BaseException:
            self._detach()
            raise
        if self.attachment:
            attachment.start()
            self._say(self._choice.blocked or self._choice.outdated or f"Following into {live.name}.")

    def _start_in(self, ctx: JobContext, live: Generation) -> Checkpoint:
        position = live.position
        assert position
        cursor = position.follower and position.follower.cursor
        stored = Point(position.source, position.as_of, position.replica_lag)
        start = self._resume or Checkpoint(
            self._reached if position.source is None and self._reached else stored,
            cursor if cursor and cursor.as_of == position.as_of else None,
        )
        if isinstance(ctx, DeletionsContext):
            gap: str | None = "only deletions could be delivered for a while"
        elif position.source is not None and self._may_have_mixed(ctx, position.reconciled_at):
            gap = "it may have written documents of the earlier definition after the rebuild had begun"
        else:
            gap = why_no_sync_will_do(ctx, live)
        return Checkpoint(start.point, None, Gap(gap)) if gap else start

    def _may_have_mixed(self, ctx: JobContext, since: datetime) -> bool:
        """Tell whether lanes of another definition have written in place since this time."""
        return bool(ctx.in_place) and any(
            activity.has_written_since(since) and not ctx.definition.fits(definition)
            for definition, activity in self._activities.items()
        )

    def _use(self, ctx: JobContext | None) -> None:
        was, self._ctx, self._is_ctx_older = self._ctx, ctx, False
        if was:
            was.close()

    def _request_repair(self, files: JobContext, live: Generation | None, gap: Gap | None) -> None:
        choice = self._choice
        if gap and gap.is_untraced and live and is_too_soon(live):
            gap = None
        if not (gap or choice.needs_run):
            return
        position = live and live.position
        facts = [
            files.job.model_dump_json(),
            name_of(live),
            position and position.reconciled_at,
            choice.outdated,
        ]
        cause = xxh3_64_hexdigest(to_json(facts))
        own = self._ctx if gap and choice.outdated else None
        # Only the follower knows the generation's own job. A rebuild that fails takes turns with that.
        if own and Mode.RECONCILE in own.modes and (self._repairs.failures % 2 or not choice.may_run):
            if self.attachment:
                self.attachment.delivery.is_being_replaced = False
            self._repairs.request(cause, own, lambda ctx: repair_here(ctx, self._host, Mode.RECONCILE))
        elif choice.may_run:
            self._repairs.request(cause, files, lambda ctx: self._host.repair(ctx, cause))

    def _beat(self, *, is_last: bool = False) -> None:
        attachment, files = self.attachment, self._files
        self.trouble.note_lanes(
            attachment.error if attachment else None,
            # With shards, the other servers' changes still arrive.
            blocks_all=bool(attachment and attachment.lanes[0].error and files and not files.job.is_sharded),
        )
        try:
            if is_last or self._heartbeats.is_due(self._facts(), attachment):
                self._store(asks_source=not (self.trouble or is_last), is_last=is_last)
        except USERS_FAILURES as error:
            # The first error is the cause, and this one would hide that it repeats.
            if not self.trouble.error:
                self._take_error(error)
        finally:
            if self._ctx:
                self._ctx.release()

    def _store(self, *, asks_source: bool, is_last: bool = False) -> None:
        ctx, has_stopped = self._ctx, is_last and not self.trouble.failure
        if self.attachment and ctx:
            facts = replace(self._facts(), has_stopped=has_stopped)
            if live := self._heartbeats.store_progress(
                ctx, self.attachment, facts, self.continues_in, asks_source=asks_source
            ):
                self._live = live
                return
            self._leave()
            self._woken.set()
        elif ctx and self._gap and not self.continues_in(ctx.target.live()):
            # A run may have closed the gap, and the heartbeat would open it again.
            self._leave()
        # Lanes that are about to start bring the news themselves.
        if is_last or self.trouble.blocked or not self._attaching.is_due():
            self._heartbeats.store(ctx, replace(self._facts(), has_stopped=has_stopped))

    def _facts(self) -> Facts:
        gap, failure = self._gap, self.trouble.failure
        held = self.attachment.queue.held_reason if self.attachment else None
        return Facts(
            gap=gap.reason if gap and not self._choice.blocked else None,
            failure=message_of(failure) if failure else None,
            blocked=self.trouble.blocked or self._choice.blocked,
            outdated=self._choice.outdated,
            held=held and held + (_BY_A_REBUILD if self._choice.needs_run else ""),
        )

    @property
    def _gap(self) -> Gap | None:
        if self.attachment:
            return self.attachment.queue.gap
        return self._resume.gap if self._resume else None

    def _say(self, state: str | None) -> None:
        """Log the state if it has changed."""
        if state and state != self._logged:
            log.info("%s: %s", self._name, state)
            self._logged = state


def _stamp(generation: Generation) -> tuple[object, ...]:
    """Return a value that changes when the generation is replaced or rebuilt, or its source is moved."""
    state, position, origins = generation.state, generation.position, origins_of(generation)
    has_position = position is not None, bool(position and position.source is not None)
    moved_at = origins and origins.moved_at
    return generation.name, generation.fault, state.published_at, state.definition, moved_at, has_position


def _progress(generation: Generation) -> tuple[object, ...]:
    position = generation.position
    return (position.as_of, position.reconciled_at) if position else ()


def _place_of(ctx: JobContext) -> object:
    """Return what decides where the job's state lies."""
    target = ctx.job.target
    names = {"type", "conn_id", "name", "table", "topic", "in_place"}
    return target.model_dump(include=names), ctx.job.deletes
