"""The garbage collector's setting, for those who own a process and run jobs in it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """A page has many objects and no cycles, so the usual threshold makes the collector walk them in vain."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
