"""Building a trie from rows that may be unsorted, repeated, or short of prefixes and suffixes.

Sorting an order leaves its rows in the order of their suffixes one pass before the end, and then in that of their
prefixes. So both are found by merging with the order below, with no search. Every step goes through its arrays in
sequence, which is what lets the same code work in memory and in mapped files.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams._sort import find_sorted
from tallygram.ngrams.columns import accumulate_in_place
from tallygram.ngrams.loops import tally
from tallygram.ngrams.rows import Rows
from tallygram.ngrams.sort import RowSorter, place_of
from tallygram.ngrams.store import Store
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, WordIds, integer_type
from tallygram.runtime.parallel import blocks


class TrieBuilder:
    """Takes one order at a time, from the bigrams up."""

    def __init__(
        self, unigram_values: NDArray[Any], added_value: NDArray[Any], store: Store, sums_repeats: bool
    ) -> None:
        """`added_value` is an array of one value, for the rows that were not listed but that others need."""
        self.trie = Trie.of_unigrams(len(unigram_values))
        self.values = [unigram_values]  # for each order, each row's value
        self.repeated_rows = self.rows_without_prefix = 0
        self.has_added_rows = False
        self._added_value, self._store, self._sums_repeats = added_value, store, sums_repeats
        self._top_ngrams: WordIds = self.trie.words[0][:][:, None]  # those of the highest order so far

    def add_order(self, parts: Iterable[Rows], most_rows: int) -> None:
        listed = 0

        def counted(part: Rows) -> Rows:
            nonlocal listed
            listed += len(part.values)
            return part

        self.rows_without_prefix += self._add(map(counted, parts), most_rows, self._sums_repeats)
        self.repeated_rows += listed - self.trie.sizes[-1]

    def _add(self, parts: Iterable[Rows], most_rows: int, sums_repeats: bool) -> int:
        """Add an order, and to those below it whatever it needs. Returns how many of its rows lacked a prefix."""
        order, store = self.trie.order + 1, self._store
        lacking = store.growing(np.int32, 2 * most_rows, (order - 1,))  # the suffixes and prefixes that are no rows

        def note_lacking(wanted: WordIds) -> None:
            for block, found in self._find(wanted):
                lacking.append(wanted[block][found < 0])

        rows = RowSorter(order, self.trie.sizes[0], store, sums_repeats).sort(parts, most_rows, note_lacking)
        prefixes = rows.words[:, :-1]
        children, without_prefix = self._children(prefixes)
        if without_prefix:
            note_lacking(prefixes)
        if len(added := lacking.take()):
            self._add_to_top_order(added)
            children, _ = self._children(prefixes)
        last_words = store.joined((rows.words[block, -1] for block in blocks(len(prefixes))), np.int32, len(prefixes))
        self.trie, self._top_ngrams = self.trie.extended(last_words, children), rows.words
        self.values.append(rows.values.view(self._added_value.dtype))
        return without_prefix

    def _children(self, prefixes: WordIds) -> tuple[Integers, int]:
        """The top order's `children` for rows with these sorted prefixes, and how many of the prefixes it lacks."""
        children = self._store.zeros(len(self._top_ngrams) + 1, integer_type(len(prefixes)))
        for _, found in self._find(prefixes):
            tally(found + 1, children)  # a prefix that is lacking counts at place 0
        accumulate_in_place(children)
        return children, int(children[0])

    def _find(self, wanted: WordIds) -> Iterator[tuple[slice, Integers]]:
        """Block by block, the row in the top order of each of these sorted n-grams, or -1."""
        top = self._top_ngrams

        def spans() -> Iterator[tuple[slice, int]]:
            """At most a block of the wanted n-grams, which span at most a block of rows, and the first such row."""
            start = 0
            while start < len(wanted):
                first = place_of(wanted[start].tolist(), top)
                stop = min(start + parallel.BLOCK_ROWS, len(wanted))
                if first + parallel.BLOCK_ROWS < len(top):
                    stop = start + place_of(top[first + parallel.BLOCK_ROWS].tolist(), wanted[start:stop])
                yield slice(start, stop), first
                start = stop

        def find(span: tuple[slice, int]) -> tuple[slice, Integers]:
            block, first = span
            found = np.empty(block.stop - block.start, np.int64)
            find_sorted(top, first, wanted[block], found)
            return block, found

        return parallel.stream(find, spans())

    def _add_to_top_order(self, added: WordIds) -> None:
        """Build the top order again, with these n-grams too."""
        old, self.has_added_rows = Rows(self._top_ngrams, self.values.pop()), True
        self.trie = trie = self.trie.truncated(self.trie.order - 1)
        below = self._store.growing(np.int32, trie.sizes[-1], (trie.order,))
        for ngrams in parallel.stream(partial(trie.ngrams, trie.order), blocks(trie.sizes[-1])):
            below.append(ngrams.T)
        self._top_ngrams = below.take()
        new = Rows(added, np.broadcast_to(self._added_value, len(added)))
        parts = (rows.select(block) for rows in (new, old) for block in blocks(len(rows.values)))
        self._add(parts, len(new.values) + len(old.values), sums_repeats=False)
