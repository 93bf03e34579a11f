"""Jelinek-Mercer: linear interpolation of the relative frequencies of every order.

    P(w | h) = L c(h w) / c(h) + (1 - L) P(w | h')

Fixed weights W give L = W[k] / (W[1] + ... + W[k]) at order k, which renormalises them where a history is
unseen. A history that starts with <s> is the longest that fits, so it also takes the weights above its own.
History-dependent weights have one L for each order and each power of two of c(h).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tallygram.runtime.errors import UsageError
from tallygram.smoothing.level import CountsOfCounts, Histories
from tallygram.smoothing.method import Shares
from tallygram.smoothing.methods.parameters import set_numbers
from tallygram.smoothing.methods.witten_bell import WittenBell
from tallygram.smoothing.tuning.held_out import HeldOutCounts
from tallygram.smoothing.tuning.interpolation_em import bucket_of, learn_bucket_weights, learn_weights
from tallygram.smoothing.tuning.tunable import TunableMethod


@dataclass(frozen=True)
class JelinekMercer(TunableMethod):
    """`weights` go from the unigram up. `bucket_weights` holds L for each order from 2, by log2 c(h)."""

    name = "jelinek-mercer"

    weights: Sequence[float] | None = None
    history_dependent: bool = False
    bucket_weights: Sequence[Sequence[float]] | None = None

    def __post_init__(self) -> None:
        set_numbers(self, "weights", above=0, at_most=1, or_equal=True)
        set_numbers(self, "bucket_weights", above=0, at_most=1, or_equal=True)
        if self.weights is None:
            return
        if self.history_dependent or self.bucket_weights:
            raise UsageError(f"{self.name}: history-dependent weights are learnt, so fixed ones cannot be given too")
        weights = np.atleast_1d(np.array(self.weights, object)).tolist()
        if not all(isinstance(weight, float) for weight in weights) or not math.isclose(sum(weights), 1, abs_tol=1e-3):
            raise UsageError(f"{self.name}: the weights must sum to 1, which {self.weights} do not")
        if weights[0] == 0:
            raise UsageError(f"{self.name}: the first weight, that of the unigrams, must be above 0")
        object.__setattr__(self, "weights", tuple(weights))

    @property
    def can_tune(self) -> bool:
        return self.weights is None and self.bucket_weights is None

    @property
    def must_tune(self) -> bool:
        return self.can_tune

    def check(self, order: int) -> None:
        if self.weights is not None and len(self.weights) != order:
            raise UsageError(f"{self.name}: give {order} weights, from the unigram up, not {len(self.weights)}")
        if self.bucket_weights is not None and np.shape(np.array(self.bucket_weights, object))[:-1] != (order - 1,):
            raise UsageError(f"{self.name}: give a list of bucket weights for each order from 2 to {order}")

    def shares(self, histories: Histories) -> Shares:
        order, total = histories.order, histories.total
        if order == 1:
            return WittenBell().shares(histories)  # sets how much of the unigram term is the uniform floor
        if self.bucket_weights is not None:
            passed_down = 1 - np.take(self.bucket_weights[order - 2], bucket_of(total), mode="clip")
        else:
            assert self.weights is not None
            in_play = np.where(histories.starts_sentence, sum(self.weights), sum(self.weights[:order]))
            passed_down = sum(self.weights[: order - 1]) / in_play
        return Shares(own=histories.count * histories.spread((1 - passed_down) / total), weight=passed_down)

    def tune(self, held_out: HeldOutCounts, statistics: list[CountsOfCounts]) -> Self:
        if self.history_dependent and len(held_out.orders) > 1:
            return replace(self, bucket_weights=learn_bucket_weights(held_out))
        return replace(self, weights=learn_weights(held_out), history_dependent=False)
