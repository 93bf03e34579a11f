"""Columns that take no memory, since each block is worked out when it is read, and passes over any columns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tallygram.ngrams.storage.segments import Segments
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, Integers, integer_type
from tallygram.runtime.parallel import blocks

Result = TypeVar("Result")

_MOST_BLOCKS_SPANNED = 4


@dataclass(frozen=True)
class Computed:
    """A `Column` whose rows come from a function. If its `dtype` is given, that is never asked for an empty slice."""

    size: int
    of_block: Callable[[slice], NDArray[Any]]
    dtype: DTypeLike | None = None

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, rows: slice | int) -> Any:
        if not isinstance(rows, slice):
            return self[rows : rows + 1 or None][0]
        start, stop, _ = rows.indices(self.size)
        return np.empty(0, self.dtype) if start >= stop and self.dtype else self.of_block(slice(start, stop))


def computed(function: Callable[..., NDArray[Any]], *columns: Column) -> Computed:
    """A function of the same rows of each column."""
    return Computed(len(columns[0]), lambda block: function(*(column[block] for column in columns)))


def row_numbers(size: int) -> Computed:
    return Computed(size, lambda block: np.arange(block.start, block.stop, dtype=integer_type(size)))


def spread(starts: Column, per_history: Column) -> Computed:
    """Each history's value, for each of its rows."""
    return Computed(int(starts[len(starts) - 1]), partial(_spread_over, starts, per_history))


def _spread_over(starts: Column, per_history: Column, rows: slice) -> NDArray[Any]:
    segments = Segments.around(starts, rows)
    if segments.histories.stop - segments.histories.start <= _MOST_BLOCKS_SPANNED * parallel.BLOCK_ROWS:
        return segments.spread(per_history[segments.histories])
    # Few of these histories have a row, and reading them all at once would take too much memory.
    middle = (rows.start + rows.stop) // 2
    first = _spread_over(starts, per_history, slice(rows.start, middle))
    parallel.between_blocks()
    return np.concatenate([first, _spread_over(starts, per_history, slice(middle, rows.stop))])


def by_block(function: Callable[..., Result], *columns: Column) -> Iterator[Result]:
    """The function's result for each block of the columns, in sequence."""
    return parallel.stream(lambda block: function(*(column[block] for column in columns)), blocks(len(columns[0])))


def for_blocks(function: Callable[..., object], *columns: Column) -> None:
    """Call a function that changes the columns in place."""
    for _ in by_block(function, *columns):
        pass


def count_nonzero(column: Column) -> int:
    return int(sum(by_block(np.count_nonzero, column)))


def accumulate_in_place(column: Integers) -> None:
    """Turn each item into the sum of the items up to it."""
    for block in blocks(len(column), 1):
        from_last_sum = column[block.start - 1 : block.stop]
        np.cumsum(from_last_sum, out=from_last_sum)
        parallel.between_blocks()


def at_ascending(column: Column, rows: Integers) -> Integers:
    """`column[rows]` for rows that never descend, reading one block of the column at a time."""
    out = np.empty(len(rows), np.int64)
    parts = blocks(len(column))
    edges = rows.searchsorted(np.array([*(block.start for block in parts), len(column)], rows.dtype)).tolist()
    for block, start, stop in zip(parts, edges, edges[1:], strict=False):
        if start < stop:
            out[start:stop] = column[block][rows[start:stop] - block.start]
            parallel.between_blocks()
    return out
