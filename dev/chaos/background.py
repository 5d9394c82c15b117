"""Runs a loop in a thread for the length of a `with` block."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def in_background(run_until: Callable[[threading.Event], None]) -> Iterator[None]:
    """Set the loop's event when the block ends, wait for the loop, and raise its error."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_until, stop)
        try:
            yield
        finally:
            stop.set()
        running.result()
