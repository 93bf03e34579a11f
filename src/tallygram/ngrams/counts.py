"""The one shape that counts have, wherever they came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tallygram.ngrams.rows import Rows
from tallygram.ngrams.settings import CountSettings
from tallygram.ngrams.store import Store
from tallygram.ngrams.trie import Trie, check_order
from tallygram.ngrams.union import union
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, narrowed
from tallygram.runtime.errors import UsageError
from tallygram.text.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class CountTrie:
    vocabulary: Vocabulary
    trie: Trie
    columns: Sequence[Integers]  # each row's count; 0 for an unseen word, or for a prefix that only a table implies
    suffixes: Sequence[Integers]  # as `Trie.suffixes` gives them
    settings: CountSettings = field(default_factory=CountSettings)

    @property
    def order(self) -> int:
        return self.trie.order

    @property
    def tokens(self) -> int:
        """With one `</s>` for each sentence."""
        return int(self.columns[0].sum(dtype=np.int64)) - int(self.columns[0][self.vocabulary.start_id])

    @property
    def unknown_words(self) -> int:
        """How many words `<unk>` stands for."""
        return self.settings.mapped.unknown_words(self.columns[0][self.vocabulary.unknown_id])

    def with_settings(self, **changes: Any) -> "CountTrie":
        return replace(self, settings=replace(self.settings, **changes))

    def truncated(self, order: int) -> "CountTrie":
        """Without the orders above `order`. Copies nothing."""
        check_order(order)
        if order > self.order:
            raise UsageError(f"these counts go up to order {self.order}, so they cannot give order {order}")
        return replace(
            self, trie=self.trie.truncated(order), columns=self.columns[:order], suffixes=self.suffixes[:order]
        )

    def rows(self, order: int, block: slice) -> Rows:
        """Those of the block that were seen. A word of the vocabulary stays, even if it was not."""
        rows = Rows(self.trie.ngrams(order, block).T, self.columns[order - 1][block].astype(np.int64))
        return rows if order == 1 or rows.values.all() else rows.select(rows.values > 0)


def summed(parts: Sequence[CountTrie], link_suffixes: bool = True) -> CountTrie:
    """The counts of several texts together. They must have one order. The settings are those of the first.

    Counts that are only to be added to again need not `link_suffixes`.
    """
    vocabulary, word_maps = Vocabulary.union([part.vocabulary for part in parts])
    trie, places = union([part.trie for part in parts], word_maps, len(vocabulary), Store())

    def add(k: int) -> Integers:
        total = np.zeros(trie.sizes[k], np.int64)
        for part, rows in zip(parts, places, strict=True):
            total[rows[k]] += part.columns[k]
        return narrowed(total)

    columns = parallel.run(add, range(trie.order))
    places.clear()
    return CountTrie(vocabulary, trie, columns, trie.suffixes() if link_suffixes else (), parts[0].settings)
