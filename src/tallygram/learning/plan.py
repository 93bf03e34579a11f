"""How much of each stage a text gets, and the memory that this takes. Neither depends on the machine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tallygram.learning.clustering import clustering_bytes
from tallygram.learning.growing import Growth
from tallygram.runtime import parallel
from tallygram.smoothing.methods.learned import Learned

_CLASSES = (50, 100, 200, 400, 800)
_CLASSES_OF_LONG_TEXT = (100, 400)  # each model takes time and memory for every n-gram, and gains less there
_LONG_TEXT_TOKENS = 5_000_000
_WORDS_A_CLASS = 2  # with fewer, a class model would be the word model again
_CLASS_NGRAMS = 1e9  # a class model's order is that at which it has about so many possible n-grams

# A model of n rows gets a threshold of _THRESHOLD_ROWS / n, which about doubles it.
_THRESHOLD_ROWS = 0.0115
_MOST_GROWN_SIZE = 6_000_000  # a larger model grows as one of this size does, unless more rows are asked for
MOST_FITTED_ROWS = 12_000_000  # the held-out text is thinned until its histories have no more followers

# Costs in bytes, rounded up.
_TABLE_ROW_BYTES = 22  # the columns of `Listed`
_MODEL_ROW_BYTES = 2  # and one more column for each class model
_CLASS_ROW_BYTES = 16  # a class model's record
_FITTED_ROW_BYTES = 45  # a batch's row: a byte for each feature, and its count, suffix and history
_FEATURES_A_MODEL = 3
_PRUNED_ROW_BYTES = 45  # a record, and what entropy pruning holds beside it
_TOKEN_BYTES = 8  # the text, and its part that is not set aside
_BLOCK_ROW_BYTES = 400  # a row's features, before they are rounded
_THREAD_BYTES = 100 * 10**6  # the most that a thread's block takes


@dataclass(frozen=True)
class Plan:
    order: int
    classes: Sequence[int]
    growth: Growth

    @classmethod
    def of(cls, method: Learned, sizes: Sequence[int], tokens: int, words: int, max_ngrams: int | None) -> "Plan":
        """For a text with so many n-grams of each order, tokens, and words that can have a class."""
        if isinstance(method.classes, Sequence):
            classes = sorted({min(size, max(1, words)) for size in method.classes})
        else:
            usual = _CLASSES if tokens < _LONG_TEXT_TOKENS else _CLASSES_OF_LONG_TEXT
            classes = [size for size in usual if size * _WORDS_A_CLASS <= words] or [max(1, words // _WORDS_A_CLASS)]
        size = min(sum(sizes), _MOST_GROWN_SIZE)
        if max_ngrams and max_ngrams > sum(sizes):
            size += min(max_ngrams, words ** len(sizes)) - sum(sizes)
        rows = math.ceil(method.growth * max(size, 0))
        return cls(len(sizes), classes, Growth(_THRESHOLD_ROWS / max(rows, 1), rows))

    def class_order(self, classes: int) -> int:
        return min(self.order, round(math.log(_CLASS_NGRAMS, classes + 1)))

    def peak_bytes(self, sizes: Sequence[int], tokens: int) -> int:
        """The most that any stage holds, if every order grows as much as it may."""
        seen, models = sum(sizes), len(self.classes)
        grown = seen + sum(min(self.growth.most_rows, sizes[0] ** k) for k in range(2, self.order + 1))
        class_rows = sum(
            min(rows, (size + 2) ** k)
            for size in self.classes
            for k, rows in enumerate(sizes[: self.class_order(size)], 1)
        )
        table = grown * (_TABLE_ROW_BYTES + _MODEL_ROW_BYTES * models)
        stages = (
            seen * _TABLE_ROW_BYTES + sum(clustering_bytes(sum(sizes[:2]), size) for size in self.classes),
            table + class_rows * _CLASS_ROW_BYTES,
            table + min(grown, MOST_FITTED_ROWS) * (_FITTED_ROW_BYTES + _FEATURES_A_MODEL * models),
            grown * _PRUNED_ROW_BYTES,
        )
        return (
            max(stages) + tokens * _TOKEN_BYTES + parallel.thread_count() * min(_THREAD_BYTES, grown * _BLOCK_ROW_BYTES)
        )
