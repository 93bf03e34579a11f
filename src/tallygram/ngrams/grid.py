"""Grids, which spare the search in the low orders of a model of characters or other few symbols.

There a few histories have dozens of followers each, nearly all among the same few words. A grid has a line for each
history and a column for each such word. A cell is the word's place among the history's followers, from 1; or 0 if it
is not among them; or SEARCH. All other words share the first column, which says SEARCH.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.search import GRID_SEARCH, GRID_WIDTH
from tallygram.ngrams.trie import Trie
from tallygram.runtime.arrays import Bytes, Integers

_MOST_WORDS = 1 << 12
_MOST_HISTORIES, _MOST_ROWS = 1 << 16, 1 << 19  # so that a grid takes at most 4 MB, and a few milliseconds to fill
_FEWEST_FOLLOWERS = 4  # on average; fewer are searched in one step anyway
_LEAST_SHARE = 2 / 3  # of the rows, whose words must have a column


class Grid(NamedTuple):
    cells: Bytes
    columns: Bytes  # that of each word
    starts: NDArray[np.int32]  # of each history's followers


def grids_of(trie: Trie) -> list[Grid]:
    """From the bigrams up, for as long as they pay. Rows that are damaged get none."""
    sizes, orders = trie.sizes, []
    for order, (histories, rows) in enumerate(pairwise(sizes), 2):
        is_small = sizes[0] <= _MOST_WORDS and histories <= _MOST_HISTORIES and rows <= _MOST_ROWS
        if not is_small or rows <= _FEWEST_FOLLOWERS * histories:
            break
        starts, words = trie.starts(order)[:].astype(np.int64), trie.words[order - 1][:].copy()
        if (starts[0], starts[-1]) != (0, rows) or np.diff(starts).min() < 0 or words.view(np.uint32).max() >= sizes[0]:
            break
        orders.append((starts, words))
    if not orders:
        return []
    uses = np.bincount(orders[-1][1])  # the longest n-grams are the most like text
    commonest = np.argsort(-uses)[: GRID_WIDTH - 1]
    if uses[commonest].sum() < _LEAST_SHARE * uses.sum():
        return []
    columns = np.zeros(sizes[0], np.uint8)
    columns[commonest] = np.arange(1, len(commonest) + 1)
    return [Grid(_cells(starts, columns.take(words)), columns, starts.astype(np.int32)) for starts, words in orders]


def _cells(starts: Integers, row_columns: Bytes) -> Bytes:
    sizes = np.diff(starts)
    cells, places = np.zeros(len(sizes) * GRID_WIDTH, np.uint8), np.arange(len(row_columns)) - starts[:-1].repeat(sizes)
    cells[np.arange(0, len(cells), GRID_WIDTH).repeat(sizes) + row_columns] = np.minimum(places + 1, GRID_SEARCH)
    cells[::GRID_WIDTH] = GRID_SEARCH
    return cells
