"""Reads several slow iterators at once."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")


def side_by_side(sources: Sequence[Iterator[T]]) -> Iterator[T]:
    """Yield the sources' items in turn, while a thread fetches each one's next. No item may be None."""
    with ThreadPoolExecutor(len(sources), thread_name_prefix="rowferry-reader") as pool:

        def fetch(source: Iterator[T]) -> tuple[Future[T | None], Iterator[T]]:
            return pool.submit(copy_context().run, lambda: next(source, None)), source

        waiting = deque(map(fetch, sources))
        while waiting:
            fetching, source = waiting.popleft()
            if (item := fetching.result()) is not None:
                waiting.append(fetch(source))
                yield item
