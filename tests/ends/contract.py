"""What the two contract suites share."""

import multiprocessing
import os
import signal
from contextlib import contextmanager

from rowferry.run import checkpoint
from tests.support.ferry import Ferry

NAMES = ["plain", "中文 😀", 'a "quoted", line\nbreak', "007", "%s {{ x }} \\N"]
ROWS = [{"id": id, "name": NAMES[id % len(NAMES)]} for id in range(1, 121)]


@contextmanager
def route(name, folder, source_kit, target_kit, rows):
    """A ferry between the two ends, and what reads its target back."""
    with (
        source_kit(name, folder, rows) as (source, inlet),
        target_kit(name, folder) as (target, outlet, read),
    ):
        ferry = Ferry(name, folder, inlet, outlet, {})
        ferry.job = {"source": source, "target": target, "splits": 3, "page_size": 7}
        yield (
            ferry,
            lambda: sorted(({"id": int(r["id"]), "name": r["name"]} for r in read()), key=lambda r: r["id"]),
        )


def load_until_killed(run, pages):
    """Load the largest split in a process that SIGKILL ends after some pages; keep its last checkpoint."""
    number = max(range(len(run.splits)), key=lambda at: run.splits[at].rows)
    context = multiprocessing.get_context("spawn")
    saved, sender = context.Pipe(duplex=False)
    process = context.Process(target=_load, args=(run, number, pages, sender))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    run.stores[number].value = saved.recv()


def _load(run, number, pages, sender):
    checkpoint.SECONDS_BETWEEN_SAVES = 0
    # A page behind, as when the answer to a write never arrives.
    history = [None]

    def die_when_due(_):
        if len(history) == pages:
            sender.send(history[-1])
            os.kill(os.getpid(), signal.SIGKILL)
        history.append(run.stores[number].value)

    run.load(number, on_progress=die_when_due)
