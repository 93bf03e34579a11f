"""Word classes by the exchange algorithm (Kneser and Ney, 1993).

It maximises the likelihood of a bigram model of classes, which up to a constant is

    the sum of N(a, b) ln N(a, b) over pairs of classes  -  2 times the sum of N(a) ln N(a) over classes

A sweep takes each word in turn, by falling frequency, and moves it to the class where that gains most.
"""

from dataclasses import dataclass

import numpy as np

from tallygram.learning._exchange import Exchange
from tallygram.ngrams.counts import CountTrie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, WordIds
from tallygram.runtime.progress import Advance

SWEEPS = 8  # later ones move very few words
_WORDS_A_BLOCK = 128  # the most frequent words take about a millisecond each


@dataclass(frozen=True)
class Neighbours:
    """For each word, the words seen just before it (side 0) and just after it (side 1)."""

    starts: Integers  # [side, word]: where its neighbours start in the next two
    words: WordIds
    counts: Integers
    frequency: Integers
    ranked: WordIds  # the words that get a class, by falling frequency: all that were seen, but for the markers
    markers: tuple[int, int]  # </s> and <s>

    @classmethod
    def of(cls, counts: CountTrie) -> "Neighbours":
        """From counts of order 2 or more."""
        frequency, markers = counts.columns[0].astype(np.int64), (counts.vocabulary.end_id, counts.vocabulary.start_id)
        first, second = counts.trie.ngrams(2, slice(0, counts.trie.sizes[1]))
        by_second, every_word = np.argsort(second, kind="stable"), np.arange(len(frequency) + 1)
        starts = [np.searchsorted(second[by_second], every_word), len(first) + np.searchsorted(first, every_word)]
        ranked = np.argsort(-frequency, kind="stable").astype(np.int32)
        return cls(
            np.array(starts, np.int64),
            np.concatenate([first[by_second], second]),
            np.concatenate([counts.columns[1][by_second], counts.columns[1]], dtype=np.int64),
            frequency,
            ranked[(frequency[ranked] > 0) & ~np.isin(ranked, markers)],
            markers,
        )

    def class_pairs(self, classes: WordIds, size: int) -> Integers:
        """N(a, b), as a square of this size."""
        after = slice(self.starts[1, 0], None)
        cells = np.repeat(classes * size, np.diff(self.starts[1])) + classes[self.words[after]]
        return np.bincount(cells, self.counts[after], size * size).astype(np.int64).reshape(size, size)


def find_classes(
    neighbours: Neighbours,
    size: int,
    sweeps: int = SWEEPS,
    start: WordIds | None = None,
    advance: Advance | None = None,
) -> WordIds:
    """Each word's class, from 0 to size - 1. `</s>` has the class `size`, and `<s>` the one after it.

    `start` is an earlier result to go on from. A word that was never seen stays in class 0.
    """
    ranked = neighbours.ranked
    if start is None:
        classes = np.zeros(len(neighbours.frequency), np.int32)
        classes[ranked] = np.arange(len(ranked)) % size
        classes[list(neighbours.markers)] = size, size + 1
    else:
        classes = start.copy()
    pairs = neighbours.class_pairs(classes, size + len(neighbours.markers))
    exchange = Exchange(
        neighbours.starts, neighbours.words, neighbours.counts, neighbours.frequency, classes, pairs, size
    )
    for _ in range(sweeps):
        moved = 0
        for first in range(0, len(ranked), _WORDS_A_BLOCK):
            moved += exchange.visit(ranked[first : first + _WORDS_A_BLOCK])
            parallel.between_blocks()
        if advance:
            advance(1)
        if not moved:
            break
    return classes
