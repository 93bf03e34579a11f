"""The same n-grams as a reversed trie, in which a row's children add a word on the left."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tallygram.ngrams._sort import scatter
from tallygram.ngrams.loops import tally
from tallygram.ngrams.segments import gather, ranges
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, WordIds
from tallygram.runtime.parallel import blocks_by_size


@dataclass(frozen=True)
class ReversedOrder:
    """One order's rows, sorted by their last word, then by the word before it, and so on."""

    rows: Integers  # which row of the forward trie each is
    words: WordIds  # the rank of each one's first word
    children: Integers  # where each one's children start, and then their end


def reversed_orders(trie: Trie, ranked_words: WordIds) -> Iterator[ReversedOrder]:
    """From the unigrams up, with the words sorted as in `ranked_words`. No order may have 2^31 rows or more.

    A row's parent is its suffix. So each order is one counting sort by suffix, of rows that come by their first word.
    """
    rows, words = ranked_words, np.arange(len(ranked_words), dtype=np.int32)
    for order, suffixes in enumerate(trie.suffix_links(), 2):
        cursors, children = np.zeros(len(rows), np.int32), np.zeros(len(rows) + 1, np.int32)
        tally(suffixes, cursors)
        np.cumsum(gather(cursors, rows), out=children[1:])
        yield ReversedOrder(rows, words, children)
        cursors[rows] = children[:-1]
        first_rows = trie.first_rows(order).astype(np.int32)
        starts, sizes = first_rows[ranked_words], np.diff(first_rows)[ranked_words]
        rows, words = np.empty(len(suffixes), np.int32), np.empty(len(suffixes), np.int32)
        for part in blocks_by_size(np.cumsum(sizes), parallel.BLOCK_ROWS):
            moved = ranges(starts[part], sizes[part])
            ranks = np.repeat(np.arange(part.start, part.stop, dtype=np.int32), sizes[part])
            scatter(gather(suffixes, moved), cursors, ranks[:, None], moved, words[:, None], rows)
            parallel.between_blocks()
    yield ReversedOrder(rows, words, np.zeros(len(rows) + 1, np.int32))
