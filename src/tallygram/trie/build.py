"""Building a trie from lists of n-grams that may be unsorted, repeated, or short of prefixes and suffixes."""

import numpy as np
from numpy.typing import NDArray

from tallygram.arrays import Integers, WordIds, integer_type
from tallygram.parallel import Workers, blocks
from tallygram.trie._segments import tally
from tallygram.trie.segments import gather
from tallygram.trie.sort import WordSort
from tallygram.trie.trie import Trie

ADDED = -1  # the source of a row that was in no list


class TrieBuilder:
    """Takes one order at a time, from the bigrams up. Of a repeated n-gram, the last one counts."""

    def __init__(self, unigram_sources: Integers, workers: Workers) -> None:
        self.trie = Trie.of_unigrams(len(unigram_sources))
        self.sources = [unigram_sources]  # by order: where in its list each row was, or ADDED
        self.suffixes: list[Integers] = [np.zeros(len(unigram_sources), np.int32)]
        self.repeated = 0
        self.missing_prefixes = 0
        self._workers = workers

    def add_order(self, ngrams: list[WordIds], summed: Integers | None = None) -> None:
        """Add n-grams given as one array for each place. Empties the list, to free them early.

        In `summed`, the value of the n-gram that counts becomes the sum over its repeats.
        """
        listed = len(ngrams[0])
        sources = self._sort(ngrams, np.arange(listed, dtype=integer_type(listed)), summed)
        self.repeated += listed - len(sources)
        self.missing_prefixes += self._add_sorted(ngrams, sources)
        ngrams.clear()

    def _sort(self, ngrams: list[WordIds], sources: Integers, summed: Integers | None = None) -> Integers:
        """Sort the n-grams in their list and drop repeats. Returns the sources of those that stay."""
        if self._is_before_next(ngrams).all():
            return sources
        *_, (_, ranking) = WordSort(len(sources), self.trie.sizes[0], self._workers).rankings(ngrams)
        free = np.empty(len(ranking), np.int32)
        for place, words in enumerate(ngrams):
            ngrams[place], free = gather(words, ranking, self._workers, free), words
        is_last = self._is_before_next(ngrams)
        if not is_last.all():
            ngrams[:] = [words[is_last] for words in ngrams]
            if summed is not None:
                summed[ranking[is_last]] = np.diff(np.cumsum(summed[ranking])[is_last], prepend=0)
            ranking = ranking[is_last]
        return gather(sources, ranking, self._workers)

    def _is_before_next(self, ngrams: list[WordIds]) -> NDArray[np.bool_]:
        before = np.ones(len(ngrams[0]), bool)

        def compare(block: slice) -> None:
            before[block] = False
            for words in reversed(ngrams):
                this, following = words[block], words[1:][block]
                before[block] = (this < following) | ((this == following) & before[block])

        self._workers.run(compare, blocks(len(before) - 1))
        return before

    def _add_sorted(self, ngrams: list[WordIds], sources: Integers) -> int:
        """Add an order, and to those below whatever it needs. Returns how many rows lacked a prefix."""
        histories, suffixes = self._link(ngrams)
        missing_prefixes = int(np.count_nonzero(histories < 0))
        if (orphans := np.flatnonzero(suffixes < 0)).size:
            self._add_to_top_order([words[orphans] for words in ngrams])
            histories, suffixes = self._link(ngrams)
        children = np.zeros(self.trie.sizes[-1] + 1, integer_type(len(sources)))
        for block in blocks(len(histories)):
            tally(histories[block], children[1:])
        self.trie = self.trie.extended(ngrams[-1], np.cumsum(children, out=children))
        self.sources.append(sources)
        self.suffixes.append(suffixes)
        return missing_prefixes

    def _link(self, ngrams: list[WordIds]) -> tuple[Integers, Integers]:
        """The rows of each n-gram's prefix and suffix. Where the prefix is missing, both are -1."""
        histories, suffixes = (np.empty(len(ngrams[0]), integer_type(max(self.trie.sizes))) for _ in range(2))

        def link(block: slice) -> None:
            histories[block] = rows = self.trie.find(words[block] for words in ngrams[:-1])
            shorter = np.where(rows < 0, -1, self.suffixes[-1].take(rows)) if self.trie.sizes[-1] else rows
            suffixes[block] = self.trie.follow(self.trie.order, shorter, ngrams[-1][block])

        self._workers.run(link, blocks(len(histories)))
        return histories, suffixes

    def _add_to_top_order(self, orphans: list[WordIds]) -> None:
        """Build the top order again, with the prefixes and suffixes of these longer n-grams."""
        order = self.trie.order
        present = self.trie.ngrams(order, slice(0, self.trie.sizes[-1]))
        ngrams = [np.concatenate([*orphans[place : place + 2], present[place]]) for place in range(order)]
        sources = np.concatenate([np.full(2 * len(orphans[0]), ADDED, np.int32), self.sources.pop()])
        self.suffixes.pop()
        self.trie = self.trie.truncated(order - 1)
        sources = self._sort(ngrams, sources)
        self._add_sorted(ngrams, sources)
