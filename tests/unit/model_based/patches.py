"""What makes the core quick and deterministic, and its limits those of a handful of documents."""

import inspect
import io
import itertools
import logging
import sys
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

from rowferry.core import guard
from rowferry.follow import attachment, fast_lane, queue, repairs, slow_lane, threads
from rowferry.run import overwrites, plan
from rowferry.run.checks import proof
from rowferry.run.loading import checkpoint, page_loop
from rowferry.state import store
from rowferry.targets.search.managed import catalog
from rowferry.util import id_set
from tests.support.memory.opening import ends_in_memory

FEW_DOCUMENTS = 2
# A transaction of more rows goes to the slow lane.
FEW_KEYS = 2
_EPOCH = datetime(2030, 1, 1, tzinfo=UTC)
# The modules that get the model's clock.
_TIMED = (
    *(f"rowferry.{name}" for name in ("follow.", "run.", "state.", "inspect.health", "util.backoff")),
    "rowferry.targets.search.managed.",
    "tests.support.memory.",
)


class InlineExecutor(Executor):
    def __init__(self, *args, **options):
        pass

    def submit(self, function, *args):
        future = Future()
        future.set_result(function(*args))
        return future


class Clock:
    """It moves when it is moved. Each date is a microsecond later, so that no two are equal."""

    def __init__(self):
        self.seconds = 1000.0
        self._asked = itertools.count()

    def monotonic(self):
        return self.seconds

    time = monotonic

    def now(self, zone=UTC):
        return _EPOCH + timedelta(seconds=self.seconds, microseconds=next(self._asked))


def _start(name, run):
    """The model takes the lanes' turns. A repair only notes that it was asked for, and so runs at once."""
    if name.endswith("-repair"):
        run()
    return SimpleNamespace(join=lambda seconds: None)


@cache
def _asking(text):
    """Return the modules whose code holds the text."""
    return [
        module
        for name, module in list(sys.modules.items())
        if name.startswith(_TIMED) and text in inspect.getsource(module)
    ]


@contextmanager
def small_core():
    """Patch the core, and give its clock."""
    clock, numbers = Clock(), itertools.count()
    secrets = SimpleNamespace(token_hex=lambda size: f"{next(numbers):0{2 * size}x}")
    dates = type("datetime", (datetime,), {"now": clock.now, "__new__": lambda _, *parts: datetime(*parts)})
    patches = [
        *((module, {"datetime": dates}) for module in _asking("datetime.now(")),
        *((module, {"time": clock}) for module in _asking("time.monotonic(")),
        (guard, {"FEW_DOCUMENTS": FEW_DOCUMENTS}),
        (page_loop, {"ThreadPoolExecutor": InlineExecutor}),
        (proof, {"ThreadPoolExecutor": InlineExecutor}),
        (checkpoint, {"SECONDS_BETWEEN_SAVES": 0}),
        (threads, {"start": _start}),
        (repairs, {"repair_here": lambda ctx, host, mode: host.reconcile_as_built(ctx)}),
        (attachment, {"secrets": secrets}),
        (fast_lane, dict.fromkeys(("MIN_FEW", "FIRST_FEW", "MAX_FEW"), FEW_KEYS)),
        (slow_lane, {"PAGES_IN_A_TURN": 2, "MAX_WAITING_IDS": 3, "MAX_YIELD_SECONDS": 0}),
        (queue, {"MAX_PARTS": 2}),
        (plan, {"secrets": secrets}),
        (overwrites, {"POLLS": 1, "POLL_SECONDS": 0}),
        # Actors share one thread, so one that waited for this lock would wait for ever.
        (store, {"_MERGING": nullcontext()}),
        (catalog, {"secrets": secrets}),
        (id_set, {"_BUCKETS": 1, "tempfile": SimpleNamespace(SpooledTemporaryFile=lambda **_: io.BytesIO())}),
    ]
    with ExitStack() as stack:
        stack.enter_context(ends_in_memory())
        for module, values in patches:
            stack.enter_context(patch.multiple(module, **values))
        logging.disable(logging.WARNING)
        stack.callback(logging.disable, logging.NOTSET)
        yield clock
