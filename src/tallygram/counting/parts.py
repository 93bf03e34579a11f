"""Counting a long text that repeats itself, as characters do, in parts.

Sorting takes memory for every token, and adding up only for every distinct n-gram.
"""

import random
from dataclasses import replace

from tallygram.counting.counter import count_ngrams
from tallygram.ngrams.counts import CountTrie, add_counts
from tallygram.ngrams.settings import CountSettings
from tallygram.ngrams.storage.store import Store
from tallygram.runtime import progress
from tallygram.runtime.pages import release_freed_memory
from tallygram.text.held_ids import HeldBlock, joined_ids
from tallygram.text.words.vocabulary import Vocabulary

PART_TOKENS = 1 << 21
_LEAST_PARTS = 8
_LEAST_TOKENS_A_WORD = 1000  # text in words has a few hundred at most, and is spared the trial
_MOST_ROWS_A_TOKEN = 1 / 2  # beyond that, adding up costs more than it saves


def count_text(blocks: list[HeldBlock], vocabulary: Vocabulary, order: int, settings: CountSettings) -> CountTrie:
    """Takes the blocks out of the list as it goes, so that their memory is freed."""
    is_long = sum(map(len, blocks)) >= max(_LEAST_PARTS * PART_TOKENS, _LEAST_TOKENS_A_WORD * len(vocabulary))
    counts = _count_in_parts(blocks, vocabulary, order) if is_long else None
    return replace(counts or _count(blocks, vocabulary, order), settings=settings)


def _count(blocks: list[HeldBlock], vocabulary: Vocabulary, order: int) -> CountTrie:
    text = joined_ids(blocks, vocabulary.end_id)
    blocks.clear()
    release_freed_memory()
    return count_ngrams(text, vocabulary, order)


def _count_in_parts(blocks: list[HeldBlock], vocabulary: Vocabulary, order: int) -> CountTrie | None:
    """None if the first part proves too varied. A part is drawn from all over the text, so it speaks for the rest."""
    random.Random(0).shuffle(blocks)
    counted: list[CountTrie] = []  # the sum so far, and the parts since
    with progress.stage("Counting", sum(map(len, blocks))) as advance:
        while blocks:
            part, tokens = [], 0
            while blocks and tokens < PART_TOKENS:
                part.append(blocks.pop())
                tokens += len(part[-1])
            counts = _count(part if counted else list(part), vocabulary, order)
            if not counted and _rows(counts) > _MOST_ROWS_A_TOKEN * tokens:
                blocks += part
                return None
            counted.append(replace(counts, known_suffixes=[]))
            del counts
            release_freed_memory()
            # Adding takes time for the rows of the sum too, so it waits until the parts have as many.
            if blocks and sum(map(_rows, counted[1:])) >= _rows(counted[0]):
                counted = [add_counts(counted, Store())]
            advance(tokens)
    return add_counts(counted, Store())


def _rows(counts: CountTrie) -> int:
    return sum(counts.trie.sizes)
