"""How much of each stage a text gets, and the memory that this takes. Neither depends on the machine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tallygram.learning.growing import Growth
from tallygram.runtime import parallel
from tallygram.runtime.memory_costs import clustering_bytes, learning_bytes, learning_overhead_bytes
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


@dataclass(frozen=True)
class LearningPlan:
    order: int
    classes: Sequence[int]
    growth: Growth

    @classmethod
    def of(
        cls, method: Learned, sizes: Sequence[int], tokens: int, words: int, max_ngrams: int | None
    ) -> "LearningPlan":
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
        largest_stage = learning_bytes(
            seen_rows=seen,
            grown_rows=grown,
            fitted_rows=min(grown, MOST_FITTED_ROWS),
            class_rows=class_rows,
            class_models=models,
            clustering=sum(clustering_bytes(sum(sizes[:2]), size) for size in self.classes),
        )
        return largest_stage + learning_overhead_bytes(tokens, grown, parallel.thread_count())
