"""The trie that holds the n-grams of several."""

from collections.abc import Sequence

import numpy as np

from tallygram.ngrams.segments import Segments, gather
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, WordIds, integer_type
from tallygram.runtime.parallel import blocks


def union(
    tries: Sequence[Trie], word_maps: Sequence[WordIds], vocabulary_size: int
) -> tuple[Trie, list[list[Integers]]]:
    """Also returns, for each trie and each of its orders, where its rows went. Each word map must ascend."""
    merged = Trie.of_unigrams(vocabulary_size)
    places: list[list[Integers]] = [[word_map] for word_map in word_maps]
    for order in range(2, max(trie.order for trie in tries) + 1):
        members = [(trie, rows) for trie, rows in zip(tries, places, strict=True) if trie.order >= order]
        merged = _with_order(merged, members)
    return merged, places


def _with_order(merged: Trie, members: list[tuple[Trie, list[Integers]]]) -> Trie:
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

    row_type = integer_type(sum(trie.sizes[order - 1] for trie, _ in members))
    words = np.empty(sum(trie.sizes[order - 1] for trie, _ in members), np.int32)
    children = np.zeros(merged.sizes[-1] + 1, row_type)
    new_places = [np.empty(trie.sizes[order - 1], row_type) for trie, _ in members]
    filled = [0] * len(members)
    parts = blocks(merged.sizes[-1], divisor=32 if order == 2 else 2)  # unigrams have many followers each
    for histories, (part_words, sizes, part_rows) in zip(parts, parallel.stream(merge, parts), strict=True):
        first = int(children[histories.start])
        words[first : first + len(part_words)] = part_words
        children[1:][histories] = first + np.cumsum(sizes)
        for member, rows in enumerate(part_rows):
            new_places[member][filled[member] : filled[member] + len(rows)] = first + rows
            filled[member] += len(rows)
    for (_, places), rows in zip(members, new_places, strict=True):
        places.append(rows)
    return merged.extended(words[: children[-1]], children)
