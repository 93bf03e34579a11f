"""Building a trie from rows that may be unsorted, repeated, or short of prefixes and suffixes.

Sorting an order leaves its rows in the order of their suffixes one pass before the end, and then in that of their
prefixes. So both are found in one pass through the trie, with hardly a search. Every step goes through its arrays in
sequence, which is what lets the same code work in memory and in mapped files.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.rows import Rows
from tallygram.ngrams.sorting.row_code import PackedRows, RowCode
from tallygram.ngrams.sorting.sort import RowSorter
from tallygram.ngrams.storage.columns import accumulate_in_place, by_block, computed
from tallygram.ngrams.storage.loops import tally
from tallygram.ngrams.storage.store import Store
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, WordIds, integer_type
from tallygram.runtime.parallel import blocks

_PREFIX, _SUFFIX, _LAST_WORD = slice(None, -1), slice(1, None), slice(-1, None)  # places in an n-gram
_WORDS_IN_FULL_BLOCK = 8  # a block of longer n-grams has fewer rows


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

    def add_order(self, parts: Iterable[Rows], most_rows: int, value_type: np.dtype[Any] | None = None) -> None:
        """Only the last order's values may have another type than the unigrams'."""
        listed = 0

        def counted(part: Rows) -> Rows:
            nonlocal listed
            listed += len(part.values)
            return part

        code = RowCode(self.trie.order + 1, self.trie.sizes[0], value_type or self._added_value.dtype)
        self.rows_without_prefix += self._add(map(counted, parts), most_rows, code, self._sums_repeats)
        self.repeated_rows += listed - self.trie.sizes[-1]

    def _add(self, parts: Iterable[Rows], most_rows: int, code: RowCode, sums_repeats: bool) -> int:
        """Add an order, and to those below it whatever it needs. Returns how many of its rows lacked a prefix."""
        store = self._store
        lacking = store.growing(np.int32, 2 * most_rows, (code.order - 1,))  # suffixes and prefixes that are no rows

        def note_lacking(rows: PackedRows, places: slice = _SUFFIX) -> None:
            for ngrams in self._searched(rows, places, code, lambda ngrams, found: ngrams[found < 0]):
                lacking.append(ngrams)

        rows = RowSorter(code, store, sums_repeats).sort(parts, most_rows, note_lacking)
        children, without_prefix = self._children(rows, code)
        if without_prefix:
            note_lacking(rows, _PREFIX)
        if len(added := lacking.take()):
            self._add_to_top_order(added)
            children, _ = self._children(rows, code)
        last_words = store.copy(computed(lambda rows: code.words(rows, _LAST_WORD)[:, 0], rows), np.int32)
        self.trie, values = self.trie.extended(last_words, children), code.values(rows)
        self.values.append(store.copy(values, values.dtype).view(code.value_type))
        return without_prefix

    def _children(self, rows: PackedRows, code: RowCode) -> tuple[Integers, int]:
        """The top order's `children` for these sorted rows, and how many of their prefixes it lacks."""
        children = self._store.zeros(self.trie.sizes[-1] + 1, integer_type(len(rows)))
        for places in self._searched(rows, _PREFIX, code, lambda _, found: found + 1):
            tally(places, children)  # a prefix that is lacking counts at place 0
        accumulate_in_place(children)
        return children, int(children[0])

    def _searched(
        self, rows: PackedRows, places: slice, code: RowCode, answer: Callable[[WordIds, Integers], Integers]
    ) -> Iterator[Integers]:
        """Block by block, the answer for the n-grams at these places, which are sorted, and their rows or -1."""

        def search(block: slice) -> Integers:
            ngrams = code.words(rows[block], places)
            return answer(ngrams, self.trie.find_sorted(ngrams.T))

        return parallel.stream(search, blocks(len(rows), divisor=1 + code.order // _WORDS_IN_FULL_BLOCK))

    def _add_to_top_order(self, added: WordIds) -> None:
        """Build the top order again, with these n-grams too."""
        old, values, order = self.trie, self.values.pop(), self.trie.order
        self.trie, self.has_added_rows = old.truncated(order - 1), True
        new_parts = by_block(lambda words: Rows(words, self._added_value.repeat(len(words))), added)
        old_parts = parallel.stream(lambda block: Rows(old.ngrams(order, block).T, values[block]), blocks(len(values)))
        code = RowCode(order, old.sizes[0], values.dtype)
        self._add(chain(new_parts, old_parts), len(added) + len(values), code, sums_repeats=False)
