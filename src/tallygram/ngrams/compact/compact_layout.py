"""The compact layout, which takes about two bytes an n-gram and is still searched in place.

A row holds up to four small numbers. Most are zero or nearly so, and each takes few more bits than it needs.

- Its *place* stands for its word. That is where the row's suffix lies among the followers of the suffix's own history.
  A search has just found that suffix, and places ascend as words do.
- Its *term* is the code of its probability. In an interpolated order, it codes only what is left of that after the
  history's weight times the suffix's probability. That rest depends on few counts, so it takes few values.
- Its *weight* is the code of its back-off weight. Of both kinds of code, the commonest is 0.
- Its number of followers is stored only if it is not the order's usual one.

Rows are stored in groups of 64, which groups.pxd reads. quantized.py and compact_packing.py make the layout.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.compact.compact_order import CompactOrder, OrderReader
from tallygram.ngrams.compact.groups import Groups
from tallygram.ngrams.compact.unpacking import unpack
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.rows import TrieRows
from tallygram.ngrams.storage.store import Store
from tallygram.ngrams.trie import Trie
from tallygram.runtime.arrays import Column, Integers, WordIds

SUM_TOLERANCE = 0.04


@dataclass(frozen=True, eq=False)
class CompactLayout(Layout):
    orders: Sequence[CompactOrder]
    groups: Groups = field(init=False)  # the kernels' view of the orders

    def __post_init__(self) -> None:
        object.__setattr__(self, "groups", Groups(self.orders))
        if self.orders[0].shape.size != len(self.vocabulary):
            raise ValueError("its columns do not fit together")

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return {f"{k}.{name}": array for k, order in enumerate(self.orders, 1) for name, array in order.arrays.items()}

    @property
    def readers(self) -> list[OrderReader]:
        return [OrderReader(self.groups, k, order, k == len(self.orders)) for k, order in enumerate(self.orders, 1)]

    def order_rows(self) -> list[TrieRows]:
        return [reader.rows() for reader in self.readers]

    def whole_orders(self, store: Store) -> Iterator[TrieRows]:
        return unpack(self.readers, self.trie, store)

    @property
    def trie(self) -> Trie:
        columns = super().trie
        return _CompactTrie(columns.words, columns.children, places=[reader.places() for reader in self.readers])


@dataclass(frozen=True, eq=False)
class _CompactTrie(Trie):
    places: Sequence[Column] = field(kw_only=True)

    def follow(self, order: int, histories: Integers, words: WordIds) -> Integers:
        """One at a time, which suits a few look-ups. Work that needs many starts from the plain layout."""
        rows, starts, last_words = np.full(len(words), -1), self.starts(order), self.words[order - 1]
        for i in np.flatnonzero(histories >= 0):
            start, stop = starts[histories[i] : histories[i] + 2].clip(0, len(last_words)).tolist()
            row = bisect_left(cast(Sequence[int], last_words), words[i], start, stop)
            rows[i] = row if row < stop and last_words[row] == words[i] else -1
        return rows

    def flaw(self) -> str | None:
        """Places obey the rules of words, and are far quicker to read."""
        return Trie((self.words[0], *self.places[1:]), self.children).flaw()
