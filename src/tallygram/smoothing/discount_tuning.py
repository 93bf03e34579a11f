"""Tuning any of the discounting methods, from sums over the followers of the held-out text's histories.

All are cases of modified Kneser-Ney's formula. An order's terms are its discounts for the counts 1 to 8, its
strength and its repeat bonus, and whatever a history frees or keeps is linear in them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tallygram.arrays import Floats
from tallygram.parallel import Workers
from tallygram.smoothing.combine import NOTHING_LEFT
from tallygram.smoothing.held_out import HeldOut, Observed
from tallygram.smoothing.level import Histories, repeats
from tallygram.smoothing.method import Shares
from tallygram.smoothing.optimize import maximize_likelihood, rounded
from tallygram.trie._segments import tally

DISCOUNTS = 8
_STRENGTH, _BONUS = DISCOUNTS, DISCOUNTS + 1  # places among an order's terms
_COUNT, _REPEATS = DISCOUNTS, DISCOUNTS + 1  # places in a history's summary
_MARGIN = 0.001  # keeps a seen n-gram's share, and the weight passed down, above 0


@dataclass(frozen=True)
class Parameter:
    """One number that sets some of an order's terms. A later one overrides an earlier one."""

    terms: slice
    start: float
    lowest: float
    highest: float

    @classmethod
    def discount(cls, from_count: int, start: float) -> "Parameter":
        return cls(slice(from_count - 1, DISCOUNTS), start, _MARGIN, from_count - _MARGIN)

    @classmethod
    def strength(cls, given: float | None) -> "Parameter":
        return cls._optional(_STRENGTH, given, 1000)

    @classmethod
    def repeat_bonus(cls, given: float | None) -> "Parameter":
        return cls._optional(_BONUS, given, 5)

    @classmethod
    def _optional(cls, term: int, given: float | None, highest: float) -> "Parameter":
        return cls(slice(term, term + 1), *((0, 0, highest) if given is None else (given, given, given)))


def summarize_counts(histories: Histories) -> Floats:
    """For each history: its followers with each count up to 8 or more, and the sums of counts and of repeats."""
    count, size = histories.count, len(histories.total)
    followers = np.zeros((size, DISCOUNTS + 1), np.int64)
    tally(histories.segments.owner * (DISCOUNTS + 1) + np.minimum(count, DISCOUNTS), followers.ravel())
    repeated = np.zeros(size) if histories.level.raw is None else histories.sum(repeats(count, histories.raw))
    return np.column_stack([followers[:, 1:], histories.sum(count), repeated])


def tune_discounts(
    held_out: HeldOut, parameters: Sequence[Sequence[Parameter]], backoff: bool, workers: Workers
) -> list[tuple[float, ...]]:
    """The best value of each parameter, order by order."""
    likelihood = DiscountLikelihood(held_out, backoff)
    edges = np.cumsum([len(each) for each in parameters[:-1]], dtype=int)

    def probabilities(point: Floats) -> Floats:
        terms = np.zeros((len(parameters), DISCOUNTS + 2))
        for row, order_parameters, values in zip(terms, parameters, np.split(point, edges), strict=True):
            for parameter, value in zip(order_parameters, values, strict=True):
                row[parameter.terms] = value
        return likelihood.probabilities(terms)

    start, lowest, highest = np.array([(p.start, p.lowest, p.highest) for each in parameters for p in each]).T
    return list(map(rounded, np.split(maximize_likelihood(probabilities, start, lowest, highest, workers), edges)))


class DiscountLikelihood:
    """Each token's probability for given terms. Remembers each order's last results, as most do not change."""

    def __init__(self, held_out: HeldOut, backoff: bool) -> None:
        self._held_out, self._backoff = held_out, backoff
        self._orders = [_Order(observed) for observed in held_out.orders]

    def probabilities(self, terms: Floats) -> Floats:
        held_out, rows = self._held_out, [tuple(row) for row in terms.tolist()]
        if held_out.has_floor:
            own, weight = self._orders[0].interpolated(rows[0])
            prob = own + weight / held_out.vocabulary_size
            floor = float(weight[0]) / held_out.vocabulary_size
        else:
            prob, floor, rows[0] = held_out.orders[0].relative_frequency, 0, (0,) * len(rows[0])
        for k in range(1, len(rows)):
            if self._backoff:
                own, weight = self._orders[k].backed_off(rows[k], self._orders[k - 1], rows[k - 1], floor * (k == 1))
            else:
                own, weight = self._orders[k].interpolated(rows[k])
            prob *= weight
            prob += own
        return prob


class _Order:
    def __init__(self, observed: Observed) -> None:
        self.observed = observed
        self._kind = np.minimum(observed.count, DISCOUNTS).astype(np.intp)
        self._repeats = repeats(observed.count, observed.raw)
        self._summary = np.ascontiguousarray(observed.summary.T)
        self.interpolated = lru_cache(maxsize=3)(self._interpolated)
        self.backed_off = lru_cache(maxsize=3)(self._backed_off)

    def _shares(self, terms: tuple[float, ...]) -> Shares:
        """`own` for each token, and `weight` for each history."""
        observed, summary, strength, bonus = self.observed, self._summary, terms[_STRENGTH], terms[_BONUS]
        total = np.where(observed.total > 0, observed.total + strength + bonus * summary[_REPEATS], 1)
        freed = _taken(summary, terms) + strength + (observed.total - summary[_COUNT])  # the last is cut off
        kept = observed.count - np.array([0, *terms[:DISCOUNTS]]).take(self._kind)
        if bonus:
            kept += bonus * self._repeats
        return Shares(kept / total.take(observed.history), np.where(observed.total > 0, freed / total, 1))

    def _interpolated(self, terms: tuple[float, ...]) -> Shares:
        own, weight = self._shares(terms)
        return Shares(own, weight.take(self.observed.history))

    def _backed_off(
        self, terms: tuple[float, ...], lower: "_Order", lower_terms: tuple[float, ...], floor: float
    ) -> Shares:
        """For each token. Where the shorter history has every word as a follower, this is slightly off."""
        observed, (own, freed) = self.observed, self._shares(terms)
        assert observed.suffix_summary is not None
        below, lower_total = observed.suffix_summary.T, np.ones(len(freed))
        lower_total[observed.history] = np.maximum(lower.observed.total, 1).take(lower.observed.history)
        left = 1 - (below[_COUNT] - _taken(below, lower_terms)) / lower_total - floor * below[:DISCOUNTS].sum(axis=0)
        is_full = left < NOTHING_LEFT
        if is_full.any():
            own /= np.where(is_full, 1 - freed, 1).take(observed.history)
        return Shares(own, (freed / np.where(is_full, 1, left)).take(observed.history) * (own == 0))


def _taken(summary: Floats, terms: tuple[float, ...]) -> Floats:
    # Not `@`, whose own threads would fight with ours.
    taken: Floats = np.einsum("i,ij->j", terms[:DISCOUNTS], summary[:DISCOUNTS])
    return taken
