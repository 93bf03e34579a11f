"""Counting a long text that repeats itself, as characters do, in parts.

Sorting takes memory for every token, and adding up only for every distinct n-gram.
"""

from itertools import pairwise

import numpy as np

from tallygram import progress
from tallygram.arrays import WordIds
from tallygram.counting.counter import Counted, count_ngrams
from tallygram.parallel import Workers
from tallygram.text.vocabulary import Vocabulary
from tallygram.trie.union import summed

PART_TOKENS = 1 << 22
_LEAST_PARTS = 4
_LEAST_TOKENS_A_WORD = 1000  # text in words has a few hundred at most, and is spared the trial
_MOST_ROWS_A_TOKEN = 1 / 3  # in a part; beyond that, adding up costs more than it saves


def count_text(text: WordIds, vocabulary: Vocabulary, order: int, workers: Workers) -> Counted:
    """As `count_ngrams`, in parts if the first one shows that this pays."""
    if len(text) < max(_LEAST_PARTS * PART_TOKENS, _LEAST_TOKENS_A_WORD * len(vocabulary)):
        return count_ngrams(text, vocabulary, order, workers)
    first, *others = _parts(text, vocabulary.end_id)
    counted = [count_ngrams(first.copy(), vocabulary, order, workers)[:2]]
    if sum(counted[0][0].sizes) > _MOST_ROWS_A_TOKEN * len(first):
        counted.clear()
        return count_ngrams(text, vocabulary, order, workers)

    def count(part: WordIds) -> Counted:
        with Workers(1) as alone:
            return count_ngrams(part, vocabulary, order, alone)

    with progress.stage("Counting", len(others)) as advance:
        for trie, columns, _ in workers.map(count, others):
            counted.append((trie, columns))
            advance(1)
    same_ids = [np.arange(len(vocabulary), dtype=np.int32)] * len(counted)
    trie, columns = summed(counted, same_ids, len(vocabulary), workers)
    return trie, columns, trie.all_suffixes(workers)


def _parts(text: WordIds, end_id: int) -> list[WordIds]:
    """Whole sentences, after the `</s>` of the part before."""
    cuts = [0]
    for start in range(1, len(text), PART_TOKENS):
        cuts += (start + np.flatnonzero(text[start : start + PART_TOKENS] == end_id)[-1:]).tolist()
    return [text[start : stop + 1] for start, stop in pairwise(cuts)]
