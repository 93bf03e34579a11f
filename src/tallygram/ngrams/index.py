"""A hash index of the followers of frequent histories, where a binary search would miss the cache most.

A slot is 0, or holds a follower's place in its history's rows and, in the bits left over, a fingerprint.
Probing is linear and wraps within a page, so pages can be filled independently. A search checks what the
index says against the rows, and falls back on them.
"""

from collections.abc import Iterator

import numpy as np

from tallygram.ngrams.search import INDEX_PAGE, INDEX_THRESHOLD, fill_index
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, Slots
from tallygram.runtime.parallel import blocks

_SLOTS_PER_ROW = 4 / 3


def build_indexes(trie: Trie) -> tuple[Slots, ...]:
    """One index for each order from the bigrams up."""
    fillers = [_Filler(trie, order) for order in range(2, trie.order + 1)]
    indexes = tuple(np.zeros(filler.pages * INDEX_PAGE, np.uint32) for filler in fillers)
    parallel.run_lanes(lambda lane, part: fillers[lane].fill(part, indexes[lane], 0), [each.parts for each in fillers])
    return indexes


def index_pieces(trie: Trie, order: int, most_bytes: int) -> Iterator[Slots]:
    """The same index for one order, in pieces of bounded size. Each piece takes a pass over the followers."""
    filler, step = _Filler(trie, order), max(1, most_bytes // (4 * INDEX_PAGE))
    for first_page in range(0, filler.pages, step):
        piece = np.zeros(min(step, filler.pages - first_page) * INDEX_PAGE, np.uint32)
        for part in filler.parts:
            filler.fill(part, piece, first_page)
            parallel.between_blocks()
        yield piece


class _Filler:
    def __init__(self, trie: Trie, order: int) -> None:
        self._words, self._vocabulary_size = trie.words[order - 1], trie.sizes[0]
        starts = trie.starts(order)

        def frequent_in(block: slice) -> Integers:
            frequent = np.flatnonzero(starts[1:][block] - starts[block] > INDEX_THRESHOLD)
            return np.column_stack([starts[block][frequent], starts[1:][block][frequent]]).astype(np.int64)

        spans = np.concatenate([np.empty((0, 2), np.int64), *parallel.stream(frequent_in, blocks(len(starts) - 1))])
        self.pages = int(np.ceil(np.diff(spans).sum() * _SLOTS_PER_ROW / INDEX_PAGE))
        self.parts = np.split(spans, np.flatnonzero(np.diff(spans[:, 0] // parallel.BLOCK_ROWS)) + 1)

    def fill(self, spans: Integers, piece: Slots, first_page: int) -> None:
        fill_index(self._words, spans, self._vocabulary_size, self.pages, first_page, piece)
