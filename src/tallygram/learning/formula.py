"""From the learnt function's g1, g2 and g3 to probabilities, and the slopes back.

With L = P(w | h') from the order below, and sums over the listed followers of h:

    own      a = (c - D) exp(g1)            0 for an n-gram that was never seen
    lower    r = L exp(g2)
    freed    B = the sum of D exp(g3)       1 for a history that was never seen
    total    Z = the sum of a + B (1 - the sum of L + the sum of r)

    P(w | h) = (a + B r) / Z, and the back-off weight of h is B / Z

So every history sums to one whatever g is, and with g = 0 this is modified Kneser-Ney.
"""

import numpy as np

from tallygram.learning.table import NgramList, Singles
from tallygram.ngrams.storage.segments import Segments
from tallygram.runtime.arrays import Floats, Integers


class Refit:
    """The values of some histories' followers. `lower_mass` replaces the 1 in Z, where L does not sum to it."""

    def __init__(
        self, segments: Segments, count: Integers, discount: Floats, lower: Floats, g: Singles, lower_mass: float = 1
    ) -> None:
        self._segments, factors = segments, np.exp(g)
        self._own, self._lower_factor = (count - discount) * factors[0], factors[1]
        self._lower, self._given = lower * factors[1], discount * factors[2]
        freed = segments.sum(self._given)
        self._freed = np.where(freed > 0, freed, 1)
        self._below = np.maximum(lower_mass - segments.sum(lower), 0) + segments.sum(self._lower)
        self._total = segments.sum(self._own) + self._freed * self._below
        self.weights: Floats = self._freed / self._total
        self._row_totals, self._row_weights = segments.spread(self._total), segments.spread(self.weights)
        self.probs: Floats = self._own / self._row_totals + self._row_weights * self._lower

    def slopes(self, by_probs: Floats, by_weights: Floats) -> tuple[Floats, Floats]:
        """Given the slopes of some function by `probs` and by `weights`, those by g and by L."""
        segments = self._segments
        # Each is a quotient by Z, so the slope by Z is -shrink / Z.
        shrink = segments.sum(by_probs * self.probs) + by_weights * self.weights
        by_freed = (segments.sum(by_probs * self._lower) + by_weights - shrink * self._below) / self._total
        row_shrink = segments.spread(shrink)
        excess = by_probs - row_shrink
        by_lower = excess * self._row_weights
        by_g = [excess / self._row_totals * self._own, by_lower * self._lower, segments.spread(by_freed) * self._given]
        return np.array(by_g), by_lower * self._lower_factor + row_shrink * self._row_weights


class RefitUnigrams:
    """Only the words that were seen are refitted, within the mass that the others leave.

    Those keep what Kneser-Ney gives them. More for <unk> would lower a perplexity without predicting any word.
    """

    def __init__(self, table: NgramList, g: Singles) -> None:
        listed = table.orders[0]
        is_seen, segments = listed.count > 0, Segments.after(listed.starts, slice(0, 1))
        unseen = table.kneser_ney_unigrams * ~is_seen
        if table.unseen_mass and unseen.any():
            unseen *= table.unseen_mass / unseen.sum()
        self.refit = Refit(segments, listed.count, listed.discount(listed.count), table.uniform * is_seen, g, 0)
        self.seen_mass = 1 - float(unseen.sum())
        self.probs: Floats = self.seen_mass * self.refit.probs + unseen
