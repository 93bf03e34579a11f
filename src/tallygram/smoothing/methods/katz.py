"""Katz back-off with Good-Turing discounts (Katz, 1987).

    P(w | h) = ratio(r) r / c(h), for r = c(h w) > 0
    ratio(r) = (r* / r - A) / (1 - A), with r* = (r + 1) n[r + 1] / n[r] and A = 8 n[8] / n[1]

The ratio is 1 for a count above 7, and where the formula is undefined or outside (0, 1].
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tallygram.runtime.errors import UsageError
from tallygram.smoothing.level import CountsOfCounts, Histories
from tallygram.smoothing.method import Method, Shares
from tallygram.smoothing.methods.parameters import set_numbers

_HIGHEST = 7


@dataclass(frozen=True)
class Katz(Method):
    """`ratios` holds, for each order from the unigrams up, those for the counts from 1."""

    name = "katz"
    backoff = True

    ratios: Sequence[Sequence[float]] | None = None

    def __post_init__(self) -> None:
        set_numbers(self, "ratios", above=0, at_most=1)

    def lacks_after_cutoffs(self, is_tuned: bool) -> str | None:
        return None if self.ratios else "the number of n-grams seen once"

    def check(self, order: int) -> None:
        if self.ratios is not None and np.shape(np.array(self.ratios, object))[:-1] != (order,):
            raise UsageError(f"{self.name}: give a list of ratios, equally long, for each of the {order} orders")

    def fit(self, statistics: list[CountsOfCounts]) -> Self:
        return self if self.ratios else replace(self, ratios=[_good_turing_ratios(n) for n in statistics])

    def shares(self, histories: Histories) -> Shares:
        assert self.ratios is not None
        count = histories.count
        kept = count * np.array([1.0, *self.ratios[histories.order - 1], 1.0]).take(count, mode="clip")
        freed = histories.sum(count - kept)
        extra = freed == 0  # a history that frees nothing adds 1 to its total
        total = histories.total + extra
        return Shares(own=kept / histories.spread(total), weight=(freed + extra) / total)


def good_turing(count: int, ngrams: int, ngrams_seen_once_more: int) -> float:
    """r*, the count that so many n-grams seen r times can expect in as much new text."""
    return (count + 1) * ngrams_seen_once_more / ngrams


def _good_turing_ratios(counts_of_counts: CountsOfCounts) -> list[float]:
    n = counts_of_counts.tolist()

    def ratio(r: int) -> float:
        try:
            common = (_HIGHEST + 1) * n[_HIGHEST + 1] / n[1]
            return float((good_turing(r, n[r], n[r + 1]) / r - common) / (1 - common))
        except ZeroDivisionError:
            return 1.0

    return [each if 0 < each <= 1 else 1.0 for each in map(ratio, range(1, _HIGHEST + 1))]
