"""Joining a method's shares with the order below, into probabilities and back-off weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tallygram.arrays import Floats
from tallygram.smoothing.level import Histories, Level
from tallygram.smoothing.method import Method, Shares
from tallygram.trie.segments import Segments, gather

NOTHING_LEFT = 1e-12  # less mass than this, for the words that do not follow a history, is rounding


@dataclass(frozen=True)
class Smoother:
    method: Method
    uniform: Floats  # the order below the unigrams
    has_floor: bool  # if not, the unigrams are plain relative frequencies

    @cached_property
    def vocabulary_size(self) -> int:
        return int(np.count_nonzero(self.uniform))

    def smooth(self, level: Level, segments: Segments, lower_order: Floats) -> tuple[Floats, Floats]:
        """The probability of each follower in a block, and the back-off weight of each history."""
        histories, rule = Histories(level, segments, self.vocabulary_size), self.method.unseen_rule
        with np.errstate(divide="ignore", invalid="ignore"):
            own, weight = self.shares(histories)
            if rule.is_uniform and level.order > 1:
                lower = np.full(len(own), 1 / self.vocabulary_size)
            else:
                lower = gather(lower_order, level.suffix[segments.rows])
            if self.method.backs_off and level.order > 1:
                own, weight = _back_off(histories, own, weight, lower)
            elif rule.is_normalized:
                return np.minimum(own + histories.spread(weight) * lower, 1), weight
            return np.minimum(np.where(own > 0, own, histories.spread(weight) * lower), 1), weight

    def shares(self, histories: Histories) -> Shares:
        """The method's shares, with the conventions that all methods have in common."""
        method, total = self.method, histories.total
        if histories.order == 1 and not (self.has_floor or method.discounts_unigrams):
            return Shares(histories.count / total, np.zeros(1))
        own, weight = method.shares(histories)
        if not histories.count.all():  # rows that are only there as another's prefix, or unseen words
            own[histories.spread(total) == 0] = 0
        if histories.level.history_count is not None and method.unseen_rule.is_normalized:
            weight = np.maximum(1 - histories.sum(own), weight)  # with the mass of the followers cut off
        weight[total == 0] = method.unseen_rule.factor
        return Shares(own, weight)


def _back_off(histories: Histories, own: Floats, freed: Floats, lower: Floats) -> Shares:
    """The freed mass goes to the words that keep nothing, in proportion to the lower order."""
    left_below = 1 - histories.sum(lower * (own > 0))
    weight = freed / left_below
    if (is_full := left_below < NOTHING_LEFT).any():  # every word follows, so they share the freed mass too
        own = own / histories.spread(np.where(is_full, 1 - freed, 1))
        weight[is_full] = 1
    return Shares(own, weight)
