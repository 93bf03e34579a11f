"""Building a trie from lists of n-grams that may be unsorted, repeated, or short of prefixes and suffixes.

The sort goes from the last word to the first. It leaves the n-grams in the order of their suffixes one pass before
its end, and then in that of their prefixes, so both are found by merging with the order below, with no search.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from tallygram.ngrams._sort import find_sorted, mark_repeats
from tallygram.ngrams.loops import tally
from tallygram.ngrams.sort import Items, sorting_passes
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, WordIds, integer_type
from tallygram.runtime.parallel import blocks

ADDED = -1  # the source of a row that was in no list


class TooManyAdded(Exception):
    """The lists lack more prefixes and suffixes than there is room for."""


class TrieBuilder:
    """Takes one order at a time, from the bigrams up. Of a repeated n-gram, the last one counts."""

    def __init__(self, unigram_sources: Integers, most_added: float = math.inf) -> None:
        self.trie = Trie.of_unigrams(len(unigram_sources))
        self.sources = [unigram_sources]  # by order: where in its list each row was, or ADDED
        self.repeated = 0
        self.missing_prefixes = 0
        self._top: WordIds = self.trie.words[0][:, None]  # the n-grams of the top order so far
        self._room = most_added

    def add_order(self, ngrams: WordIds, summed: Integers | None = None) -> None:
        """Add n-grams given as the rows of an array, which is overwritten.

        In `summed`, the value of the n-gram that counts becomes the sum over its repeats.
        """
        listed = len(ngrams)
        items, missing_suffixes = self._sorted(ngrams, np.arange(listed, dtype=integer_type(listed)), summed)
        del ngrams
        self.repeated += listed - len(items.values)
        self.missing_prefixes += self._add_sorted(items, missing_suffixes)

    def finish(self) -> tuple[Trie, list[Integers]]:
        del self._top
        return self.trie, self.sources

    def _sorted(self, ngrams: WordIds, sources: Integers, summed: Integers | None = None) -> tuple[Items, WordIds]:
        """The n-grams without repeats, and those of their suffixes that the top order lacks."""
        for place, items in sorting_passes(ngrams, sources, self.trie.sizes[0]):
            if place == 1:
                missing_suffixes = self._missing(items.words[:, 1:])
        ngrams, sources = items
        is_last = np.ones(len(ngrams), bool)
        parallel.run(
            lambda block: mark_repeats(ngrams[block.start : block.stop + 1], is_last[block].view(np.uint8)),
            blocks(len(ngrams)),
        )
        if is_last.all():
            return items, missing_suffixes
        if summed is not None:
            summed[sources[is_last]] = np.diff(np.cumsum(summed[sources])[is_last], prepend=0)
        return Items(ngrams[is_last], sources[is_last]), missing_suffixes

    def _add_sorted(self, items: Items, missing_suffixes: WordIds) -> int:
        """Add an order, and to those below whatever it needs. Returns how many rows lacked a prefix."""
        (ngrams, sources), prefixes = items, items.words[:, :-1]
        children, missing_prefixes = self._children(prefixes)
        if len(missing_prefixes) or len(missing_suffixes):
            self._add_to_top_order([missing_prefixes, missing_suffixes])
            children, _ = self._children(prefixes)
        self._top = ngrams
        self.trie = self.trie.extended(ngrams[:, -1].copy(), children)
        self.sources.append(sources)
        return len(missing_prefixes)

    def _children(self, prefixes: WordIds) -> tuple[Integers, WordIds]:
        """The top order's `children` for the rows with these prefixes, and the prefixes that it lacks."""
        children, missing = np.zeros(len(self._top) + 1, integer_type(len(prefixes))), [prefixes[:0]]
        for block, rows in self._rows_of(prefixes):
            missing.append(prefixes[block][rows < 0])
            tally(rows + 1, children)
        return np.cumsum(children, out=children), np.concatenate(missing)

    def _missing(self, wanted: WordIds) -> WordIds:
        return np.concatenate([wanted[:0], *(wanted[block][rows < 0] for block, rows in self._rows_of(wanted))])

    def _rows_of(self, wanted: WordIds) -> Iterator[tuple[slice, Integers]]:
        """Block by block, the row in the top order of each of these sorted n-grams, or -1."""

        def find(block: slice) -> tuple[slice, Integers]:
            first = bisect_left(self._top, wanted[block.start].tolist(), key=lambda row: row.tolist())
            rows = np.empty(block.stop - block.start, np.int64)
            find_sorted(self._top, first, wanted[block], rows)
            return block, rows

        return parallel.stream(find, blocks(len(wanted)))

    def _add_to_top_order(self, missing: list[WordIds]) -> None:
        """Build the top order again, with these n-grams too."""
        added = sum(map(len, missing))
        self._room -= added
        if self._room < 0:
            raise TooManyAdded
        ngrams = np.ascontiguousarray(np.concatenate([*missing, self._top]))
        sources = np.concatenate([np.full(added, ADDED, integer_type(len(ngrams))), self.sources.pop()])
        self.trie = trie = self.trie.truncated(self.trie.order - 1)
        self._top = trie.ngrams(trie.order, slice(0, trie.sizes[-1])).T
        items, missing_suffixes = self._sorted(ngrams, sources)
        del ngrams, sources
        self._add_sorted(items, missing_suffixes)
