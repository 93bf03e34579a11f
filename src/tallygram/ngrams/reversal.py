"""Sorting a trie's n-grams into a reversed trie, as KenLM's trie format holds them.

In a reversed trie, a row's *children* add a word on the left, so its *parent* is its suffix. The words may also be
sorted in another order than by their ids. A word's *rank* is its index in that order.
"""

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
from tallygram.runtime.memory_costs import REVERSING_ROW_BYTES


@dataclass(frozen=True)
class ReversedOrder:
    """One order's rows, sorted by their last word, then by the word before it, and so on."""

    rows: Integers  # The row that each n-gram has in the forward trie.
    words: WordIds  # The rank of each n-gram's first word.
    children: Integers  # Where each row's children start, and then where the last row's end.


def reversed_orders(trie: Trie, ranked_words: WordIds, store: Store) -> Iterator[ReversedOrder]:
    """Yield each order of the reversed trie, from the unigrams up. No order may have 2^31 rows or more.

    `ranked_words` lists the word ids by their rank. Each order takes one stable counting sort by parent, of rows that
    are already sorted by the rank of their first word.
    """
    rows, words = ranked_words, np.arange(len(ranked_words), dtype=np.int32)
    for order, suffixes in enumerate(islice(trie.iter_suffixes(store), 1, None), 2):
        reversed_of = store.zeros(len(rows), np.int32)  # For each forward row of the order below, its reversed row.
        children = store.zeros(len(rows) + 1, np.int32)
        scatter(put, reversed_of, [rows, row_numbers(len(rows))], store)
        forward_rows, first_words = _by_first_word(trie.first_rows(order), ranked_words)
        parents = store.copy(gather_column(reversed_of, gather_column(suffixes, forward_rows, store), store), np.int32)
        del reversed_of
        scatter(tally, children[1:], [parents], store)
        accumulate_in_place(children)
        yield ReversedOrder(rows, words, children)
        del rows, words
        rows, words = _sorted_by_parent([parents, first_words, forward_rows], children, store)
        del parents
    yield ReversedOrder(rows, words, np.broadcast_to(np.int32(0), len(rows) + 1))


def _by_first_word(first_rows: Integers, ranked_words: WordIds) -> tuple[Column, Column]:
    """Sort an order's rows by the rank of their first word, and return two columns in that new order.

    The first column holds each row's number in the original trie, and the second holds the rank of its first word. Both
    are computed as they are read, and so take little memory.

    `first_rows` gives, for each word id, the row at which the n-grams that start with that word begin. `ranked_words`
    lists the word ids by their rank.
    """
    starts = np.append([0], np.cumsum(np.diff(first_rows)[ranked_words]))
    shifts = spread(starts, (first_rows[ranked_words] - starts[:-1]).astype(np.int32))
    rows = computed(partial(np.add, dtype=np.int32), shifts, row_numbers(len(shifts)))
    return rows, spread(starts, np.arange(len(ranked_words), dtype=np.int32))


def _sorted_by_parent(items: list[Column], children: Integers, store: Store) -> tuple[Integers, WordIds]:
    """Sort rows stably by their parents, and return two arrays in the new order.

    The first array holds the number that each row has in the original trie, which is called its *forward* row number.
    The second holds the rank of each row's first word.

    `items` is three columns: each row's parent, the rank of its first word, and its forward row number. `children` says
    where each parent's children start. The parents are taken in windows whose children fit in memory.
    """
    windows = history_windows(children, store.working_bytes // REVERSING_ROW_BYTES)
    piles = Piles([window.histories for window in windows] or [slice(0, 0)], items, store)
    all_rows, all_words = store.zeros(len(items[0]), np.int32), store.zeros(len(items[0]), np.int32)
    for number, window in enumerate(windows):
        cursors = load_window(children, window.histories)
        cursors -= window.rows.start
        with changing(all_rows, window.rows) as rows, changing(all_words, window.rows) as words:
            for parents, first_words, forward_rows in piles.blocks(number):
                _sort.scatter(parents, cursors, first_words[:, None], forward_rows, words[:, None], rows)
        del cursors, rows, words  # Free these arrays before the next window's are made.
    return all_rows, all_words
