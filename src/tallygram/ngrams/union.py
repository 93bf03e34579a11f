"""The trie that holds the n-grams of several."""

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
    """Also returns, for each trie and each of its orders, where its rows went. Each word map must ascend."""
    merged = Trie.of_unigrams(vocabulary_size)
    places: list[list[Integers]] = [[word_map] for word_map in word_maps]
    for order in range(2, max(trie.order for trie in tries) + 1):
        members = [(trie, rows) for trie, rows in zip(tries, places, strict=True) if trie.order >= order]
        merged = _with_order(merged, members, store)
    return merged, places


def _with_order(merged: Trie, members: list[tuple[Trie, list[Integers]]], store: Store) -> Trie:
    order, vocabulary_size = merged.order + 1, merged.sizes[0]

    def merge(histories: slice) -> tuple[WordIds, Integers, list[Integers]]:
        """The last words after these histories, how many each has, and each member's rows among them."""
        keys = []
        for trie, places in members:
            bounds = np.array([histories.start, histories.stop], places[-1].dtype)
            first, stop = places[-1].searchsorted(bounds).tolist()
            segments = Segments.after(trie.starts(order), slice(first, stop))
            history = segments.spread(places[-1][first:stop]).astype(np.int64) - histories.start
            keys.append(history * vocabulary_size + gather(places[0], trie.words[order - 1][segments.rows]))
        joined = np.concatenate(keys)
        ranking = np.argsort(joined, kind="stable")  # merges the sorted runs in linear time
        joined = joined[ranking]
        is_new = np.diff(joined, prepend=-1) != 0
        rows = np.empty(len(joined), np.int64)
        rows[ranking] = np.cumsum(is_new) - 1
        history, words = np.divmod(joined[is_new], vocabulary_size)
        sizes = np.bincount(history, minlength=histories.stop - histories.start)
        return words.astype(np.int32), sizes, np.split(rows, np.cumsum([len(each) for each in keys[:-1]], dtype=int))

    most_rows = sum(trie.sizes[order - 1] for trie, _ in members)
    row_type = integer_type(most_rows)
    words, children = store.growing(np.int32, most_rows), store.growing(row_type, merged.sizes[-1] + 1)
    new_places = [store.growing(row_type, trie.sizes[order - 1]) for trie, _ in members]
    children.append(np.zeros(1, row_type))
    for part_words, sizes, part_rows in parallel.stream(merge, _parts(merged.sizes[-1], order, members)):
        children.append((words.size + np.cumsum(sizes)).astype(row_type))
        for member_places, rows in zip(new_places, part_rows, strict=True):
            member_places.append((words.size + rows).astype(row_type))
        words.append(part_words)
    for (_, places), member_places in zip(members, new_places, strict=True):
        places.append(member_places.take())
    return merged.extended(words.take(), children.take())


def _parts(histories: int, order: int, members: list[tuple[Trie, list[Integers]]]) -> list[slice]:
    """Cut the merged histories so that no part has over a block of rows from all members, unless one history does."""
    cuts = {*range(0, histories, parallel.BLOCK_ROWS), histories}
    for trie, places in members:
        for block in history_blocks(trie.starts(order), max(1, parallel.BLOCK_ROWS // len(members))):
            cuts.add(int(places[-1][block.histories.start]))
            parallel.between_blocks()
    return [slice(*each) for each in pairwise(sorted(cuts))]
