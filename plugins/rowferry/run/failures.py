"""The failed runs that stand: each is kept with the target until a later run makes it good."""

import logging
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime

import msgspec

from rowferry.core.context import JobContext
from rowferry.core.task_messages import Plan
from rowferry.errors import RowferryError, message_of
from rowferry.job.params import RunParams
from rowferry.model.modes import SWITCHES, Mode
from rowferry.model.scopes import AllKeys
from rowferry.state.records import FailedRun
from rowferry.state.store import FAILED_AUDIT, FAILED_RUN, FAILURES
from rowferry.targets.base import KeepsRunRecords
from rowferry.util.json_text import to_json

log = logging.getLogger(__name__)


def is_whole(params: RunParams) -> bool:
    """Tell whether a run covers all keys. A backfill says nothing about the other keys."""
    return params.scope == AllKeys()


def slot_of(mode: Mode) -> str:
    """Name the failure that a whole run replaces or clears: audits make good only audits, and the reverse."""
    return FAILED_AUDIT if mode is Mode.AUDIT else FAILED_RUN


def failure_stands(mode: Mode, *, has_plan: bool) -> bool:
    """Tell whether a whole run's failure counts.

    A failed promotion or rollback leaves all as it was, and an audit that could not begin has found nothing.
    """
    return mode not in SWITCHES and (has_plan or mode is not Mode.AUDIT)


def failed_runs(ctx: JobContext) -> list[FailedRun]:
    """Read the failures that stand, the newest first."""
    found = []
    records = ctx.target.run_records() if isinstance(ctx.target, KeepsRunRecords) else {}
    for text in filter(None, map(records.get, FAILURES)):
        with suppress(msgspec.MsgspecError):
            found.append(msgspec.json.decode(text, type=FailedRun))
    return sorted(found, key=lambda run: run.failed_at, reverse=True)


def store_failure(
    ctx: JobContext,
    params: RunParams,
    error: BaseException,
    *,
    has_plan: bool = True,
    masked: Callable[[str], str] = str,
) -> None:
    """Store that a run has failed, if that counts and the target takes it. This never hides the error."""
    if not (is_whole(params) and failure_stands(params.mode, has_plan=has_plan)):
        return
    text = message_of(error, masked)
    failure = FailedRun(mode=params.mode, failed_at=datetime.now(UTC), error=text)
    try:
        # The run's own connections may be broken, or set to take over what is someone else's.
        with closing(ctx.copy()) as own:
            if isinstance(target := own.target, KeepsRunRecords):
                target.check(None)
                target.store_run_record(slot_of(params.mode), to_json(failure))
    except Exception as refusal:
        log.info("The target does not take the record of this failure (%s).", type(refusal).__name__)


def clear_failure(ctx: JobContext, plan: Plan) -> None:
    """Forget the failure that this successful run has made good."""
    target, slot = ctx.target, slot_of(plan.mode)
    # A run of a generation's stored job says nothing of the job on disk.
    if plan.is_backfill or ctx.include.stored or not isinstance(target, KeepsRunRecords):
        return
    try:
        if slot in target.run_records():
            target.store_run_record(slot, None)
    except RowferryError as error:
        log.warning("`status` may go on showing an earlier failure, which can't be cleared: %s", error)
