"""Reading and changing scattered rows of a long column, within a store's working memory.

A column in memory is reached where it is. A mapped one is cut into windows that fit the working memory, and each window
is copied in once. If there are several, the requests are first dealt into one pile for each window, in a scratch file.
So all files are read and written in sequence, and the time grows only with the number of rows. Each row still meets its
requests in their first sequence, so sums of floats come out the same.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tallygram.ngrams.storage.columns import by_block, computed, for_blocks
from tallygram.ngrams.storage.loops import find_segments, tally
from tallygram.ngrams.storage.segments import Segments, gather, history_blocks
from tallygram.ngrams.storage.store import Store
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, Integers, NarrowIds, Scalar, id_type
from tallygram.runtime.pages import is_in_memory, release_transient_pages
from tallygram.runtime.parallel import blocks

Arrays: TypeAlias = Sequence[NDArray[Any]]
Answerer: TypeAlias = Callable[..., NDArray[Any]]


def gather_column(column: Column, rows: Column, store: Store) -> Column:
    """`column[rows]`. The column must not change while the result is in use."""
    dtype = column[:1].dtype
    if not len(rows):
        return np.empty(0, dtype)
    if not is_in_memory(column):
        if not store.can_keep(len(column) * dtype.itemsize):
            windows = even_windows(len(column), store.working_bytes // dtype.itemsize)
            return look_up(windows, lambda window: partial(gather, load_window(column, window)), [rows], dtype, store)
        column = store.copy(column, dtype)
    return computed(partial(gather, column[:]), rows)


def scatter(change: Callable[..., object], column: NDArray[Any], requests: Sequence[Column], store: Store) -> None:
    """Have `change(rows, ..., column)` act on the column, for each block of the requests in turn.

    The first of `requests` holds the rows. Any others, such as the amounts to add, are read exactly once.
    """
    window_rows = len(column) if is_in_memory(column) else store.working_bytes // column.itemsize
    piles = Piles(even_windows(len(column), window_rows), requests, store)
    for number, window in enumerate(piles.windows):
        with changing(column, window) as piece:
            for block in piles.blocks(number):
                change(*block, piece)
        del piece  # before the next one is loaded


def gather_block(column: NDArray[Scalar], rows: Integers, store: Store) -> NDArray[Scalar]:
    """Return `column[rows]` for one block of rows. That is too few to repay copying a mapped column into memory."""
    out = np.empty(len(rows), column.dtype)
    for group in _grouped_by_window(rows, store):
        out[group] = gather(column, rows[group])
    return out


def scatter_block(change: Callable[..., object], column: NDArray[Any], requests: Arrays, store: Store) -> None:
    """Do `scatter` for one block of requests, reaching into a mapped column as `gather_block` does."""
    for group in _grouped_by_window(requests[0], store):
        change(*(each[group] for each in requests), column)


def _grouped_by_window(rows: Integers, store: Store) -> Iterator[slice | Integers]:
    """Select the rows of one window at a time, and let go of the mapped pages after each window."""
    if not store.has_files:
        yield slice(None)
        return
    windows = rows // store.window_rows
    ranking = np.argsort(windows.astype(np.uint16) if windows.max(initial=0) < 2**16 else windows, kind="stable")
    for group in np.split(ranking, np.flatnonzero(np.diff(windows[ranking])) + 1):
        yield group
        release_transient_pages()


def put(rows: Integers, values: Any, column: NDArray[Any]) -> None:
    """A `change` for `scatter`."""
    column[rows] = values


def add_to(rows: Integers, amounts: NDArray[Any], column: NDArray[Any]) -> None:
    """A `change` for `scatter`."""
    np.add.at(column, rows, amounts.astype(column.dtype, copy=False))


def mark(rows: Integers, column: NDArray[np.bool_]) -> None:
    """A `change` for `scatter`."""
    column[rows] = True


def look_up(
    windows: list[slice], load: Callable[[slice], Answerer], requests: Sequence[Column], dtype: DTypeLike, store: Store
) -> NDArray[Any]:
    """One answer for each request. `load(window)` gives the function that answers a block of a window's requests."""
    if len(windows) == 1:
        return store.copy(computed(load(windows[0]), *requests), dtype)
    piles = Piles(windows, requests, store)
    answers = _PileFile(piles.sizes, np.dtype(dtype), store)

    def answer_pile(number: int, answer: Answerer) -> None:
        for block in parallel.stream(lambda block: answer(*block), piles.blocks(number)):
            answers.write(number, block.astype(dtype, copy=False))

    for number, window in enumerate(windows):
        if piles.sizes[number]:
            answer_pile(number, load(window))
    return piles.in_first_sequence(answers)


def even_windows(size: int, most_rows: int) -> list[slice]:
    """As few as will do, but at least one."""
    count = max(1, -(-size // max(1, most_rows)))
    return [slice(size * number // count, size * (number + 1) // count) for number in range(count)]


def history_windows(starts: Column, most_rows: int) -> list[Segments]:
    """Each has at most so many histories and rows, unless one history alone has more."""
    windows = []
    for window in history_blocks(starts, max(1, most_rows)):
        windows.append(window)
        parallel.between_blocks()
    return windows


def load_window(column: Column, window: slice, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """A copy of these rows in working memory."""
    piece = np.empty(window.stop - window.start, dtype or column[:1].dtype)

    def load(block: slice) -> None:
        piece[block.start - window.start : block.stop - window.start] = column[block]

    parallel.run(load, blocks(window.stop, window.start))
    return piece


@contextmanager
def changing(column: NDArray[Any], window: slice) -> Iterator[NDArray[Any]]:
    """These rows in memory. What is done to them in this block is done to the column."""
    if is_in_memory(column):
        yield column[window]
        return
    piece = load_window(column, window)
    yield piece
    for_blocks(np.copyto, column[window], piece)


class _PileFile:
    """Piles of known sizes, end to end. Each is written from its start to its end, and then read in the same way."""

    def __init__(self, sizes: Integers, dtype: np.dtype[Any], store: Store) -> None:
        self.dtype, self._file = dtype, store.scratch_file()
        self._starts: list[int] = ((np.cumsum(sizes) - sizes) * dtype.itemsize).tolist()
        self._write_at, self._read_at = list(self._starts), list(self._starts)

    def write(self, pile: int, items: NDArray[Any]) -> None:
        self._file.write_at(self._write_at[pile], items)
        self._write_at[pile] += items.nbytes

    def read(self, pile: int, count: int) -> NDArray[Any]:
        items = np.empty(count, self.dtype)
        self._file.read_at(self._read_at[pile], items)
        self._read_at[pile] += items.nbytes
        return items

    def rewind(self, pile: int) -> None:
        self._read_at[pile] = self._starts[pile]


class Piles:
    """Requests, grouped by the window that holds their place. Those of one window keep their sequence.

    The windows lie end to end from 0. The first of `requests` holds the places, and a negative one goes to window 0.
    """

    def __init__(self, windows: list[slice], requests: Sequence[Column], store: Store) -> None:
        self.windows, self._requests, self._store = windows, requests, store
        self.sizes: Integers = np.array([len(requests[0])])
        self._files: list[_PileFile] = []
        if len(windows) > 1:
            self._starts = np.array([window.start for window in windows], np.int64)
            self._numbers = store.copy(computed(self._numbers_of, requests[0]), id_type(len(windows)))
            self.sizes = sum(by_block(self._tally, self._numbers), np.zeros(len(windows), np.int64))
            self._deal()

    def blocks(self, number: int) -> Iterator[Arrays]:
        """One window's requests, with their places counted from its start."""
        if len(self.windows) == 1:
            yield from by_block(lambda *columns: columns, *self._requests)
            return
        for file in self._files:
            file.rewind(number)
        for block in blocks(int(self.sizes[number])):
            places, *others = (file.read(number, block.stop - block.start) for file in self._files)
            yield [places - self.windows[number].start, *others]
            parallel.between_blocks()

    def in_first_sequence(self, answers: _PileFile) -> NDArray[Any]:
        """From an answer for each request of each pile."""
        out, parts = self._store.zeros(len(self._numbers), answers.dtype), blocks(len(self._numbers))

        def answers_for(block: slice) -> tuple[slice, NDArray[Any]]:
            sizes = self._tally(self._numbers[block])
            return block, np.concatenate([answers.read(pile, sizes[pile]) for pile in np.flatnonzero(sizes).tolist()])

        def place(part: tuple[slice, NDArray[Any]]) -> None:
            block, piled = part
            out[block][np.argsort(self._numbers[block], kind="stable")] = piled

        parallel.run(place, map(answers_for, parts))
        return out

    def _numbers_of(self, places: Integers) -> NarrowIds:
        numbers = np.empty(len(places), np.int32)
        find_segments(self._starts, places, numbers)
        return numbers

    def _tally(self, numbers: NarrowIds) -> Integers:
        sizes = np.zeros(len(self.windows), np.int64)
        tally(numbers, sizes)
        return sizes

    def _deal(self) -> None:
        def grouped(numbers: NarrowIds, *columns: NDArray[Any]) -> tuple[Integers, Arrays]:
            ranking = np.argsort(numbers, kind="stable")
            return self._tally(numbers), [column.take(ranking) for column in columns]

        for sizes, columns in by_block(grouped, self._numbers, *self._requests):
            self._files = self._files or [_PileFile(self.sizes, column.dtype, self._store) for column in columns]
            ends = np.cumsum(sizes)
            for file, column in zip(self._files, columns, strict=True):
                for pile in np.flatnonzero(sizes).tolist():
                    file.write(pile, column[ends[pile] - sizes[pile] : ends[pile]])
