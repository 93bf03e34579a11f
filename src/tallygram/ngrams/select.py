"""Keeping only some rows of a trie."""

from collections.abc import Sequence

import numpy as np

from tallygram.ngrams.segments import Segments
from tallygram.ngrams.trie import Trie
from tallygram.runtime.arrays import Integers, Mask, integer_type
from tallygram.runtime.errors import warn
from tallygram.runtime.parallel import blocks


def add_prefixes_and_suffixes(trie: Trie, suffixes: Sequence[Integers], keeps: Sequence[Mask]) -> None:
    """Keep also the rows that the kept ones need."""
    for order in range(trie.order, 1, -1):
        keep, below = keeps[order - 1], keeps[order - 2]
        for block in blocks(len(keep)):
            segments = Segments.around(trie.starts(order), block)
            below[segments.histories][segments.owner[keep[block]]] = True
            below[suffixes[order - 1][block][keep[block]]] = True


def selected(trie: Trie, keeps: Sequence[Mask]) -> Trie:
    """The trie of the kept rows, whose prefixes must be kept too. The words are numbered afresh."""
    new_ids = np.cumsum(keeps[0], dtype=np.int32) - 1
    result = Trie.of_unigrams(int(new_ids[-1]) + 1)
    for order, keep in enumerate(keeps[1:], 2):
        kept_before = np.zeros(len(keep) + 1, integer_type(len(keep)))
        np.cumsum(keep, out=kept_before[1:])
        children = kept_before[trie.starts(order)[:][np.append(keeps[order - 2], True)]]
        result = result.extended(new_ids[trie.words[order - 1][:][keep]], children)
    return result


def warn_if_little_is_left(before: Sequence[int], after: Sequence[int], asked_by: str) -> None:
    """`before` and `after` are the sizes of the orders, and `asked_by` names the option that removed rows."""
    first = 1 if len(before) > 1 else 0
    if sum(after[first:]) < sum(before[first:]) / 1000 or after[0] < min(before[0], 4):
        warn(f"{asked_by} removes nearly everything: {sum(after):,} of {sum(before):,} n-grams are left")
