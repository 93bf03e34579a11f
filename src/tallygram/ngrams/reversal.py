"""The same n-grams as a reversed trie, in which a row's children add a word on the left."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from tallygram.ngrams.sorting import _sort
from tallygram.ngrams.storage.columns import accumulate_in_place, computed, row_numbers, spread
from tallygram.ngrams.storage.loops import tally
from tallygram.ngrams.storage.scattered import (
    Piles,
    changing,
    gather_column,
    history_windows,
    load_window,
    put,
    scatter,
)
from tallygram.ngrams.storage.store import Store
from tallygram.ngrams.trie import Trie
from tallygram.runtime.arrays import Column, Integers, WordIds

_SORTING_BYTES = 12  # a cursor for each parent, and a row and a word for each child


@dataclass(frozen=True)
class ReversedOrder:
    """One order's rows, sorted by their last word, then by the word before it, and so on."""

    rows: Integers  # which row of the forward trie each is
    words: WordIds  # the rank of each one's first word
    children: Integers  # where each one's children start, and then their end


def reversed_orders(trie: Trie, ranked_words: WordIds, store: Store) -> Iterator[ReversedOrder]:
    """From the unigrams up, with the words sorted as in `ranked_words`. No order may have 2^31 rows or more.

    A row's parent is its suffix. So each order is one counting sort by parent, of rows that come by their first word.
    """
    rows, words = ranked_words, np.arange(len(ranked_words), dtype=np.int32)
    for order, suffixes in enumerate(islice(trie.iter_suffixes(store), 1, None), 2):
        ranks, children = store.zeros(len(rows), np.int32), store.zeros(len(rows) + 1, np.int32)
        scatter(put, ranks, [rows, row_numbers(len(rows))], store)
        moved, first_words = _by_first_word(trie.first_rows(order), ranked_words)
        parents = store.copy(gather_column(ranks, gather_column(suffixes, moved, store), store), np.int32)
        del ranks
        scatter(tally, children[1:], [parents], store)
        accumulate_in_place(children)
        yield ReversedOrder(rows, words, children)
        del rows, words
        rows, words = _sorted_by_parent([parents, first_words, moved], children, store)
        del parents
    yield ReversedOrder(rows, words, np.broadcast_to(np.int32(0), len(rows) + 1))


def _by_first_word(first_rows: Integers, ranked_words: WordIds) -> tuple[Column, Column]:
    """An order's rows, sorted by the rank of their first word, and that rank."""
    starts = np.append([0], np.cumsum(np.diff(first_rows)[ranked_words]))
    shifts = spread(starts, (first_rows[ranked_words] - starts[:-1]).astype(np.int32))
    rows = computed(partial(np.add, dtype=np.int32), shifts, row_numbers(len(shifts)))
    return rows, spread(starts, np.arange(len(ranked_words), dtype=np.int32))


def _sorted_by_parent(items: list[Column], children: Integers, store: Store) -> tuple[Integers, WordIds]:
    """`items` are parents, first words and rows. The parents are taken in windows whose children fit in memory."""
    windows = history_windows(children, store.working_bytes // _SORTING_BYTES)
    piles = Piles([window.histories for window in windows] or [slice(0, 0)], items, store)
    all_rows, all_words = store.zeros(len(items[0]), np.int32), store.zeros(len(items[0]), np.int32)
    for number, window in enumerate(windows):
        cursors = load_window(children, window.histories)
        cursors -= window.rows.start
        with changing(all_rows, window.rows) as rows, changing(all_words, window.rows) as words:
            for parents, first_words, moved in piles.blocks(number):
                _sort.scatter(parents, cursors, first_words[:, None], moved, words[:, None], rows)
        del cursors, rows, words  # before the next window's are made
    return all_rows, all_words
