"""Absolute discounting (Ney, Essen and Kneser, 1994): every count gives up the same amount.

    P(w | h) = (c(h w) - d) / c(h) + d T(h) / c(h) P(w | h'), for T(h) distinct followers

By default each order has d = n[1] / (n[1] + 2 n[2]).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tallygram.smoothing.level import CountsOfCounts, Histories
from tallygram.smoothing.method import Shares
from tallygram.smoothing.methods.parameters import PerOrder, at_order, check_per_order, set_numbers, with_fallback
from tallygram.smoothing.tuning.discounts import Parameter, summarize_counts, tune_discounts
from tallygram.smoothing.tuning.held_out import HeldOutCounts
from tallygram.smoothing.tuning.tunable import TunableMethod

_FALLBACK = 0.75


@dataclass(frozen=True)
class AbsoluteDiscounting(TunableMethod):
    """`singleton_discount`, if given, replaces `discount` for a count of 1."""

    name = "absolute-discounting"

    discount: PerOrder | None = None
    singleton_discount: PerOrder | None = None
    backoff: bool = False

    def __post_init__(self) -> None:
        set_numbers(self, "singleton_discount", above=0, at_most=1)
        set_numbers(self, "discount", above=0, at_most=self._highest_discount)

    @property
    def _highest_discount(self) -> float:
        return 1 if self.singleton_discount is None else 2

    @property
    def can_tune(self) -> bool:
        return self.discount is None

    def lacks_after_cutoffs(self, is_tuned: bool) -> str | None:
        lacks = None if is_tuned or self.discount else "the number of n-grams seen once, to find its discount"
        return super().lacks_after_cutoffs(is_tuned) or lacks

    def check(self, order: int) -> None:
        check_per_order(self, order, "discount", "singleton_discount")

    def fit(self, statistics: list[CountsOfCounts]) -> Self:
        return self if self.discount else replace(self, discount=with_fallback(closed_form, statistics, _FALLBACK))

    def shares(self, histories: Histories) -> Shares:
        count, total = histories.count, histories.total
        d = at_order(self.discount, histories.order)
        discount = np.array([0, at_order(self.singleton_discount, histories.order, d), d]).take(count, mode="clip")
        return Shares(own=(count - discount) / histories.spread(total), weight=histories.sum(discount) / total)

    summarize = staticmethod(summarize_counts)

    def tune(self, held_out: HeldOutCounts, statistics: list[CountsOfCounts]) -> Self:
        def parameters(order: int, n: CountsOfCounts) -> list[Parameter]:
            start = closed_form(n) or _FALLBACK
            if self.singleton_discount is None:
                return [Parameter.discount(1, start)]
            fixed = at_order(self.singleton_discount, order)
            return [Parameter.discount(2, start), Parameter(slice(0, 1), fixed, fixed, fixed)]

        tuned = tune_discounts(held_out, [parameters(*each) for each in enumerate(statistics, 1)], self.backoff)
        return replace(self, discount=[values[0] for values in tuned])


def closed_form(n: CountsOfCounts) -> float | None:
    return float(n[1] / (n[1] + 2 * n[2])) if n[1] and n[2] else None
