"""Garbage collector settings for a process that runs jobs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_LARGEST_KEPT_BLOCK = 8_000_000


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """Raise the collector's threshold: a page has many objects and no cycles, so it walks them in vain."""
    # Once glibc has seen a block this large freed, it keeps smaller ones for the next page. Or it would hand
    # each page's buffers back to the kernel, and fault them in again.
    bytes(_LARGEST_KEPT_BLOCK)
    usual = gc.get_threshold()
    # A page of joined documents has over 100,000 lists and objects, and the next is read before it is freed.
    gc.set_threshold(400_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
