"""A forward trie in columns.

The n-grams of each order are rows, sorted by their word ids, and a row's index is its identity. Lists
of columns start with the unigrams, so the n-grams of order k are at index k - 1. Every n-gram's prefix
and suffix are rows too, and every word is a unigram, whose row is its id.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tallygram.ngrams.search import find_followers
from tallygram.ngrams.segments import Segments, gather
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, WordIds, integer_type
from tallygram.runtime.errors import InputError, UsageError
from tallygram.runtime.parallel import blocks

MAX_ORDER = 63


def check_order(order: int) -> None:
    if isinstance(order, bool) or not isinstance(order, (int, np.integer)) or not 1 <= order <= MAX_ORDER:
        raise UsageError(f"the order must be a whole number from 1 to {MAX_ORDER}, not {order!r}")


@dataclass(frozen=True, eq=False)
class Trie:
    words: tuple[WordIds, ...]  # each row's last word
    children: tuple[Integers, ...]  # below the top order: where each row's followers start, then their end

    @classmethod
    def of_unigrams(cls, vocabulary_size: int) -> "Trie":
        return cls((np.arange(vocabulary_size, dtype=np.int32),), ())

    def extended(self, words: WordIds, children: Integers) -> "Trie":
        """This trie with one more order."""
        return Trie((*self.words, words), (*self.children, children))

    def truncated(self, order: int) -> "Trie":
        return Trie(self.words[:order], self.children[: order - 1])

    @property
    def order(self) -> int:
        return len(self.words)

    @property
    def sizes(self) -> list[int]:
        return [len(words) for words in self.words]

    def starts(self, order: int) -> Integers:
        """Where the rows of each history start in this order. The unigrams share the empty history."""
        return self.children[order - 2] if order > 1 else np.array([0, len(self.words[0])])

    def starting_with(self, word: int, order: int) -> slice:
        """The rows whose first word is `word`."""
        start, stop = word, word + 1
        for children in self.children[: order - 1]:
            start, stop = int(children[start]), int(children[stop])
        return slice(start, stop)

    def follow(self, order: int, histories: Integers, words: WordIds) -> Integers:
        """The row in `order` of each word after its history, or -1."""
        histories = histories.astype(integer_type(max(self.sizes)), copy=False)
        rows = np.empty_like(histories)
        find_followers(self.words[order - 1], self.starts(order), histories, words, rows)
        return rows

    def find(self, ngrams: Iterable[WordIds]) -> Integers:
        """The row of each n-gram, or -1. They are given as one array for each place."""
        first, *others = ngrams
        rows: Integers = np.ascontiguousarray(first)
        for order, words in enumerate(others, 2):
            rows = self.follow(order, rows, words)
        return rows

    def rows_along(self, text: WordIds) -> Iterator[Integers]:
        """For each order, the row of the n-gram that ends at each place of a text, or -1."""
        rows: Integers = text
        yield rows
        for order in range(2, self.order + 1):
            rows = self.follow(order, np.append(rows.dtype.type(-1), rows[:-1]), text)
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
            ancestors = segments.owner if ancestors is None else gather(segments.owner, ancestors)
            rows = segments.histories
            out[lower - 1] = gather(self.words[lower - 1][rows], ancestors)
        return out

    def _suffixes(self, order: int, lower_suffixes: Integers) -> Integers:
        """Each row's suffix in the order below, or -1, given those of that order (0 for a unigram)."""
        words = self.words[order - 1]
        out = np.empty(len(words), integer_type(max(self.sizes)))

        def link(block: slice) -> None:
            segments = Segments.around(self.children[order - 2], block)
            histories = segments.spread(lower_suffixes[segments.histories])
            out[block] = self.follow(order - 1, histories, words[block])

        parallel.run(link, blocks(len(words)))
        return out

    def all_suffixes(self) -> list[Integers]:
        suffixes: list[Integers] = [np.zeros(self.sizes[0], np.int32)]
        for order in range(2, self.order + 1):
            suffixes.append(self._suffixes(order, suffixes[-1]))
            if suffixes[-1].min(initial=0) < 0:
                raise InputError(f"the file is damaged: a {order}-gram has no suffix. Copy or build it again")
        return suffixes

    def flaw(self) -> str | None:
        """What breaks the rules of the columns, if anything. Reads them all."""
        if not np.array_equal(self.words[0], np.arange(len(self.words[0]))):
            return "the 1-grams are out of order"
        for order in range(2, self.order + 1):
            size, starts = self.sizes[order - 1], self.starts(order)
            if (
                starts[0] != 0
                or starts[-1] != size
                or any(parallel.stream(partial(_descends, starts), blocks(len(starts) - 1)))
            ):
                return f"the {order}-grams do not match their histories"
            if not all(parallel.stream(partial(self._is_sound, order), blocks(size))):
                return f"the {order}-grams are out of order, or have a word that is not in the vocabulary"
        return None

    def _is_sound(self, order: int, block: slice) -> bool:
        rows = slice(max(0, block.start - 1), block.stop)
        words, owner = self.words[order - 1][rows].copy(), Segments.around(self.starts(order), rows).owner
        ascends = (words[1:] > words[:-1]) | (owner[1:] != owner[:-1])
        return bool(words.min() >= 0 and words.max() < len(self.words[0]) and ascends.all())


def _descends(column: Integers, block: slice) -> bool:
    return bool((column[1:][block] < column[block]).any())
