"""Permanent and transient errors, and the retrying of transient ones."""

import difflib
import logging
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import tenacity

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_STORED_LENGTH = 2000
RETRY_SECONDS = 90.0
# A run's first contact with a server: one that is down should be reported, not waited for.
FIRST_CONTACT_SECONDS = 2.0
# A thread that tries again by itself, and reports meanwhile, lowers this to hear of a failure sooner.
max_retry_seconds = ContextVar("max_retry_seconds", default=math.inf)


# What a user's own Python may raise. Its `sys.exit(0)` must not pass for the end of a good run.
USERS_FAILURES = (Exception, SystemExit)


class RowferryError(Exception):
    """A failure whose message names the cause and the fix."""


class PermanentError(RowferryError):
    """A failure that no retry can fix."""


class RefusedError(PermanentError):
    """A server understood a request, and refused it.

    `reason` is its message, and `status` its HTTP status.
    """

    def __init__(self, message: str, status: int = 0, reason: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason or message


class DeniedError(RefusedError):
    """The login is wrong, or lacks a privilege. The request itself may be right."""


class TransientError(RowferryError):
    """A failure after which the same call may work later."""


class StartOverError(TransientError):
    """A failure that no retry of the same call can fix. The work must begin again, with its checks."""


class SuppressStatus:
    """Like `contextlib.suppress`, for a refusal with this HTTP status."""

    def __init__(self, status: int) -> None:
        self._status = status

    def __enter__(self) -> None:
        return None

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        return isinstance(error, RefusedError) and error.status == self._status


_IS_WORTH_A_RETRY = tenacity.retry_if_exception(
    lambda error: isinstance(error, TransientError) and not isinstance(error, StartOverError)
)


def with_retries(call: Callable[[], T], seconds: float | None = None) -> T:
    """Make an idempotent call, backing off and repeating while it fails transiently."""
    return tenacity.Retrying(
        retry=_IS_WORTH_A_RETRY,
        wait=tenacity.wait_random_exponential(multiplier=0.1, max=5),
        stop=tenacity.stop_after_delay(min(seconds or RETRY_SECONDS, max_retry_seconds.get())),
        before_sleep=_log_retry,
        reraise=True,
    )(call)


@contextmanager
def without_retries() -> Iterator[None]:
    """Let a transient failure inside reach the caller at once."""
    token = max_retry_seconds.set(0)
    try:
        yield
    finally:
        max_retry_seconds.reset(token)


def _log_retry(attempt: tenacity.RetryCallState) -> None:
    error = attempt.outcome and attempt.outcome.exception()
    log.warning("Trying again in %.1f s: %s", attempt.upcoming_sleep, error)


def message_of(error: BaseException, masked: Callable[[str], str] = str) -> str:
    """Word an error that is to be stored. Messages other than Rowferry's own may hold secrets."""
    said = str(error) if isinstance(error, RowferryError) else f"{type(error).__name__}. See the log."
    return masked(said)[:MAX_STORED_LENGTH].encode(errors="replace").decode()


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a hint for a misspelt name: the nearest valid one, or the first few."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    names = list(by_lower_case.values())
    return f"Choose from: {', '.join(names[:20]) or '(none)'}{', ...' if len(names) > 20 else ''}."
