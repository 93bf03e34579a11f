"""Stupid backoff (Brants et al., 2007). Its scores do not sum to one.

    S(w | h) = c(h w) / c(h) if h w was seen, and else factor * S(w | h')

A word that was never seen scores as one seen once, times the factor.
"""

from dataclasses import dataclass

import numpy as np

from tallygram.ngrams.settings import UnseenRule
from tallygram.runtime.errors import UsageError
from tallygram.smoothing.level import Histories
from tallygram.smoothing.method import Method, Shares
from tallygram.smoothing.methods.parameters import set_numbers


@dataclass(frozen=True)
class StupidBackoff(Method):
    name = "stupid-backoff"

    factor: float = 0.4

    def __post_init__(self) -> None:
        set_numbers(self, "factor", above=0, at_most=1)
        if not isinstance(self.factor, float):
            raise UsageError(f"{self.name}: the factor is one number")

    @property
    def unseen_rule(self) -> UnseenRule:
        return UnseenRule("scale", self.factor)

    def shares(self, histories: Histories) -> Shares:
        total = histories.total
        weight = np.full_like(total, self.factor)
        if histories.order == 1:
            weight *= histories.vocabulary_size / total  # turns the uniform 1 / V into 1 / c()
        return Shares(own=histories.count / histories.spread(total), weight=weight)
