"""A hash index of the followers of frequent histories, where a binary search would miss the cache most.

A slot is 0, or holds a follower's place in its history's rows and, in the bits left over, a fingerprint.
Probing is linear and wraps within a page, so pages can be filled independently. A search checks what the
index says against the rows, and falls back on them.
"""

from collections.abc import Sequence

import numpy as np

from tallygram.ngrams._index import find_entries, insert_entries
from tallygram.ngrams.search import INDEX_PAGE, INDEX_THRESHOLD
from tallygram.ngrams.store import Store
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, Integers, Slots, WordIds
from tallygram.runtime.pages import is_in_memory
from tallygram.runtime.parallel import blocks

_SLOTS_PER_ROW = 4 / 3


def indexed_spans(starts: Integers) -> Integers:
    """The first row and the end of each history that the index holds, given where some histories' rows start."""
    frequent = np.flatnonzero(np.diff(starts) > INDEX_THRESHOLD)
    return np.column_stack([starts[frequent], starts[frequent + 1]]).astype(np.int64)


def index_pages(indexed_rows: int) -> int:
    return int(np.ceil(indexed_rows * _SLOTS_PER_ROW / INDEX_PAGE))


def index_entries(
    words: WordIds, first_row: int, spans: Integers, vocabulary_size: int, pages: int
) -> tuple[Integers, Slots]:
    """The home slots and entries of the rows with these words. They must be inserted in the order of the rows."""
    size = int(np.diff(spans.clip(first_row, first_row + len(words))).sum())
    homes, entries = np.empty(size, np.int64), np.empty(size, np.uint32)
    find_entries(words, first_row, spans, vocabulary_size, pages, homes, entries)
    return homes, entries


def spans_of(trie: Trie) -> list[Integers]:
    """The `indexed_spans` of each order from the bigrams up."""

    def of_order(starts: Column) -> Integers:
        found = parallel.stream(lambda block: indexed_spans(starts[block.start : block.stop + 1]), blocks(len(starts)))
        return np.concatenate(list(found))

    return list(map(of_order, trie.children))


def pages_for(spans: Integers) -> int:
    return index_pages(int(np.diff(spans).sum()))


def build_indexes(trie: Trie, store: Store, spans: Sequence[Integers] = ()) -> list[Slots]:
    """One index for each order from the bigrams up. `spans` are the `spans_of` the trie, if they are known."""
    spans = spans or spans_of(trie)
    indexes = [store.zeros(pages_for(each) * INDEX_PAGE, np.uint32) for each in spans]
    piece_pages = max(1, store.working_bytes // 2 // parallel.thread_count() // (4 * INDEX_PAGE))

    def fill(k: int) -> None:
        """An index larger than half of the working memory is filled in pieces, each in its own pass over the rows."""
        words, pages = trie.words[k + 1][:], len(indexes[k]) // INDEX_PAGE
        parts = np.split(spans[k], np.flatnonzero(np.diff(spans[k][:, 0] // parallel.BLOCK_ROWS)) + 1)
        for first_page in range(0, pages, piece_pages):
            target = indexes[k][first_page * INDEX_PAGE : (first_page + piece_pages) * INDEX_PAGE]
            piece = target if is_in_memory(target) else np.zeros_like(target)
            for part in parts:
                insert_entries(*index_entries(words, 0, part, trie.sizes[0], pages), first_page * INDEX_PAGE, piece)
                parallel.between_blocks()
            for block in () if piece is target else blocks(len(piece)):
                target[block] = piece[block]
                parallel.between_blocks()

    parallel.run(fill, range(len(indexes)))
    return indexes
