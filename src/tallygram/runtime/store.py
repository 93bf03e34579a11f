"""Where the columns of a long computation live: in memory here, or in mapped files past the budget."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tallygram.ngrams.segments import gather
from tallygram.runtime.arrays import Integers, Scalar


class Store:
    """Columns are read in sequence freely. Any other access goes through here."""

    def zeros(self, size: int, dtype: DTypeLike) -> NDArray[Any]:
        return np.zeros(size, dtype)

    def groups(self, rows: Integers, size: int) -> Iterator[slice | Integers]:
        """Parts of `rows`, places in a column of this size, that may each be reached in one go."""
        yield slice(None)

    def gather(self, column: NDArray[Scalar], rows: Integers) -> NDArray[Scalar]:
        out = np.empty(len(rows), column.dtype)
        for group in self.groups(rows, len(column)):
            out[group] = gather(column, rows[group])
        return out

    def add(self, column: NDArray[Any], rows: Integers, values: NDArray[Any]) -> None:
        for group in self.groups(rows, len(column)):
            np.add.at(column, rows[group], values[group].astype(column.dtype, copy=False))

    def mark(self, column: NDArray[np.bool_], rows: Integers) -> None:
        for group in self.groups(rows, len(column)):
            column[rows[group]] = True
