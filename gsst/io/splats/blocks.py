"""Work on a scene a block of rows at a time: temporaries stay in cache, and numpy lets threads overlap."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

BLOCK_ROWS = 8192
LARGE_BLOCK_ROWS = 16384  # For light work, where handing over between threads would show.
_MAX_THREADS = 8  # Memory bandwidth is spent by then.

Item = TypeVar("Item")
Result = TypeVar("Result")


def _thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, _MAX_THREADS, int(asked) if asked.isdecimal() else cores))


def map_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in order, with only a few held at once."""

    def quietly(item: Item) -> Result:
        # Damaged rows overflow; they are found and reported afterwards.
        with np.errstate(all="ignore"):
            return work(item)

    items = list(items)
    threads = min(_thread_count(), len(items))
    if threads <= 1:
        yield from map(quietly, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(quietly, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def row_blocks(count: int, size: int = BLOCK_ROWS) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def map_blocks(work: Callable[[slice], Result], count: int, size: int = BLOCK_ROWS) -> Iterator[Result]:
    return map_threads(work, row_blocks(count, size))


def for_blocks(work: Callable[[slice], object], count: int, size: int = BLOCK_ROWS) -> None:
    """In any order. Each thread takes its next block itself, so none waits to be woken."""
    blocks = row_blocks(count, size)
    remaining = iter(blocks)

    def drain(_thread: int) -> None:
        try:
            with np.errstate(all="ignore"):
                for rows in remaining:
                    work(rows)
        finally:
            deque(remaining, maxlen=0)  # An error or Ctrl-C stops the other threads too.

    with ThreadPoolExecutor(_MAX_THREADS) as pool:
        helpers = pool.map(drain, range(1, min(_thread_count(), len(blocks))))
        drain(0)
        deque(helpers, maxlen=0)
