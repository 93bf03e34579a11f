"""Merging several tries into one that holds all their n-grams.

A *row map* gives, for each row of one order of an input trie, the row of the same n-gram in the merged trie. The
*members* of an order are the input tries that have that order, each with its list of row maps so far.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tallygram.ngrams.storage.segments import Segments, gather, history_blocks
from tallygram.ngrams.storage.store import Store
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, WordIds, integer_type


def union(
    tries: Sequence[Trie], word_maps: Sequence[WordIds], vocabulary_size: int, store: Store
) -> tuple[Trie, list[list[Integers]]]:
    """Return the trie of all the n-grams of `tries`, and for each of those tries a list with the row map of each order.

    `word_maps` gives, for each trie, the ids that its words have in the merged vocabulary. Each word map must ascend.
    """
    merged = Trie.of_unigrams(vocabulary_size)
    row_maps: list[list[Integers]] = [[word_map] for word_map in word_maps]
    for order in range(2, max(trie.order for trie in tries) + 1):
        members = [(trie, rows) for trie, rows in zip(tries, row_maps, strict=True) if trie.order >= order]
        merged = _with_order(merged, members, store)
    return merged, row_maps


def _with_order(merged: Trie, members: list[tuple[Trie, list[Integers]]], store: Store) -> Trie:
    """Return `merged` with the members' next order added, and append that order's row map to each member's list."""
    order, vocabulary_size = merged.order + 1, merged.sizes[0]

    def merge(histories: slice) -> tuple[WordIds, Integers, list[Integers]]:
        """Merge the members' followers of a slice of the merged histories.

        Returns the last words of the merged rows, the number of followers of each history, and each member's row map,
        whose rows are counted from the first merged row here.
        """
        keys = []
        for trie, row_maps in members:
            bounds = np.array([histories.start, histories.stop], row_maps[-1].dtype)
            first, stop = row_maps[-1].searchsorted(bounds).tolist()
            segments = Segments.after(trie.starts(order), slice(first, stop))
            history = segments.spread(row_maps[-1][first:stop]).astype(np.int64) - histories.start
            keys.append(history * vocabulary_size + gather(row_maps[0], trie.words[order - 1][segments.rows]))
        joined = np.concatenate(keys)
        ranking = np.argsort(joined, kind="stable")  # A stable sort merges the sorted runs in linear time.
        joined = joined[ranking]
        is_new = np.diff(joined, prepend=-1) != 0
        rows = np.empty(len(joined), np.int64)
        rows[ranking] = np.cumsum(is_new) - 1
        history, words = np.divmod(joined[is_new], vocabulary_size)
        sizes = np.bincount(history, minlength=histories.stop - histories.start)
        return words.astype(np.int32), sizes, np.split(rows, np.cumsum([len(each) for each in keys[:-1]], dtype=int))

    most_rows = sum(trie.sizes[order - 1] for trie, _ in members)
    row_type = integer_type(most_rows)
    words = store.growing(np.int32, most_rows)
    children = store.growing(row_type, merged.sizes[-1] + 1)
    new_maps = [store.growing(row_type, trie.sizes[order - 1]) for trie, _ in members]
    children.append(np.zeros(1, row_type))
    for block_words, sizes, block_rows in parallel.stream(merge, _merged_blocks(merged.sizes[-1], order, members)):
        children.append((words.size + np.cumsum(sizes)).astype(row_type))
        for row_map, rows in zip(new_maps, block_rows, strict=True):
            row_map.append((words.size + rows).astype(row_type))
        words.append(block_words)
    for (_, row_maps), row_map in zip(members, new_maps, strict=True):
        row_maps.append(row_map.take())
    return merged.extended(words.take(), children.take())


def _merged_blocks(history_count: int, order: int, members: list[tuple[Trie, list[Integers]]]) -> list[slice]:
    """Cut the merged trie's histories into slices that are small enough to merge in one step.

    The members together have at most one block of followers in each slice, unless a single history has more.
    """
    cuts = {*range(0, history_count, parallel.BLOCK_ROWS), history_count}
    for trie, row_maps in members:
        for block in history_blocks(trie.starts(order), max(1, parallel.BLOCK_ROWS // len(members))):
            cuts.add(int(row_maps[-1][block.histories.start]))
            parallel.between_blocks()
    return [slice(*each) for each in pairwise(sorted(cuts))]
