"""Tuning any of the discounting methods, from sums over the followers of the held-out text's histories.

All are cases of modified Kneser-Ney's formula. An order's terms are its discounts for the counts 1 to 8, its
strength and its repeat bonus, and whatever a history frees or keeps is linear in them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.storage.loops import tally
from tallygram.runtime.arrays import Floats
from tallygram.smoothing.level import Histories, repeats
from tallygram.smoothing.method import Shares
from tallygram.smoothing.smoother import NOTHING_LEFT
from tallygram.smoothing.tuning.held_out import HeldOutCounts, Observed
from tallygram.smoothing.tuning.optimize import Slopes, maximize_likelihood, rounded, slopes_by_nudging

DISCOUNTS = 8
_STRENGTH, _BONUS = DISCOUNTS, DISCOUNTS + 1  # places among an order's terms
_COUNT, _REPEATS = DISCOUNTS, DISCOUNTS + 1  # places in a history's summary
_MARGIN = 0.001  # keeps a seen n-gram's share, and the weight passed down, above 0

Terms = list[tuple[float, ...]]  # for each order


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
    held_out: HeldOutCounts, parameters: Sequence[Sequence[Parameter]], backoff: bool
) -> list[tuple[float, ...]]:
    """The best value of each parameter, order by order."""
    likelihood = DiscountLikelihood(held_out, backoff)
    edges = np.cumsum([len(each) for each in parameters[:-1]], dtype=int)
    sets = []  # for each order, which terms each parameter sets
    for order_parameters in parameters:
        sets.append(np.zeros((len(order_parameters), DISCOUNTS + 2)))
        for place, parameter in enumerate(order_parameters):
            sets[-1][:, parameter.terms] = np.arange(len(order_parameters))[:, None] == place

    def terms(point: Floats) -> Terms:
        return [tuple((values @ each).tolist()) for values, each in zip(np.split(point, edges), sets, strict=True)]

    def probabilities(point: Floats) -> Floats:
        return likelihood.probabilities(terms(point))[-1]

    start, lowest, highest = np.array([(p.start, p.lowest, p.highest) for each in parameters for p in each]).T
    free = [each[is_free] for each, is_free in zip(sets, np.split(lowest < highest, edges), strict=True)]
    find_slopes: Slopes = (
        slopes_by_nudging(probabilities, lowest, highest)
        if backoff
        else lambda point, _, out: likelihood.interpolated_slopes(terms(point), free, out)
    )
    return list(map(rounded, np.split(maximize_likelihood(probabilities, find_slopes, start, lowest, highest), edges)))


class DiscountLikelihood:
    """Each token's probability for given terms. Remembers each order's last results, as most do not change."""

    def __init__(self, held_out: HeldOutCounts, backoff: bool) -> None:
        self._held_out, self._backoff = held_out, backoff
        self._orders = [_OrderLikelihood(observed) for observed in held_out.orders]

    def probabilities(self, terms: Terms) -> list[Floats]:
        """Under the uniform distribution, and then up to each order."""
        held_out, orders = self._held_out, self._orders
        probs = [np.array(1 / held_out.vocabulary_size)]
        own, weight = orders[0].interpolated(terms[0])
        if not held_out.has_floor:
            own, weight, terms = held_out.orders[0].relative_frequency, np.zeros(1), [(0,) * len(terms[0]), *terms[1:]]
        floor = float(weight[0] * probs[0])
        for k, order in enumerate(orders):
            if k and self._backoff:
                own, weight = order.backed_off(terms[k], orders[k - 1], terms[k - 1], floor * (k == 1))
            elif k:
                own, weight = order.interpolated(terms[k])
            probs.append(own + weight * probs[-1])
        return probs

    def interpolated_slopes(self, terms: Terms, sets: list[Floats], out: NDArray[np.float32]) -> None:
        """A change at one order reaches the result through the weights of those above it."""
        probs = self.probabilities(terms)
        reach, rows = 1 / probs[-1], len(out)
        for k in reversed(range(len(terms))):
            if k == 0 and not self._held_out.has_floor:
                reach *= 0
            for direction in sets[k][::-1]:
                rows -= 1
                out[rows] = self._orders[k].slope(direction, probs[k], probs[k + 1])
            out[rows : rows + len(sets[k])] *= (reach * self._orders[k].share_of_total(terms[k])).astype(np.float32)
            reach *= self._orders[k].interpolated(terms[k]).weight


class _OrderLikelihood:
    def __init__(self, observed: Observed) -> None:
        self.observed = observed
        self._kind = np.minimum(observed.count, DISCOUNTS).astype(np.uint8)
        self._repeats = repeats(observed.count, observed.raw) if observed.summary[:, _REPEATS].any() else np.zeros(1)
        self._summary = np.ascontiguousarray(observed.summary.T)
        self.interpolated = lru_cache(maxsize=3)(self._interpolated)
        self.backed_off = lru_cache(maxsize=3)(self._backed_off)

    def slope(self, direction: Floats, lower: Floats, prob: Floats) -> Floats:
        """The total times the change of each token's probability, as the terms go in this direction."""
        history = self.observed.history
        if direction[_STRENGTH]:
            slope: Floats = lower - prob
        elif direction[_BONUS]:
            slope = self._repeats - self._summary[_REPEATS].take(history) * prob
        else:
            counts = np.flatnonzero(direction).tolist()  # a range
            slope = self._summary[counts[0] : counts[-1] + 1].sum(axis=0).take(history) * lower
            slope -= (self._kind > counts[0]) & (self._kind <= counts[-1] + 1)
        return slope

    def share_of_total(self, terms: tuple[float, ...]) -> Floats:
        """For each token: one over its history's total, or 0 if that was never seen."""
        return ((self.observed.total > 0) / self._total(terms)).take(self.observed.history)

    def _total(self, terms: tuple[float, ...]) -> Floats:
        total = self.observed.total
        return np.where(total > 0, total + terms[_STRENGTH] + terms[_BONUS] * self._summary[_REPEATS], 1)

    def _shares(self, terms: tuple[float, ...]) -> Shares:
        """`own` for each token, and `weight` for each history."""
        observed, summary, strength, bonus = self.observed, self._summary, terms[_STRENGTH], terms[_BONUS]
        total = self._total(terms)
        freed = _taken(summary, terms) + strength + (observed.total - summary[_COUNT])  # the last is cut off
        kept = observed.count - np.array([0, *terms[:DISCOUNTS]]).take(self._kind)
        if bonus:
            kept += bonus * self._repeats
        return Shares(kept / total.take(observed.history), np.where(observed.total > 0, freed / total, 1))

    def _interpolated(self, terms: tuple[float, ...]) -> Shares:
        own, weight = self._shares(terms)
        return Shares(own, weight.take(self.observed.history))

    def _backed_off(
        self, terms: tuple[float, ...], lower: "_OrderLikelihood", lower_terms: tuple[float, ...], floor: float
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
