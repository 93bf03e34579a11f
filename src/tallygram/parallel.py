"""Spreading kernels over threads.

Work comes in blocks that take milliseconds each. That bounds the temporaries, and lets Ctrl-C stop
the run between two blocks.
"""

import os
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Self, TypeVar

from tallygram.errors import UsageError
from tallygram.memory import cpu_quota, release_pages

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_ROWS = 1 << 17

_thread = threading.local()  # in a pool's thread, `workers` is its owner


class _Stopped(Exception):
    """Unwinds a task whose result no one is waiting for any more."""


def blocks(stop: int, start: int = 0, divisor: int = 1) -> list[slice]:
    """Cover the rows from `start` to `stop` with slices of BLOCK_ROWS, or a part of that for wide rows."""
    size = max(1, BLOCK_ROWS // divisor)
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def blocks_by_size(ends: Any, most: int) -> Iterator[slice]:
    """Cover rows with slices whose size is at most `most`, or that are one row. `ends` are their cumulative sizes."""
    start = 0
    while start < len(ends):
        stop = max(start + 1, bisect_right(ends, most + (int(ends[start - 1]) if start else 0)))
        yield slice(start, stop)
        start = stop


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, cpu_quota() or cores)


class Workers:
    """A thread pool for one job. Its threads start on demand and end with the `with` block."""

    def __init__(self, threads: int | None = None, mapped: Iterable[Any] = ()) -> None:
        """`mapped` are arrays to read through once: any pages of files behind them are let go after each block."""
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise UsageError(f"the number of threads must be 1 or more, not {threads!r}")
        self.threads = threads or available_cores()
        self._pool: ThreadPoolExecutor | None = None
        self._stopped = False
        self._mapped = mapped

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    @property
    def most_in_flight(self) -> int:
        """How many items, or their results, `map` holds at a time."""
        return 3 * self.threads + 1

    def between_blocks(self) -> None:
        """Also ends a task, itself with workers of its own, whose pool has been stopped."""
        if getattr(_thread, "workers", self)._stopped:
            raise _Stopped
        for array in self._mapped:
            release_pages(array)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in the order of the items, of which only a few are held at a time."""

        def step(item: Item) -> Result:
            result = work(item)
            self.between_blocks()
            return result

        items = iter(items)
        first = list(islice(items, 2)) if self.threads > 1 else []
        if len(first) < 2:
            yield from map(step, chain(first, items))
            return
        if not self._pool:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(self.threads, "tallygram", setattr, (_thread, "workers", self))
        pending: deque[Future[Result]] = deque()
        for item in chain(first, items):
            pending.append(self._pool.submit(step, item))
            if len(pending) >= self.most_in_flight:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def run(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(self.map(work, items))

    def run_lanes(self, work: Callable[[int, Item], None], lanes: Sequence[Iterable[Item]]) -> None:
        """Call `work(lane number, item)`: the lanes side by side, and each lane's items in order."""

        def run_lane(lane: int) -> None:
            for item in lanes[lane]:
                work(lane, item)
                self.between_blocks()

        self.run(run_lane, range(len(lanes)))
