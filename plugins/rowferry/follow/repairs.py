"""The runs that a follower asks for: a reconcile for a gap, and a rebuild for a new definition."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime

from rowferry.core.context import JobContext
from rowferry.core.reject_limits import RejectsStandError
from rowferry.errors import USERS_FAILURES
from rowferry.follow import threads
from rowferry.follow.host import MAX_REPAIRS, Host
from rowferry.job.params import RunParams
from rowferry.model.modes import Mode
from rowferry.run.failures import store_failure
from rowferry.run.local.runner import run_here
from rowferry.state.records import Generation, Outcome
from rowferry.util.backoff import Backoff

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

    def __init__(self, name: str, notify: Callable[[], None]) -> None:
        self._name, self._notify = name, notify
        self._cause = ""
        self._backoff = Backoff(MIN_INTERVAL, MAX_INTERVAL)
        self._thread: threading.Thread | None = None
        self.is_running = False
        # How many runs in a row have failed.
        self.failures = 0

    def request(self, cause: str, ctx: JobContext, run: Callable[[JobContext], object]) -> None:
        """Have `run` called with a context of its own, if that is due."""
        if self.is_running:
            return
        if cause != self._cause:
            self._cause = cause
            self._backoff.reset()
        if self._backoff.is_due():
            own = ctx.copy()
            own.pool = own.origins = None
            self.is_running = True
            self._thread = threads.start(f"{self._name}-repair", lambda: self._run(own, run))

    def wait(self, seconds: float) -> None:
        if self._thread:
            self._thread.join(seconds)

    def _run(self, ctx: JobContext, run: Callable[[JobContext], object]) -> None:
        try:
            with self._backoff.attempt(), closing(ctx):
                run(ctx)
            self.failures = 0
        except USERS_FAILURES as error:
            self.failures += 1
            log.error("%s: the run that the follower asked for has failed. %s", self._name, error)
        finally:
            self.is_running = False
            self._notify()
