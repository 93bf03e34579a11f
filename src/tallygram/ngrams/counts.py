"""The one shape that counts have, wherever they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.rows import Rows
from tallygram.ngrams.settings import CountSettings
from tallygram.ngrams.storage.columns import by_block
from tallygram.ngrams.storage.scattered import add_to, scatter
from tallygram.ngrams.storage.store import Store
from tallygram.ngrams.trie import Trie, check_order
from tallygram.ngrams.union import union
from tallygram.runtime.arrays import Integers, integer_type
from tallygram.runtime.errors import UsageError
from tallygram.text.words.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class CountTrie:
    vocabulary: Vocabulary
    trie: Trie
    columns: Sequence[Integers]  # each row's count; 0 for an unseen word, or for a prefix that only a table implies
    known_suffixes: list[Integers] = field(default_factory=list)  # the `suffixes`, once they are worked out
    settings: CountSettings = field(default_factory=CountSettings)

    @property
    def order(self) -> int:
        return self.trie.order

    @property
    def tokens(self) -> int:
        return count_tokens(self.columns[0], self.vocabulary)

    @property
    def unknown_words(self) -> int:
        """How many words `<unk>` stands for."""
        return self.settings.mapped.unknown_words(self.columns[0][self.vocabulary.unknown_id])

    @property
    def held_arrays(self) -> list[NDArray[Any]]:
        return [*(each[:] for each in (*self.trie.words, *self.trie.children)), *self.columns, *self.known_suffixes]

    def suffixes(self, store: Store | None = None) -> list[Integers]:
        """As `Trie.suffixes` gives them. They are kept for the next call."""
        if not self.known_suffixes:
            self.known_suffixes[:] = self.trie.suffixes(store)
        return self.known_suffixes

    def with_settings(self, **changes: Any) -> "CountTrie":
        return replace(self, settings=replace(self.settings, **changes))

    def truncated(self, order: int) -> "CountTrie":
        """Without the orders above `order`. Copies nothing."""
        check_order(order)
        if order > self.order:
            raise UsageError(f"these counts go up to order {self.order}, so they cannot give order {order}")
        if order == self.order:
            return self
        columns, suffixes = self.columns[:order], self.known_suffixes[:order]
        return replace(self, trie=self.trie.truncated(order), columns=columns, known_suffixes=suffixes)

    def rows(self, order: int, block: slice) -> Rows:
        """Those of the block that were seen. A word of the vocabulary stays, even if it was not."""
        rows = Rows(self.trie.ngrams(order, block).T, self.columns[order - 1][block].astype(np.int64))
        return rows if order == 1 or rows.values.all() else rows.select(rows.values > 0)


def count_tokens(unigrams: Integers, vocabulary: Vocabulary) -> int:
    """With one `</s>` for each sentence."""
    return int(unigrams.sum(dtype=np.int64)) - int(unigrams[vocabulary.start_id])


def add_counts(parts: Sequence[CountTrie], store: Store) -> CountTrie:
    """The counts of several texts together. They must have one order. The settings are those of the first."""
    vocabulary, word_maps = Vocabulary.union([part.vocabulary for part in parts])
    trie, places = union([part.trie for part in parts], word_maps, len(vocabulary), store)
    columns = []
    for k, size in enumerate(trie.sizes):
        total = store.zeros(size, integer_type(sum(largest(part.columns[k]) for part in parts)))
        for part, rows in zip(parts, places, strict=True):
            scatter(add_to, total, [rows.pop(0), part.columns[k]], store)
        columns.append(narrowest(total, store))
    return CountTrie(vocabulary, trie, columns, settings=parts[0].settings)


def narrowest(column: Integers, store: Store) -> Integers:
    """In the narrower type that holds it. A counts file has that, so that it does not depend on how it was made."""
    kind = integer_type(largest(column)) if column.dtype == np.int64 else np.int32
    return column if column.dtype == kind else store.copy(column, kind)


def largest(column: Integers) -> int:
    return int(max(by_block(np.max, column), default=0))
