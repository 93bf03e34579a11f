"""Counting a text in memory: all at once, or in batches if the text is long and repeats itself, as characters do.

Sorting takes memory for every token, but adding up counts takes memory only for every distinct n-gram. So a text with
few distinct n-grams needs far less memory if each batch of it is sorted alone, and the batches' counts are added.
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

BATCH_TOKENS = 1 << 21
_LEAST_BATCHES = 8
# Batches are tried only with this many tokens per distinct word. A text of ordinary words has a few hundred at most.
_LEAST_TOKENS_PER_WORD = 1000
_MOST_ROWS_PER_TOKEN = 1 / 2  # If a batch has more distinct n-grams, adding up costs more than it saves.


def count_text(blocks: list[HeldBlock], vocabulary: Vocabulary, order: int, settings: CountSettings) -> CountTrie:
    """Count a text's n-grams up to `order`. The blocks are removed from the list, so that their memory is freed."""
    is_long = sum(map(len, blocks)) >= max(_LEAST_BATCHES * BATCH_TOKENS, _LEAST_TOKENS_PER_WORD * len(vocabulary))
    counts = _count_in_batches(blocks, vocabulary, order) if is_long else None
    return replace(counts or _count_at_once(blocks, vocabulary, order), settings=settings)


def _count_at_once(blocks: list[HeldBlock], vocabulary: Vocabulary, order: int) -> CountTrie:
    """Count the blocks as one text, and empty the list."""
    text = joined_ids(blocks, vocabulary.end_id)
    blocks.clear()
    release_freed_memory()
    return count_ngrams(text, vocabulary, order)


def _count_in_batches(blocks: list[HeldBlock], vocabulary: Vocabulary, order: int) -> CountTrie | None:
    """Count the blocks a batch at a time, and return the sum of the counts.

    If the first batch has too many distinct n-grams, return None and leave all the blocks in the list. The blocks are
    shuffled so that the first batch is a fair sample of the text.
    """
    random.Random(0).shuffle(blocks)
    counted: list[CountTrie] = []  # The sum so far, and then the batches that have been counted since.
    with progress.stage("Counting", sum(map(len, blocks))) as advance:
        while blocks:
            batch: list[HeldBlock] = []
            tokens = 0
            while blocks and tokens < BATCH_TOKENS:
                batch.append(blocks.pop())
                tokens += len(batch[-1])
            is_first = not counted
            # Counting empties the list that it is given, and the first batch may have to be put back.
            counts = _count_at_once(list(batch) if is_first else batch, vocabulary, order)
            if is_first and _rows(counts) > _MOST_ROWS_PER_TOKEN * tokens:
                blocks += batch
                return None
            counted.append(replace(counts, known_suffixes=[]))
            del counts
            release_freed_memory()
            # Adding also goes through the rows of the sum, so it waits until the new batches have as many rows.
            if blocks and sum(map(_rows, counted[1:])) >= _rows(counted[0]):
                counted = [add_counts(counted, Store())]
            advance(tokens)
    return add_counts(counted, Store())


def _rows(counts: CountTrie) -> int:
    return sum(counts.trie.sizes)
