"""A forward trie in columns.

The n-grams of each order are rows, sorted by their word ids, and a row's index is its identity. Lists
of columns start with the unigrams, so the n-grams of order k are at index k - 1. Every n-gram's prefix
and suffix are rows too, and every word is a unigram, whose row is its id.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

import numpy as np

from tallygram.ngrams.rows import TrieRows
from tallygram.ngrams.search import ARPA_LOG_ZERO, HIGHEST_ORDER, find_followers, follow_sorted
from tallygram.ngrams.storage.columns import at_ascending, by_block, computed, spread
from tallygram.ngrams.storage.loops import gather_ascending
from tallygram.ngrams.storage.scattered import history_windows, load_window, look_up
from tallygram.ngrams.storage.segments import Segments
from tallygram.ngrams.storage.store import Store
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, Integers, Slots, WordIds, integer_type
from tallygram.runtime.checks import whole_number
from tallygram.runtime.errors import InputError
from tallygram.runtime.pages import is_in_memory
from tallygram.runtime.parallel import blocks

MAX_ORDER, LOG_ZERO = HIGHEST_ORDER, ARPA_LOG_ZERO  # constants.pxd defines them.


def check_order(order: int) -> None:
    whole_number(order, "the order", most=MAX_ORDER)


@dataclass(frozen=True, eq=False)
class Trie:
    words: tuple[Column, ...]  # each row's last word
    children: tuple[Column, ...]  # below the top order: where each row's followers start, then their end
    indexes: Sequence[Slots | None] = ()  # from the bigrams up, any hash index that quickens a search
    known_suffixes: Sequence[Integers] = ()  # the `suffixes`, where training has left them

    @classmethod
    def of_unigrams(cls, vocabulary_size: int) -> "Trie":
        return cls((np.arange(vocabulary_size, dtype=np.int32),), ())

    @classmethod
    def of(cls, orders: Sequence[TrieRows], indexes: Sequence[Slots | None] = ()) -> "Trie":
        children = tuple(rows.children for rows in orders if rows.children is not None)
        return cls(tuple(rows.word for rows in orders), children, indexes)

    def order_rows(self) -> list[TrieRows]:
        """For each order, all its rows, with no values."""
        return [TrieRows(words, children) for words, children in zip_longest(self.words, self.children)]

    def extended(self, words: Column, children: Column) -> "Trie":
        """This trie with one more order."""
        return Trie((*self.words, words), (*self.children, children))

    def truncated(self, order: int) -> "Trie":
        below = slice(order - 1)
        return Trie(self.words[:order], self.children[below], self.indexes[below], self.known_suffixes[:order])

    @property
    def order(self) -> int:
        return len(self.words)

    @property
    def sizes(self) -> list[int]:
        return [len(words) for words in self.words]

    def starts(self, order: int) -> Column:
        """Where the rows of each history start in this order. The unigrams share the empty history."""
        return self.children[order - 2] if order > 1 else np.array([0, len(self.words[0])])

    def starting_with(self, word: int, order: int) -> slice:
        """The rows whose first word is `word`."""
        start, stop = word, word + 1
        for children in self.children[: order - 1]:
            start, stop = int(children[start]), int(children[stop])
        return slice(start, stop)

    def first_rows(self, order: int) -> Integers:
        """Where the rows that start with each word begin in this order, and then their end."""
        rows: Integers = np.arange(len(self.words[0]) + 1)
        for children in self.children[: order - 1]:
            rows = at_ascending(children, rows)
        return rows

    def follow(self, order: int, histories: Integers, words: WordIds) -> Integers:
        """The row in `order` of each word after its history, or -1."""
        histories = histories.astype(integer_type(max(self.sizes)), copy=False)
        rows = np.empty_like(histories)
        index = self._index(order)
        find_followers(self.words[order - 1], self.starts(order), histories, words, rows, index, len(self.words[0]))
        return rows

    def follow_column(self, order: int, histories: Column, words: Column, store: Store) -> Integers:
        """`follow` for whole columns."""
        kind, starts, last_words = integer_type(max(self.sizes)), self.starts(order), self.words[order - 1]
        if is_in_memory(starts) and is_in_memory(last_words):
            return store.copy(computed(partial(self.follow, order), histories, words), kind)
        row_bytes = 4 + np.dtype(kind).itemsize  # a window has a word for each row, and a start for each history
        windows = [each.histories for each in history_windows(starts, store.working_bytes // row_bytes)]
        index = self._index(order)
        if index is not None and max(len(starts), len(last_words)) * row_bytes + index.nbytes > store.working_bytes:
            index = None

        def load(window: slice) -> Callable[[Integers, WordIds], Integers]:
            rows = Segments.after(starts, window).rows
            own_starts = load_window(starts, slice(window.start, window.stop + 1), kind)
            own_starts -= rows.start
            own_words, own_index = (
                load_window(last_words, rows),
                None if index is None else load_window(index, slice(0, len(index))),
            )

            def follow(histories: Integers, words: WordIds) -> Integers:
                found: Integers = np.empty(len(words), kind)
                find_followers(own_words, own_starts, histories.astype(kind), words, found, own_index, self.sizes[0])
                return np.where(found < 0, found, found + rows.start) if rows.start else found

            return follow

        return look_up(windows or [slice(0, 0)], load, [histories, words], kind, store)

    def _index(self, order: int) -> Slots | None:
        return self.indexes[order - 2] if 2 <= order < len(self.indexes) + 2 else None

    def find(self, ngrams: Iterable[WordIds]) -> Integers:
        """The row of each n-gram, or -1. They are given as one array for each place."""
        first, *others = ngrams
        rows: Integers = np.ascontiguousarray(first)
        for order, words in enumerate(others, 2):
            rows = self.follow(order, rows, words)
        return rows

    def find_sorted(self, ngrams: Iterable[WordIds]) -> Integers:
        """`find` for sorted n-grams. It goes through the columns in sequence, and they must be contiguous."""
        first, *others = ngrams
        rows = first.astype(np.int64)
        for words, level_words, starts in zip(others, self.words[1:], self.children, strict=False):
            done = 0
            while done < len(rows):
                done += follow_sorted(level_words, starts, rows[done:], words[done:], parallel.BLOCK_ROWS)
                parallel.between_blocks()
        return rows

    def rows_along(self, text: WordIds, store: Store | None = None) -> Iterator[Integers]:
        """For each order, the row of the n-gram that ends at each place of a text, or -1."""
        rows: Integers = text
        yield rows
        for order in range(2, self.order + 1):
            histories = np.append(rows.dtype.type(-1), rows[:-1])
            rows = self.follow_column(order, histories, text, store) if store else self.follow(order, histories, text)
            yield rows

    def find_one(self, ngram: Sequence[int]) -> int:
        return int(self.find(np.array(ngram, np.int32)[:, None])[0])

    def ngrams(self, order: int, rows: slice) -> WordIds:
        """The words of these rows, as one array for each place."""
        out = np.empty((order, rows.stop - rows.start), np.int32)
        out[-1] = self.words[order - 1][rows]
        ancestors = None
        for lower in range(order - 1, 0, -1) if out.size else ():
            segments = Segments.around(self.children[lower - 1], rows)
            if ancestors is None:
                ancestors = segments.owner
            else:
                gather_ascending(segments.owner, ancestors, ancestors)
            rows = segments.histories
            gather_ascending(self.words[lower - 1][rows], ancestors, out[lower - 1])
        return out

    def suffixes(self, store: Store | None = None) -> list[Integers]:
        """For each order, where each row's n-gram without its first word is in the order below. A unigram has 0."""
        return list(self.iter_suffixes(store))

    def iter_suffixes(self, store: Store | None = None) -> Iterator[Integers]:
        """The `suffixes`, each order's worked out only when it is asked for."""
        if self.known_suffixes:
            yield from [np.zeros(self.sizes[0], np.int32), *self.known_suffixes[1:]]
            return
        store, shorter = store or Store(), np.zeros(self.sizes[0], np.int32)
        yield shorter
        for order in range(2, self.order + 1):
            # A row's suffix is its word, after the suffix of its history.
            if order == 2:
                shorter = store.copy(self.words[1], integer_type(max(self.sizes)))
            else:
                shorter = self.follow_column(
                    order - 1, spread(self.starts(order), shorter), self.words[order - 1], store
                )
            if min(by_block(np.min, shorter), default=0) < 0:
                raise InputError(f"the file is damaged: a {order}-gram has no suffix. Copy or build it again")
            yield shorter

    def flaw(self) -> str | None:
        """What breaks the rules of the columns, if anything. Reads them all."""
        if not np.array_equal(self.words[0][:], np.arange(len(self.words[0]))):
            return "the 1-grams are out of order"
        for order in range(2, self.order + 1):
            size, starts = self.sizes[order - 1], self.starts(order)
            descents = parallel.stream(partial(_descends, starts), blocks(len(starts) - 1))
            if starts[0] != 0 or starts[-1] != size or any(descents):
                return f"the {order}-grams do not match their histories"
            if not all(parallel.stream(partial(self._is_sound, order), blocks(size))):
                return f"the {order}-grams are out of order, or have a word that is not in the vocabulary"
        return None

    def _is_sound(self, order: int, block: slice) -> bool:
        rows = slice(max(0, block.start - 1), block.stop)
        words, owner = self.words[order - 1][rows].copy(), Segments.around(self.starts(order), rows).owner
        ascends = (words[1:] > words[:-1]) | (owner[1:] != owner[:-1])
        return bool(words.min() >= 0 and words.max() < len(self.words[0]) and ascends.all())


def _descends(column: Column, block: slice) -> bool:
    values = column[block.start : block.stop + 1]
    return bool((values[1:] < values[:-1]).any())
