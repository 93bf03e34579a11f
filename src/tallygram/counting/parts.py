"""Counting a long text that repeats itself, as characters do, in parts.

Sorting takes memory for every token, and adding up only for every distinct n-gram.
"""

import random
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tallygram.counting.counter import count_ngrams
from tallygram.ngrams.counts import CountTrie, summed
from tallygram.ngrams.settings import CountSettings
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import WordIds
from tallygram.text.vocabulary import Vocabulary

PART_TOKENS = 1 << 22
_LEAST_PARTS = 4
_LEAST_TOKENS_A_WORD = 1000  # text in words has a few hundred at most, and is spared the trial
_MOST_ROWS_A_TOKEN = 1 / 3  # beyond that, adding up costs more than it saves


def count_text(text: WordIds, vocabulary: Vocabulary, order: int, settings: CountSettings) -> CountTrie:
    """As `count_ngrams`, in parts for as long as that pays."""
    is_long = len(text) >= max(_LEAST_PARTS * PART_TOKENS, _LEAST_TOKENS_A_WORD * len(vocabulary))
    counted = _count_parts(_parts(text, vocabulary.end_id), vocabulary, order) if is_long else []
    counts = summed(counted) if counted else count_ngrams(text, vocabulary, order)
    return replace(counts, settings=settings)


def _count_parts(parts: list[WordIds], vocabulary: Vocabulary, order: int) -> list[CountTrie]:
    """Empty as soon as they prove too varied. They are taken from all over the text, so that this shows early."""

    def count(part: WordIds) -> CountTrie:
        return replace(count_ngrams(part.copy(), vocabulary, order), suffixes=())  # their sum gets its own

    random.Random(0).shuffle(parts)
    counted: list[CountTrie] = []
    with progress.stage("Counting", len(parts)) as advance:
        while batch := parts[len(counted) : len(counted) + parallel.thread_count()]:
            counted += parallel.run(count, batch)
            rows, tokens = sum(sum(each.trie.sizes) for each in counted), sum(map(len, parts[: len(counted)]))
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
