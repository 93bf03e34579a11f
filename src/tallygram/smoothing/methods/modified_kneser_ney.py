"""Modified Kneser-Ney (Chen and Goodman, 1998): Kneser-Ney with a discount that depends on the count.

    P(w | h) = (c(h w) - D(c(h w))) / c(h) + weight(h) P(w | h')
    weight(h) = (the sum of the discounts taken from the followers of h) / c(h)

Tuning goes further, and the result is still an exact back-off model. It sets eight discounts for each order,
a strength that is added to c(h) and to the mass passed down, and a bonus b that raises a continuation count
c to c + b c ln(raw count / c).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from tallygram.runtime.errors import UsageError
from tallygram.smoothing.level import CountsOfCounts, Histories, repeats
from tallygram.smoothing.method import Shares
from tallygram.smoothing.methods import absolute_discounting
from tallygram.smoothing.methods.parameters import PerOrder, at_order, check_per_order, set_numbers, with_fallback
from tallygram.smoothing.tuning.discounts import DISCOUNTS, Parameter, summarize_counts, tune_discounts
from tallygram.smoothing.tuning.held_out import HeldOutCounts
from tallygram.smoothing.tuning.tunable import TunableMethod

FALLBACK: tuple[float, ...] = (0.5, 1.0, 1.5)


@dataclass(frozen=True)
class ModifiedKneserNey(TunableMethod):
    """`discounts` are for the counts from 1, the last for all higher ones too: one list, or one for each order."""

    name = "modified-kneser-ney"

    discounts: Sequence[float] | Sequence[Sequence[float]] | None = None
    strength: PerOrder | None = None
    repeat_bonus: PerOrder | None = None
    backoff: bool = False

    def __post_init__(self) -> None:
        set_numbers(self, "discounts", above=0, at_most=math.inf)
        set_numbers(self, "strength", above=0, at_most=math.inf, or_equal=True)
        set_numbers(self, "repeat_bonus", above=0, at_most=math.inf, or_equal=True)
        for row in self._discount_rows():
            if not all(isinstance(discount, float) and discount <= count for count, discount in enumerate(row, 1)):
                raise UsageError(
                    f"{self.name}: the discounts {row} are for the counts 1, 2, ... and may not exceed them"
                )

    def _discount_rows(self) -> list[tuple[Any, ...]]:
        given: Any = self.discounts
        if not isinstance(given, tuple):
            return [(given,)] if given else []
        return list(given) if all(isinstance(row, tuple) for row in given) else [given]

    @property
    def counts(self) -> Literal["continuation", "both"]:
        return "continuation" if self.repeat_bonus is None else "both"

    @property
    def can_tune(self) -> bool:
        return self.discounts is None

    def check(self, order: int) -> None:
        check_per_order(self, order, "strength", "repeat_bonus")
        if len(self._discount_rows()) not in (0, 1, order):
            raise UsageError(f"{self.name}: give one list of discounts, or one for each of the {order} orders")

    def fit(self, statistics: list[CountsOfCounts]) -> Self:
        if self.discounts:
            return self
        discounts = with_fallback(closed_form, statistics, FALLBACK)
        return replace(self, discounts=discounts)

    def shares(self, histories: Histories) -> Shares:
        order, count, total, rows = histories.order, histories.count, histories.total, self._discount_rows()
        discount = np.array([0.0, *rows[min(order, len(rows)) - 1]]).take(count, mode="clip")
        kept, freed = count - discount, histories.sum(discount)
        if bonus := at_order(self.repeat_bonus, order):
            extra = bonus * repeats(count, histories.raw)
            kept, total = kept + extra, total + histories.sum(extra)
        if strength := at_order(self.strength, order):
            freed, total = freed + strength, total + strength
        return Shares(own=kept / histories.spread(total), weight=freed / total)

    summarize = staticmethod(summarize_counts)

    def tune(self, held_out: HeldOutCounts, statistics: list[CountsOfCounts]) -> Self:
        if self.backoff and (self.strength or self.repeat_bonus):
            raise UsageError(f"{self.name}: the back-off form tunes three discounts, with no strength or bonus")

        def parameters(order: int, n: CountsOfCounts) -> list[Parameter]:
            starts = closed_form(n) or FALLBACK
            discounts = [Parameter.discount(count, starts[min(count, 3) - 1]) for count in range(1, DISCOUNTS + 1)]
            if self.backoff:
                return discounts[:3]
            strength = None if self.strength is None else at_order(self.strength, order)
            has_bonus = self.repeat_bonus is None and order < len(statistics)  # the top order has raw counts
            bonus = None if has_bonus else at_order(self.repeat_bonus, order)
            return [*discounts, Parameter.strength(strength), Parameter.repeat_bonus(bonus)]

        tuned = tune_discounts(held_out, [parameters(*each) for each in enumerate(statistics, 1)], self.backoff)
        if self.backoff:
            return replace(self, discounts=tuned)
        strength, bonus = ([values[place] for values in tuned] for place in (-2, -1))
        return replace(self, discounts=[values[:-2] for values in tuned], strength=strength, repeat_bonus=bonus)


def closed_form(n: CountsOfCounts) -> tuple[float, ...] | None:
    """D(r) = r - (r + 1) Y n[r + 1] / n[r], for absolute discounting's Y = n[1] / (n[1] + 2 n[2]); None on failure."""
    y = absolute_discounting.closed_form(n)
    if y is None or not n[3]:
        return None
    discounts = tuple(float(r - (r + 1) * y * n[r + 1] / n[r]) for r in (1, 2, 3))
    return discounts if min(discounts) > 0 else None
