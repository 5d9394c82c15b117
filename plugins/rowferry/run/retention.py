"""Tells a source whose server keeps its log for the job how much of it is still needed.

An acknowledged part of the log can't be read again, and a run reads its range long after it has planned:

1. A run stores a lease with the target, and then reads the position that it starts from.
2. A follower, or another run, stores a later position.
3. That one reads the leases, the position, and the leases again. It acknowledges the oldest of them all.

A run that began or ended meanwhile is in one of the two reads. A lease may still get lost, when two runs
store theirs at once. Its run then meets a gap, and never a range with changes missing.

The generation that is kept for a rollback holds nothing back, or the log would stay until the next rebuild.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from rowferry.core.context import JobContext
from rowferry.core.task_messages import Run
from rowferry.errors import RowferryError
from rowferry.job.params import RunParams
from rowferry.model.modes import Mode
from rowferry.model.scopes import AllKeys
from rowferry.run.generations.abandoned import UNKNOWN_RUN_TIMEOUT
from rowferry.run.local import run_lock
from rowferry.state.records import Lease, Position
from rowferry.state.store import LEASES
from rowferry.targets.base import KeepsRunRecords
from rowferry.util.json_text import to_json

log = logging.getLogger(__name__)

MAX_LEASES = 50


class Needs(NamedTuple):
    live: Position
    # The source's positions of the runs that go on, and of a held generation.
    others: list[Any]


def reserve(ctx: JobContext, params: RunParams) -> None:
    """Have the log kept from now on, if this run is going to leave a position in it."""
    leaves_a_position = params.scope == AllKeys() and params.mode is not Mode.AUDIT
    if leaves_a_position and (source := ctx.log_retainer) and Mode.SYNC in ctx.modes:
        source.reserve()


def lease_from_live(ctx: JobContext, run: Run) -> None:
    """Keep the log for this run from the live generation's position on."""
    if ctx.job.retains_log and (live := ctx.target.live()) and live.position:
        take_lease(ctx, run, live.position.source)


def take_lease(ctx: JobContext, run: Run, after: Any) -> None:
    """Keep the log for this run from a position on, or with None all that is still there."""
    if not ctx.job.retains_log:
        return
    try:
        _store(ctx, _leases(ctx, run.has_ended) | {run.id: Lease(datetime.now(UTC), after)})
    except RowferryError as error:
        log.warning("The log is not kept for this run, which may fail if another overtakes it: %s", error)


def release(ctx: JobContext, run: Run, *, acknowledges: bool) -> None:
    """End a run's lease, and acknowledge what nothing needs any more. A follower does the latter itself."""
    if not (source := ctx.log_retainer):
        return
    try:
        _store(ctx, {id: lease for id, lease in _leases(ctx, run.has_ended).items() if id != run.id})
        found = needs(ctx) if acknowledges else None
        if found and not (found.live.follower and found.live.follower.is_running):
            source.acknowledge(found.live.source, found.others)
    except RowferryError as error:
        log.warning("The server keeps this run's part of its log until the next run: %s", error)


def needs(ctx: JobContext) -> Needs | None:
    """Read the positions from which the log may yet be read. None if nothing is live."""
    before = _leases(ctx)
    held, live = ctx.aliased.held() if ctx.aliased else None, ctx.target.live()
    if not (live and live.position):
        return None
    others = [lease.after for lease in (*before.values(), *_leases(ctx).values())]
    if held and held.position and held.position.source:
        others.append(held.position.source)
    return Needs(live.position, others)


def _leases(ctx: JobContext, has_ended: Callable[[str], bool | None] = lambda _: None) -> dict[str, Lease]:
    """Read the leases, without those of runs that are over or have been silent for too long."""
    stored: dict[str, Lease] = {}
    if isinstance(ctx.target, KeepsRunRecords) and (text := ctx.target.run_records().get(LEASES)):
        with suppress(msgspec.MsgspecError):
            stored = msgspec.json.decode(text, type=dict[str, Lease])

    def stands(id: str, lease: Lease) -> bool:
        is_over = (run_lock.has_ended if run_lock.is_local(id) else has_ended)(id)
        return datetime.now(UTC) - lease.taken_at < UNKNOWN_RUN_TIMEOUT if is_over is None else not is_over

    return {id: lease for id, lease in stored.items() if stands(id, lease)}


def _store(ctx: JobContext, leases: dict[str, Lease]) -> None:
    if isinstance(ctx.target, KeepsRunRecords):
        newest = dict(list(leases.items())[-MAX_LEASES:])
        ctx.target.store_run_record(LEASES, to_json(newest) if newest else None)
