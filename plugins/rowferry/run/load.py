"""Step 2, once for each split: read, transform and write, with the next page read while one is sent."""

import gc
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

from rowferry.batch import Batch
from rowferry.errors import PermanentError
from rowferry.modes import Mode
from rowferry.run.audit import Auditor
from rowferry.run.checkpoint import Keeper, Store
from rowferry.run.guards import check_plan, check_rejects
from rowferry.run.messages import Plan, SplitResult
from rowferry.run.report import Progress, summary
from rowferry.run.route import Route
from rowferry.run.throttle import Throttle
from rowferry.sources.base import Split
from rowferry.tally import Tally
from rowferry.targets.base import Load, Writer

log = logging.getLogger(__name__)

# A split goes on past max_rejects, so that one run names the bad rows, but not for ever.
REJECTS_PAST_THE_LIMIT = 1000


class _Ready(NamedTuple):
    batch: Batch
    cursor: Any
    tally: Tally


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """A page has many objects and no cycles, so the usual threshold makes the collector walk them in vain."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_seldom_collecting()
def load(
    route: Route,
    plan: Plan,
    number: int,
    split: Split,
    store: Store,
    on_progress: Callable[[Tally], None] | None = None,
) -> SplitResult:
    _check_writable(route, plan)
    writer = _open_writer(route, plan, number)
    keeper = Keeper(store, plan.token, resumes=writer is None or writer.resumes)
    tally = keeper.checkpoint.tally
    if not keeper.checkpoint.done:
        if keeper.checkpoint.cursor is not None:
            log.info("Split %s resumes after %s rows.", split.label, f"{tally.read:,}")
        on_progress = on_progress or Progress(split, tally.read).log
        clock = time.monotonic()

        def acknowledge(cursor: Any, page_tally: Tally) -> None:
            nonlocal clock
            page_tally.seconds, clock = time.monotonic() - clock, time.monotonic()
            keeper.advance(cursor, page_tally)
            on_progress(tally)
            check_rejects(route, tally, REJECTS_PAST_THE_LIMIT)

        pages = _read(route, plan, split, keeper.checkpoint.cursor)
        try:
            if writer:
                _write(pages, writer, acknowledge)
            else:
                _audit(pages, Auditor(route, plan), acknowledge)
        except Exception:
            keeper.save()
            raise
        keeper.finish()
    log.info("Split %s: %s.", split.label, summary(tally))
    return SplitResult(plan.token, number, split.label, tally)


def _check_writable(route: Route, plan: Plan) -> None:
    state = check_plan(route, plan)
    if plan.mode is Mode.REBUILD and state.report and state.created_at == plan.started_at:
        raise PermanentError(
            "This rebuild is already published, so its splits can't run again. Trigger a new run; "
            "from_key and to_key reload one range."
        )


def _open_writer(route: Route, plan: Plan, number: int) -> Writer | None:
    if plan.mode is Mode.AUDIT:
        return None
    can_recheck = route.comparable_ends is not None
    return route.target.writer(
        Load(
            plan.generation,
            route.pipeline.schema,
            plan.mode,
            plan.token,
            number,
            can_recheck,
            route.source.key,
        )
    )


def _read(route: Route, plan: Plan, split: Split, cursor: Any) -> Iterator[_Ready]:
    throttle = Throttle(route.job, plan.splits)
    began = time.monotonic()
    for page in route.source.pages(plan.scope, split, cursor, throttle.page_size):
        read_at = time.monotonic()
        tally = Tally(read=len(page.records) + len(page.rejects), zero_dates=page.zero_dates)
        batch = route.to_batch(page)
        tally.dropped = max(0, tally.read - len(batch.documents) - len(batch.rejects))
        tally.read_seconds, tally.transform_seconds = read_at - began, time.monotonic() - read_at
        yield _Ready(batch, page.cursor, tally)
        throttle.wait_after(tally.read + len(page.gone))
        began = time.monotonic()


def _write(pages: Iterator[_Ready], writer: Writer, acknowledge: Callable[[Any, Tally], None]) -> None:
    in_flight: deque[tuple[Future[Tally], Any, Tally]] = deque()

    def settle(leaving: int) -> None:
        # In order, so that the cursor never passes a page that may yet fail.
        while in_flight and (len(in_flight) > leaving or in_flight[0][0].done()):
            sending, cursor, tally = in_flight.popleft()
            began = time.monotonic()
            tally.add(sending.result())
            tally.target_seconds = time.monotonic() - began
            acknowledge(cursor, tally)

    with ThreadPoolExecutor(writer.concurrency, thread_name_prefix="rowferry-writer") as pool:
        sent_ids: deque[set[str]] = deque(maxlen=writer.concurrency - 1)
        for batch, cursor, tally in pages:
            # A log may hold an id again and again, and its versions must arrive in order.
            ids = {*batch.ids, *batch.absent}
            settle(leaving=writer.concurrency - 1 if all(map(ids.isdisjoint, sent_ids)) else 0)
            sent_ids.append(ids)
            in_flight.append((pool.submit(writer.write, batch), cursor, tally))
        settle(leaving=0)
    writer.finish()


def _audit(pages: Iterator[_Ready], auditor: Auditor, acknowledge: Callable[[Any, Tally], None]) -> None:
    for batch, cursor, tally in pages:
        began = time.monotonic()
        tally.add(auditor.compare(batch))
        tally.target_seconds = time.monotonic() - began
        acknowledge(cursor, tally)
