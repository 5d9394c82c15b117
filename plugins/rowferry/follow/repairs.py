"""The runs that a follower asks for: a reconcile for a gap, and a rebuild for a new definition."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime

from xxhash import xxh3_64_hexdigest

from rowferry.core.context import JobContext
from rowferry.core.reject_limits import RejectsStandError
from rowferry.errors import USERS_FAILURES
from rowferry.follow import threads
from rowferry.follow.attachment import Attachment
from rowferry.follow.choice import Choice
from rowferry.follow.followed_job import FollowedJob
from rowferry.follow.host import MAX_REPAIRS, Host
from rowferry.follow.queue import Gap
from rowferry.job.params import RunParams
from rowferry.model.modes import Mode
from rowferry.run.failures import store_failure
from rowferry.run.generations.current import name_of
from rowferry.run.local.runner import run_here
from rowferry.state.records import Generation, Outcome
from rowferry.util.backoff import Backoff
from rowferry.util.json_text import to_json

log = logging.getLogger(__name__)

MIN_INTERVAL, MAX_INTERVAL = 1.0, 300.0
# The share of the time that reconciles may take, for changes that can't be traced to documents.
MAX_RECONCILE_SHARE = 0.1
_RUNS_HERE = threading.BoundedSemaphore(MAX_REPAIRS)


class _StoppedError(BaseException):
    """Ends a run. It is no Exception, which would be stored as the run's failure."""


def repair_here(ctx: JobContext, host: Host, mode: Mode = Mode.AUTO) -> Outcome | None:
    """Run the job in this thread. Return None if it was stopped, or failed only for its rejects."""

    def stop_if_asked(*_: object) -> None:
        if host.wants_stop():
            raise _StoppedError

    params = RunParams(mode=mode)
    try:
        with _RUNS_HERE:
            stop_if_asked()
            return run_here(ctx, params, stop_if_asked)
    except _StoppedError:
        return None
    except Exception as error:
        store_failure(ctx, params, error, masked=host.masked)
        if not isinstance(error, RejectsStandError):
            raise
        log.warning("%s", error)
        return None


def is_too_soon(live: Generation) -> bool:
    """Tell whether another reconcile now would exceed MAX_RECONCILE_SHARE."""
    if not (last := live.position):
        return False
    since = (datetime.now(UTC) - last.reconciled_at).total_seconds()
    return since * MAX_RECONCILE_SHARE < last.reconcile_seconds


class Repairs:
    """Runs one job's repairs in a thread, one at a time, and for one cause at growing intervals."""

    def __init__(self, name: str, host: Host, notify: Callable[[], None]) -> None:
        self._name, self._host, self._notify = name, host, notify
        self._cause = ""
        self._backoff = Backoff(MIN_INTERVAL, MAX_INTERVAL)
        self._thread: threading.Thread | None = None
        self.is_running = self._has_ended = False
        # How many runs in a row have failed.
        self._failures = 0

    def request(
        self,
        job: FollowedJob,
        choice: Choice,
        live: Generation | None,
        gap: Gap | None,
        attachment: Attachment | None,
    ) -> None:
        """Ask for the run that is needed, if any. None may have been running since `live` was read."""
        if gap and gap.is_untraced and live and is_too_soon(live):
            gap = None
        if not ((files := job.files) and (gap or choice.needs_run)):
            return
        reconciled_at = live and live.position and live.position.reconciled_at
        facts = [files.job.model_dump_json(), name_of(live), reconciled_at, choice.outdated]
        cause = xxh3_64_hexdigest(to_json(facts))
        own = job.ctx if gap and choice.outdated else None
        # Only the follower knows the generation's own job. A rebuild that fails takes turns with that.
        if own and Mode.RECONCILE in own.modes and (self._failures % 2 or not choice.may_run):
            if attachment:
                attachment.delivery.is_being_replaced = False
            self._start(cause, own, lambda ctx: repair_here(ctx, self._host, Mode.RECONCILE))
        elif choice.may_run:
            self._start(cause, files, lambda ctx: self._host.repair(ctx, cause))

    def take_end(self) -> bool:
        """Tell whether a run has ended since this was last asked."""
        has_ended, self._has_ended = self._has_ended, False
        return has_ended

    def wait(self, seconds: float) -> None:
        if self._thread:
            self._thread.join(seconds)

    def _start(self, cause: str, ctx: JobContext, run: Callable[[JobContext], object]) -> None:
        """Have `run` called with a context of its own, if that is due."""
        if cause != self._cause:
            self._cause = cause
            self._backoff.reset()
        if self._backoff.is_due():
            own = ctx.copy()
            own.pool = own.origins = None
            self.is_running = True
            self._thread = threads.start(f"{self._name}-repair", lambda: self._run(own, run))

    def _run(self, ctx: JobContext, run: Callable[[JobContext], object]) -> None:
        try:
            with self._backoff.attempt(), closing(ctx):
                run(ctx)
            self._failures = 0
        except USERS_FAILURES as error:
            self._failures += 1
            log.error("%s: the run that the follower asked for has failed. %s", self._name, error)
        finally:
            self._has_ended, self.is_running = True, False
            self._notify()
