"""Turning a network's outputs g1, g2 and g3 into probabilities, and passing derivatives back to those outputs.

c is the count of an n-gram h w, D is its discount, and L = P(w | h') comes from the order below. The sums are over the
listed followers of h.

    own      a = (c - D) exp(g1)            0 for an n-gram that was never seen
    lower    r = L exp(g2)
    freed    B = the sum of D exp(g3)       1 for a history that was never seen
    total    Z = the sum of a + B (1 - the sum of L + the sum of r)

    P(w | h) = (a + B r) / Z, and the back-off weight of h is B / Z

So every history's probabilities sum to one whatever g is, and with g = 0 this is modified Kneser-Ney.
"""

import numpy as np

from tallygram.learning.table import NgramList, Singles
from tallygram.ngrams.storage.segments import Segments
from tallygram.runtime.arrays import Floats, Integers


class Refit:
    """The formula applied to a block of histories. It gives the followers' `probs` and the back-off `weights`."""

    def __init__(
        self, segments: Segments, count: Integers, discount: Floats, lower: Floats, g: Singles, lower_mass: float = 1
    ) -> None:
        """Apply the formula, given each follower's c (`count`), D (`discount`), L (`lower`) and g.

        `lower_mass` is the lower order's total probability, which is the 1 in the formula for Z. It is set to 0 for the
        unigrams, so that the listed words get all the probability.
        """
        self._segments = segments
        factors = np.exp(g)
        self._own = (count - discount) * factors[0]  # a in the formula.
        self._lower_factor = factors[1]
        self._lower = lower * factors[1]  # r in the formula.
        self._given = discount * factors[2]  # What each follower adds to B.
        freed = segments.sum(self._given)
        self._freed = np.where(freed > 0, freed, 1)
        self._below = np.maximum(lower_mass - segments.sum(lower), 0) + segments.sum(self._lower)
        self._total = segments.sum(self._own) + self._freed * self._below
        self.weights: Floats = self._freed / self._total
        self._row_totals, self._row_weights = segments.spread(self._total), segments.spread(self.weights)
        self.probs: Floats = self._own / self._row_totals + self._row_weights * self._lower

    def slopes(self, by_probs: Floats, by_weights: Floats) -> tuple[Floats, Floats]:
        """Apply the chain rule, and return the derivatives of some function with respect to g and to L.

        `by_probs` and `by_weights` are that function's derivatives with respect to `probs` and to `weights`.
        """
        segments = self._segments
        # Every probability and weight is divided by Z, so the derivative with respect to Z is -shrink / Z.
        shrink = segments.sum(by_probs * self.probs) + by_weights * self.weights
        by_freed = (segments.sum(by_probs * self._lower) + by_weights - shrink * self._below) / self._total
        row_shrink = segments.spread(shrink)
        excess = by_probs - row_shrink
        by_lower = excess * self._row_weights
        by_g = [excess / self._row_totals * self._own, by_lower * self._lower, segments.spread(by_freed) * self._given]
        return np.array(by_g), by_lower * self._lower_factor + row_shrink * self._row_weights


class RefitUnigrams:
    """The formula applied to the unigrams. It gives each word's probability in `probs`.

    Only the words that were seen in training are refitted, and their probabilities sum to `seen_mass`. An unseen word
    keeps the probability that Kneser-Ney gives it. Otherwise fitting could lower the perplexity just by giving more to
    <unk>, without predicting any real word better.
    """

    def __init__(self, table: NgramList, g: Singles) -> None:
        listed = table.orders[0]
        is_seen = listed.count > 0
        segments = Segments.after(listed.starts, slice(0, 1))
        unseen = table.kneser_ney_unigrams * ~is_seen
        if table.unseen_mass and unseen.any():
            unseen *= table.unseen_mass / unseen.sum()
        self.refit = Refit(segments, listed.count, listed.discount(listed.count), table.uniform * is_seen, g, 0)
        self.seen_mass = 1 - float(unseen.sum())
        self.probs: Floats = self.seen_mass * self.refit.probs + unseen
