"""A hash index of the followers of frequent histories, where a binary search would miss the cache most.

A slot is 0, or holds a follower's place in its history's rows and, in the bits left over, a fingerprint.
Probing is linear and wraps within a page, so pages can be filled independently. A search checks what the
index says against the rows, and falls back on them.
"""

import numpy as np

from tallygram import parallel
from tallygram.arrays import Integers, Slots
from tallygram.parallel import Workers, blocks
from tallygram.trie._search import INDEX_PAGE, INDEX_THRESHOLD, fill_index
from tallygram.trie.trie import Trie

_SLOTS_PER_ROW = 4 / 3


def build_indexes(trie: Trie, workers: Workers) -> tuple[Slots, ...]:
    """One index for each order from the bigrams up."""
    indexes, lanes = [], []
    for starts in trie.children:
        histories = _frequent_histories(starts, workers)
        rows_so_far = np.cumsum(starts[histories + 1] - starts[histories])
        rows = int(rows_so_far[-1]) if len(histories) else 0
        indexes.append(np.zeros(INDEX_PAGE * int(np.ceil(rows * _SLOTS_PER_ROW / INDEX_PAGE)), np.uint32))
        lanes.append(np.split(histories, rows_so_far.searchsorted(range(0, rows, parallel.BLOCK_ROWS))))

    def fill(lane: int, histories: Integers) -> None:
        fill_index(trie.words[lane + 1], trie.children[lane], trie.sizes[0], histories, indexes[lane])

    workers.run_lanes(fill, lanes)
    return tuple(indexes)


def _frequent_histories(starts: Integers, workers: Workers) -> Integers:
    def in_block(block: slice) -> Integers:
        sizes = starts[1:][block] - starts[block]
        histories: Integers = block.start + np.flatnonzero(sizes > INDEX_THRESHOLD)
        return histories

    return np.concatenate([np.empty(0, np.int64), *workers.map(in_block, blocks(len(starts) - 1))])
