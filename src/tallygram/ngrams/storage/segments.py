"""Columns cut into segments, such as the followers of each history, and gathers between orders."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.storage import loops
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, Floats, Integers, Scalar
from tallygram.runtime.lazy import cached_property
from tallygram.runtime.parallel import blocks


def gather(column: NDArray[Scalar], rows: Integers) -> NDArray[Scalar]:
    """`column[rows]`, with prefetching, for rows known to be in range."""
    out = np.empty(len(rows), column.dtype)
    if len(rows) > 2 * parallel.BLOCK_ROWS:
        parallel.run(lambda block: loops.gather(column, rows[block], out[block]), blocks(len(rows)))
    else:
        loops.gather(column, rows, out)
    return out


def segment_of(starts: Column, row: int) -> int:
    return bisect_right(cast(Sequence[int], starts), row) - 1


@dataclass(frozen=True)
class Segments:
    """Some consecutive histories, and the rows that follow them."""

    starts: Column  # where each history's rows start, for all the histories of the order
    histories: slice
    rows: slice

    @classmethod
    def around(cls, starts: Column, rows: slice) -> "Segments":
        """The histories of these rows, of which there is at least one."""
        return cls(starts, slice(segment_of(starts, rows.start), segment_of(starts, rows.stop - 1) + 1), rows)

    @classmethod
    def after(cls, starts: Column, histories: slice) -> "Segments":
        """These histories, with all their rows."""
        return cls(starts, histories, slice(int(starts[histories.start]), int(starts[histories.stop])))

    @cached_property
    def owner(self) -> NDArray[np.int32]:
        """Each row's history, counted from the first one here."""
        out = np.zeros(self.rows.stop - self.rows.start, np.int32)
        loops.owners(self.starts[self.histories], self.rows.start, out)
        return out

    @cached_property
    def sizes(self) -> Integers:
        starts: Integers = self.starts[self.histories.start : self.histories.stop + 1]
        return np.diff(starts)

    def sum(self, per_row: NDArray[Any]) -> Floats:
        """The sum over each history's rows."""
        sums = np.zeros(self.histories.stop - self.histories.start)
        loops.add_by(self.owner, per_row, sums)
        return sums

    def spread(self, per_history: NDArray[Scalar]) -> NDArray[Scalar]:
        """Each history's value, for each of its rows."""
        out = np.empty(len(self.owner), per_history.dtype)
        loops.gather_ascending(per_history, self.owner, out)
        return out


def history_blocks(starts: Column, most_rows: int | None = None) -> Iterator[Segments]:
    """All histories, in blocks of at most so many histories and rows, unless one history alone has more."""
    first, end, most = 0, len(starts) - 1, most_rows or parallel.BLOCK_ROWS
    while first < end:
        last = min(first + most, end)
        row_limit = min(int(starts[first]) + most, int(starts[last]))
        stop = max(first + 1, bisect_right(cast(Sequence[int], starts), row_limit, first, last + 1) - 1)
        yield Segments.after(starts, slice(first, stop))
        first = stop


def ranges(starts: Integers, sizes: Integers) -> Integers:
    """The rows of all these ranges, one after another."""
    ends = np.cumsum(sizes, dtype=starts.dtype)
    rows: Integers = np.repeat(starts - (ends - sizes), sizes)
    rows += np.arange(len(rows), dtype=rows.dtype)
    return rows
