"""Maximum likelihood: P(w | h) = c(h w) / c(h), and 0 for an unseen n-gram or history."""

from dataclasses import dataclass

import numpy as np

from tallygram.ngrams.settings import UnseenRule
from tallygram.smoothing.level import Histories
from tallygram.smoothing.method import Method, Shares


@dataclass(frozen=True)
class MaximumLikelihood(Method):
    name = "mle"

    @property
    def unseen_rule(self) -> UnseenRule:
        return UnseenRule("scale", 0.0)

    def shares(self, histories: Histories) -> Shares:
        total = histories.total
        return Shares(own=histories.count / histories.spread(total), weight=np.zeros_like(total))
