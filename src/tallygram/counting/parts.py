"""Counting a long text that repeats itself, as characters do, in parts.

Sorting takes memory for every token, and adding up only for every distinct n-gram.
"""

import random
from itertools import pairwise

import numpy as np

from tallygram.counting.counter import CountedTrie, count_ngrams
from tallygram.ngrams.trie import Trie
from tallygram.ngrams.union import summed
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Integers, WordIds
from tallygram.text.vocabulary import Vocabulary

PART_TOKENS = 1 << 22
_LEAST_PARTS = 4
_LEAST_TOKENS_A_WORD = 1000  # text in words has a few hundred at most, and is spared the trial
_MOST_ROWS_A_TOKEN = 1 / 3  # beyond that, adding up costs more than it saves


def count_text(text: WordIds, vocabulary: Vocabulary, order: int) -> CountedTrie:
    """As `count_ngrams`, in parts for as long as that pays."""
    is_long = len(text) >= max(_LEAST_PARTS * PART_TOKENS, _LEAST_TOKENS_A_WORD * len(vocabulary))
    if is_long and (counted := _count_parts(_parts(text, vocabulary.end_id), vocabulary, order)):
        same_ids = [np.arange(len(vocabulary), dtype=np.int32)] * len(counted)
        trie, columns = summed(counted, same_ids, len(vocabulary))
        del counted
        return trie, columns, trie.all_suffixes()
    return count_ngrams(text, vocabulary, order)


def _count_parts(parts: list[WordIds], vocabulary: Vocabulary, order: int) -> list[tuple[Trie, list[Integers]]]:
    """Empty as soon as they prove too varied. They are taken from all over the text, so that this shows early."""

    def count(part: WordIds) -> tuple[Trie, list[Integers]]:
        with parallel.threads(1):
            return count_ngrams(part.copy(), vocabulary, order)[:2]

    random.Random(0).shuffle(parts)
    counted: list[tuple[Trie, list[Integers]]] = []
    with progress.stage("Counting", len(parts)) as advance:
        while batch := parts[len(counted) : len(counted) + parallel.thread_count()]:
            counted += parallel.run(count, batch)
            rows, tokens = sum(sum(trie.sizes) for trie, _ in counted), sum(map(len, parts[: len(counted)]))
            if rows > _MOST_ROWS_A_TOKEN * tokens:
                return []
            advance(len(batch))
    return counted


def _parts(text: WordIds, end_id: int) -> list[WordIds]:
    """Whole sentences, after the `</s>` of the part before."""
    cuts = [0]
    for start in range(1, len(text), PART_TOKENS):
        cuts += (start + np.flatnonzero(text[start : start + PART_TOKENS] == end_id)[-1:]).tolist()
    return [text[start : stop + 1] for start, stop in pairwise(cuts)]
