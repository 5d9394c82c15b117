"""Mending a split's pages in order, with the next page read while one is sent."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from rowferry.core.context import JobContext
from rowferry.core.documents import BuiltPage, build
from rowferry.core.mend import Mender, Sent
from rowferry.core.pending import MendResult
from rowferry.core.reject_limits import unless_all_fail
from rowferry.core.task_messages import Plan
from rowferry.run.loading.row_hash_cache import RowHashCache
from rowferry.run.loading.throttle import Throttle
from rowferry.sources.base import Split

# Called with each page's cursor and result, once nothing up to that cursor is left to do.
Acknowledge = Callable[[Any, MendResult], None]


def read(
    ctx: JobContext, plan: Plan, split: Split, cursor: Any, cache: RowHashCache | None = None
) -> Iterator[BuiltPage]:
    """Read and build a split's pages, no faster than the throttle allows."""
    throttle = Throttle(ctx.job, max(1, plan.splits))
    in_columns = bool(cache) or ctx.takes_columns
    pages = ctx.pages(plan.scope, split, cursor, throttle.page_size, in_columns=in_columns)
    repeated = set(plan.repeated_ids)
    for built in unless_all_fail(ctx, cache.build(pages) if cache else build(ctx, pages)):
        rows = max(built.stats.read, len(built.batch.ids) + len(built.batch.absent))
        if repeated:
            built.batch = built.batch.only({*built.batch.visited} - repeated)
        yield built
        throttle.wait_after(rows)


def mend_pages(mender: Mender, pages: Iterator[BuiltPage], acknowledge: Acknowledge) -> None:
    concurrency = mender.writer.concurrency
    in_flight: deque[tuple[Future[Sent], Any]] = deque()

    def settle(leaving: int) -> None:
        # In order, so that the cursor never passes a page that may yet fail.
        while in_flight and (len(in_flight) > leaving or in_flight[0][0].done()):
            sending, cursor = in_flight.popleft()
            began = time.monotonic()
            sent = sending.result()
            sent.result.stats.target_seconds = time.monotonic() - began
            acknowledge(cursor, mender.reread_until_stable(sent))

    with ThreadPoolExecutor(concurrency, thread_name_prefix="rowferry-writer") as pool:
        sent_ids: deque[set[str]] = deque(maxlen=concurrency - 1)
        for built in map(mender.find_empty_children, pages):
            # A log may hold an id again and again, and its versions must arrive in order.
            ids = {*built.batch.ids, *built.batch.absent}
            settle(leaving=concurrency - 1 if all(map(ids.isdisjoint, sent_ids)) else 0)
            sent_ids.append(ids)
            in_flight.append((pool.submit(copy_context().run, mender.apply, built), built.cursor))
        settle(leaving=0)
    mender.writer.finish()
