"""One order of the compact layout: its arrays, and the columns of numbers that they hold."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.compact.groups import GROUP_ROWS, SPARE_BYTES, Groups
from tallygram.ngrams.rows import TrieRows
from tallygram.ngrams.storage.columns import Computed, spread
from tallygram.ngrams.storage.scattered import gather_column
from tallygram.ngrams.storage.store import Store
from tallygram.ngrams.trie import Trie
from tallygram.runtime.arrays import Bytes, Column, Integers, Logs, WordIds

_MOST_ROWS = 2**40  # a group has five bytes for its first follower


@dataclass(frozen=True)
class OrderShape:
    size: int
    is_interpolated: bool
    usual_followers: int  # 0 or 1

    def __post_init__(self) -> None:
        if not (isinstance(self.size, int) and 0 <= self.size < _MOST_ROWS and self.usual_followers in (0, 1)):
            raise ValueError("its orders have impossible sizes")


@dataclass(frozen=True, eq=False)
class CompactOrder:
    shape: OrderShape
    data: Bytes  # the groups, and then SPARE_BYTES
    offsets: Integers  # where each group starts
    first_places: Integers  # a copy of each group's, which quickens a long search; or empty
    terms: Logs  # what each code stands for
    weights: Logs  # the same; the top order has just a 0

    def __post_init__(self) -> None:
        """A ValueError says that the arrays do not fit the shape, so that reading them would not be safe."""
        has_groups = len(self.offsets) == -(-self.shape.size // GROUP_ROWS) and len(self.data) >= SPARE_BYTES
        has_books = len(self.terms) and len(self.weights)
        if not (has_groups and has_books and len(self.first_places) in (0, len(self.offsets))):
            raise ValueError("its columns do not fit together")

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        groups = {"groups": self.data, "offsets": self.offsets, "first_places": self.first_places}
        return {**groups, "terms": self.terms, "weights": self.weights}


@dataclass(frozen=True, eq=False)
class OrderReader:
    groups: Groups
    order: int
    stored: CompactOrder
    is_top: bool

    def rows(self) -> TrieRows:
        size = self.stored.shape.size
        words = Computed(size, lambda rows: self.words_and_log_probs(rows)[0], np.int32)
        log_probs = Computed(size, lambda rows: self.words_and_log_probs(rows)[1], np.float32)
        if self.is_top:
            return TrieRows(words, log_prob=log_probs)
        return TrieRows(words, Computed(size + 1, self._starts, np.int64), log_probs, self.weights(self.stored.weights))

    def words_and_log_probs(self, rows: slice) -> tuple[WordIds, Logs]:
        words, log_probs = np.empty(rows.stop - rows.start, np.int32), np.empty(rows.stop - rows.start, np.float32)
        self.groups.read_rows(self.order, rows.start, words, log_probs)
        return words, log_probs

    def places(self) -> Column:
        return self._field(self.groups.read_places, None)

    def terms(self, book: NDArray[Any]) -> Column:
        """What each row's code stands for in the book."""
        return self._field(self.groups.read_term_codes, book)

    def weights(self, book: NDArray[Any]) -> Column:
        """What each row's code stands for in the book."""
        return self._field(self.groups.read_weight_codes, book)

    def _starts(self, rows: slice) -> Integers:
        self.groups.read_starts(self.order, rows.start, starts := np.empty(rows.stop - rows.start, np.int64))
        return starts

    def _field(self, read: Callable[[int, int, Integers], None], book: NDArray[Any] | None) -> Column:
        def of_block(rows: slice) -> NDArray[Any]:
            read(self.order, rows.start, numbers := np.empty(rows.stop - rows.start, np.int32))
            return numbers if book is None else book.take(numbers)

        return Computed(self.stored.shape.size, of_block, np.int32 if book is None else book.dtype)


def place_origins(trie: Trie, order: int, history_suffixes: Column, store: Store) -> Column:
    """For each row of an order from 2 up, the row of the order below that its place counts from.

    That is the first follower of its suffix's history, which is also its history's suffix.
    """
    if order == 2:
        return Computed(trie.sizes[1], lambda rows: np.zeros(rows.stop - rows.start, np.int32))
    return gather_column(trie.starts(order - 1), spread(trie.starts(order), history_suffixes), store)
