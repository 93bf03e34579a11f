"""Blocks of rows, which is how n-grams pass between readers, layouts and writers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, Logs, Mask
from tallygram.runtime.parallel import blocks

LOG_PAIR = np.dtype([("log_prob", "<f4"), ("log_backoff", "<f4")])


class Rows(NamedTuple):
    """N-grams of one order, each with all its words. They are sorted unless they come straight from a file."""

    words: NDArray[Any]  # one line of word ids for each row
    values: NDArray[Any]  # for each row an int64 count, or a LOG_PAIR

    def select(self, which: slice | Mask) -> "Rows":
        return Rows(self.words[which], self.values[which])


def log_pairs(log_probs: Logs, log_backoffs: Logs | float = 0) -> NDArray[np.void]:
    pairs = np.empty(len(log_probs), LOG_PAIR)
    pairs["log_prob"], pairs["log_backoff"] = log_probs, log_backoffs
    return pairs


@dataclass(frozen=True)
class TrieRows:
    """Consecutive sorted rows of one order as a trie holds them: only the last word, and a link to the followers."""

    word: Column
    children: Column | None = None  # where each row's followers start in the next order; None at the top
    log_prob: Column | None = None
    log_backoff: Column | None = None
    count: Column | None = None
    start: int = 0  # the place of the first row in its order

    @property
    def columns(self) -> dict[str, Column]:
        """Those that it has."""
        return {name: column for name, column in vars(self).items() if name != "start" and column is not None}

    def part(self, rows: slice) -> "TrieRows":
        return TrieRows(**{name: column[rows] for name, column in self.columns.items()}, start=self.start + rows.start)

    def write_into(self, target: Any) -> None:
        """Copy each column that the rows have to its place in `target`: records, or a dict of whole columns."""
        columns = self.columns

        def write(block: slice) -> None:
            for name, column in columns.items():
                target[name][self.start :][block] = column[block]

        parallel.run(write, blocks(len(self.word)))
