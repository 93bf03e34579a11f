"""Spreading work over threads.

A public function opens `with threads(count)`, and everything that it calls then shares that pool. Outside such a block,
and inside the pool's own threads, work runs in sequence. So no function needs to be told which case it is in.

Work comes in blocks that take milliseconds each. That bounds the temporaries, and lets Ctrl-C stop the run between two.
"""

import os
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeVar

from tallygram.runtime.checks import whole_number
from tallygram.runtime.limits import available_cores
from tallygram.runtime.pages import release_transient_pages

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_ROWS = 1 << 17
STRINGS_DIVISOR = 8  # a block of Python's strings is so much shorter than one of numbers


@dataclass
class _Pool:
    size: int
    executor: "ThreadPoolExecutor | None" = None  # started by the first work that has more than one item
    is_stopped: bool = False


class _Stopped(Exception):
    """Unwinds a task whose result no one is waiting for any more."""


_current_pool: ContextVar[_Pool | None] = ContextVar("current_pool", default=None)
_this_thread = threading.local()  # in one of a pool's threads, `pool` is that pool
if hasattr(os, "register_at_fork"):
    # A forked child has none of the pool's threads, so work that it gave to the pool would never be done.
    os.register_at_fork(after_in_child=lambda: _current_pool.set(None))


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


def threads_to_use(wanted: int | None) -> int:
    """The number that the user gave, or else one for each core that this process may use."""
    return available_cores() if wanted is None else whole_number(wanted, "the number of threads")


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    """Give the work inside this block so many threads, or all cores for None."""
    pool = _Pool(threads_to_use(count))
    token = _current_pool.set(pool)
    try:
        yield
    finally:
        _current_pool.reset(token)
        pool.is_stopped = True
        if pool.executor:
            pool.executor.shutdown(cancel_futures=True)


def thread_count() -> int:
    return pool.size if (pool := _current_pool.get()) else 1


def most_in_flight() -> int:
    """How many items, or their results, `stream` holds at a time."""
    return 3 * thread_count() + 1


def between_blocks() -> None:
    """Call this in any long loop. It ends a task whose pool has stopped, and keeps mapped files out of the budget."""
    if (pool := getattr(_this_thread, "pool", None)) and pool.is_stopped:
        raise _Stopped
    release_transient_pages()


def stream(work: Callable[[Item], Result], items: Iterable[Item], at_once: int | None = None) -> Iterator[Result]:
    """The results, in the order of the items. Only a few, or `at_once`, are worked out ahead of the reader.

    An error in getting an item comes after the results and errors of those before it, as it would with one thread.
    """

    def step(item: Item) -> Result:
        result = work(item)
        between_blocks()
        return result

    if thread_count() == 1:
        yield from map(step, items)
        return
    errors: list[Exception] = []
    items = _until_error(items, errors)
    first = list(islice(items, 2))
    yield from map(step, first) if len(first) < 2 else _on_pool(step, chain(first, items), at_once or most_in_flight())
    if errors:
        raise errors.pop()


def _until_error(items: Iterable[Item], errors: list[Exception]) -> Iterator[Item]:
    try:
        for item in items:  # noqa: UP028 (`yield from` would close an iterator that the caller may go on with)
            yield item
    except Exception as error:
        errors.append(error)


def _on_pool(step: Callable[[Item], Result], items: Iterable[Item], at_once: int) -> Iterator[Result]:
    pool = _current_pool.get()
    assert pool
    if not pool.executor:
        from concurrent.futures import ThreadPoolExecutor

        pool.executor = ThreadPoolExecutor(pool.size, "tallygram", setattr, (_this_thread, "pool", pool))
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.executor.submit(step, item))
        if len(pending) >= at_once:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def run(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return list(stream(work, items))


def run_lanes(work: Callable[[int, Item], None], lanes: Sequence[Iterable[Item]]) -> None:
    """Call `work(lane number, item)`: the lanes side by side, and each lane's items in order."""

    def run_lane(lane: int) -> None:
        for item in lanes[lane]:
            work(lane, item)
            between_blocks()

    run(run_lane, range(len(lanes)))
