"""Stupid backoff (Brants et al., 2007)."""

from dataclasses import dataclass

import numpy as np

from tallygram.ngrams.settings import UnseenRule
from tallygram.runtime.errors import UsageError
from tallygram.runtime.public import shows_only
from tallygram.smoothing.level import Histories
from tallygram.smoothing.method import HOOKS, Method, Shares
from tallygram.smoothing.methods.parameters import set_numbers


@shows_only(*HOOKS, "factor")
@dataclass(frozen=True)
class StupidBackoff(Method):
    """Stupid backoff, which gives scores for ranking and not probabilities. Its name is "stupid-backoff".

    For a word w after a history h, with c for a count, and h' for h without its first word:

        S(w | h) = c(h w) / c(h)       if h w was seen
        S(w | h) = factor S(w | h')    otherwise

    A word that was never seen gets the score of a word seen once, times the factor. The scores do not sum to one, so
    the model has no perplexity, and cannot be written as ARPA, mixed or pruned to a size.

    Args:
        factor: What a score is multiplied by each time the history is shortened. It is above 0 and at most 1.

    Raises:
        UsageError: If the factor is not one number in that range.

    Example:
        >>> import tallygram as tg
        >>> text = ["the cat sat", "the cat ate", "the dog sat"]
        >>> model = tg.train(text, order=2, method=tg.StupidBackoff(factor=0.3))
        >>> round(model.prob("sat", after="the"), 3)  # 0.3 * 2 / 12
        0.05
    """

    name = "stupid-backoff"

    factor: float = 0.4

    def __post_init__(self) -> None:
        set_numbers(self, "factor", above=0, at_most=1)
        if not isinstance(self.factor, float):
            raise UsageError(f"{self.name}: the factor is one number")

    @property
    def unseen_rule(self) -> UnseenRule:
        return UnseenRule("scale", self.factor)

    def shares(self, histories: Histories) -> Shares:
        total = histories.total
        weight = np.full_like(total, self.factor)
        if histories.order == 1:
            # This turns the uniform 1 / V into the score of a word seen once, which is 1 / total.
            weight *= histories.vocabulary_size / total
        return Shares(own=histories.count / histories.spread(total), weight=weight)
