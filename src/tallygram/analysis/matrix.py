"""The textbook's matrix of bigram counts or probabilities, for a few chosen words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.counting.counts import Counts
from tallygram.runtime.display import DisplayTable, Report
from tallygram.runtime.errors import UsageError
from tallygram.scoring.model import Model


@dataclass(frozen=True, eq=False)
class BigramMatrix(Report):
    """`values[i, j]` is for `words[j]` after `words[i]`."""

    words: Sequence[str]
    values: NDArray[Any]

    def tables(self) -> list[DisplayTable]:
        title = "P(column | row)" if self.values.dtype == float else "count(row column)"
        rows = [[word, *row] for word, row in zip(self.words, self.values.tolist(), strict=True)]
        return [DisplayTable(title, ["", *self.words], rows)]


def bigram_matrix(source: Counts | Model, words: str | Sequence[str]) -> BigramMatrix:
    """How often each of some words follows each other one, or how probable a model finds that.

    Args:
        source: Counts of order 2 or more, or a model.
        words: A list of tokens, or a string with spaces between them.
    """
    words = words.split() if isinstance(words, str) else list(words)
    if isinstance(source, Counts):
        values = source.lookup([(first, second) for first in words for second in words])
    elif isinstance(source, Model):
        values = np.array([source.prob(second, after=[first]) for first in words for second in words])
    else:
        raise UsageError(f"bigram_matrix takes counts or a model, not {source!r:.60}; use tg.count or tg.load")
    return BigramMatrix(words, values.reshape(len(words), len(words)))
