"""Mending a split's pages in order, with the next page read while one is sent."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, NamedTuple

from rowferry.core.context import JobContext
from rowferry.core.documents import BuiltPage, build
from rowferry.core.mend import Mender, Sent
from rowferry.core.pending import MendResult
from rowferry.core.reject_limits import unless_all_fail
from rowferry.core.task_messages import Plan
from rowferry.run.loading.brake import SMALL_RUN_ROWS, Brake
from rowferry.run.loading.row_hash_cache import RowHashCache
from rowferry.run.loading.throttle import Throttle
from rowferry.run.loading.window import Window
from rowferry.sources.base import Split

# More pages than the writer's usual number are in flight only while they are no larger than this together.
MAX_BYTES_IN_FLIGHT = 24_000_000

# Called with each page's cursor and result, once nothing up to that cursor is left to do.
Acknowledge = Callable[[Any, MendResult], None]


def read(
    ctx: JobContext, plan: Plan, split: Split, cursor: Any, cache: RowHashCache | None = None
) -> Iterator[BuiltPage]:
    """Read and build a split's pages, no faster than the job's limits allow."""
    splits = max(1, plan.splits)
    throttle, brake = Throttle(ctx.job, splits), Brake(ctx, SMALL_RUN_ROWS // splits)
    in_columns = bool(cache) or ctx.takes_columns
    pages = ctx.pages(plan.scope, split, cursor, throttle.page_size, in_columns=in_columns)
    repeated = set(plan.repeated_ids)
    for built in unless_all_fail(ctx, cache.build(pages) if cache else build(ctx, pages)):
        rows = max(built.stats.read, len(built.batch.ids) + len(built.batch.absent))
        if repeated:
            built.batch = built.batch.only({*built.batch.visited} - repeated)
        pause = built.stats.throttled_seconds = brake.pause_after(rows)
        yield built
        if pause:
            time.sleep(pause)
        throttle.wait_after(rows)


class _InFlight(NamedTuple):
    # What was sent, and when that began and ended.
    sending: Future[tuple[Sent, float, float]]
    cursor: Any
    ids: set[str]
    rows: int
    size_in_bytes: int


def mend_pages(
    mender: Mender, pages: Iterator[BuiltPage], acknowledge: Acknowledge, window: Window | None = None
) -> None:
    """Mend pages, with as many in flight as the window says, or else as the writer does."""
    usual = mender.writer.concurrency
    window = window or Window(usual)
    in_flight: deque[_InFlight] = deque()

    def send(built: BuiltPage) -> tuple[Sent, float, float]:
        began = time.time()
        return mender.apply(built), began, time.time()

    def settle(leaving: int) -> None:
        # In order, so that the cursor never passes a page that may yet fail.
        while in_flight and (len(in_flight) > leaving or in_flight[0].sending.done()):
            page, waits_from = in_flight.popleft(), time.monotonic()
            sent, began, ended = page.sending.result()
            sent.result.stats.target_seconds += time.monotonic() - waits_from
            window.note(began, ended, page.rows)
            acknowledge(page.cursor, mender.reread_until_stable(sent))

    with ThreadPoolExecutor(window.max_places, thread_name_prefix="rowferry-writer") as pool:
        for built in map(mender.find_empty_children, pages):
            ids, size = {*built.batch.ids, *built.batch.absent}, built.size_in_bytes
            places = window.places(time.time())
            if size + sum(page.size_in_bytes for page in in_flight) > MAX_BYTES_IN_FLIGHT:
                places = min(places, usual)
            # A log may hold an id again and again, and its versions must arrive in order.
            settle(leaving=places - 1 if all(ids.isdisjoint(page.ids) for page in in_flight) else 0)
            if len(in_flight) == window.places(now := time.time()) - 1 and (rest := window.rest(now)):
                time.sleep(rest)
                built.stats.target_seconds += rest
            is_before_a_pause, rows = built.stats.throttled_seconds > 0, built.batch.size
            sending = pool.submit(copy_context().run, send, built)
            in_flight.append(_InFlight(sending, built.cursor, ids, rows, size))
            # Or step 4 and the checkpoint would wait for the pause too.
            if is_before_a_pause:
                settle(leaving=0)
        settle(leaving=0)
    mender.writer.finish()
