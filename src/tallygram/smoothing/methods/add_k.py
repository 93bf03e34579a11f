"""Add-k: P(w | h) = (c(h w) + k) / (c(h) + k V), for V words. k = 1 is Laplace's rule."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tallygram.ngrams.settings import UnseenRule
from tallygram.runtime.arrays import Floats
from tallygram.runtime.checks import whole_number
from tallygram.runtime.errors import UsageError
from tallygram.smoothing.level import CountsOfCounts, Histories
from tallygram.smoothing.method import Shares
from tallygram.smoothing.methods.parameters import set_numbers
from tallygram.smoothing.tuning.held_out import HeldOutCounts
from tallygram.smoothing.tuning.optimize import rounded
from tallygram.smoothing.tuning.tunable import TunableMethod


@dataclass(frozen=True)
class AddK(TunableMethod):
    """`k` is 1 unless given or tuned. `vocabulary_size` is V, if the counts list only some of the words."""

    name = "add-k"

    k: float | None = None
    vocabulary_size: int | None = None

    def __post_init__(self) -> None:
        set_numbers(self, "k", above=0, at_most=1e9)
        if isinstance(self.k, tuple):
            raise UsageError(f"{self.name}: k is one number")
        if self.vocabulary_size is not None:
            size = whole_number(self.vocabulary_size, f"{self.name}: the vocabulary size", most=2**53 - 1)
            object.__setattr__(self, "vocabulary_size", size)

    @property
    def unseen_rule(self) -> UnseenRule:
        return UnseenRule("uniform")

    @property
    def can_tune(self) -> bool:
        return self.k is None

    def fit(self, statistics: list[CountsOfCounts]) -> Self:
        return replace(self, k=self.k or 1.0)

    def shares(self, histories: Histories) -> Shares:
        assert self.k is not None
        added = self.k * histories.vocabulary_size
        total = histories.total + added
        return Shares(own=histories.count / histories.spread(total), weight=added / total)

    def tune(self, held_out: HeldOutCounts, statistics: list[CountsOfCounts]) -> Self:
        """Search a grid of log k, and then finer grids around its best point."""
        count, total = np.zeros((2, len(held_out.longest)))
        for order, observed in enumerate(held_out.orders, 1):
            here = held_out.longest == order
            count[here], total[here] = observed.count[here], observed.total[observed.history[here]]
        counts, count_tokens = np.unique(count, return_counts=True)
        totals, total_tokens = np.unique(total, return_counts=True)

        def log_likelihood(k: float) -> Floats:
            result: Floats = np.log(counts + k) @ count_tokens
            return result - np.log(totals + k * held_out.vocabulary_size) @ total_tokens

        low, high = 1e-9, 1e3
        while high / low > 1.00001:
            grid = np.geomspace(low, high, 25)
            best = int(np.argmax([log_likelihood(k) for k in grid]))
            low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        return replace(self, k=rounded(np.array([math.sqrt(low * high)]))[0])
