"""Maximum likelihood, which does no smoothing."""

from dataclasses import dataclass

import numpy as np

from tallygram.ngrams.settings import UnseenRule
from tallygram.runtime.public import shows_only
from tallygram.smoothing.level import Histories
from tallygram.smoothing.method import HOOKS, Method, Shares


@shows_only(*HOOKS)
@dataclass(frozen=True)
class MaximumLikelihood(Method):
    """Plain relative frequencies, with no smoothing. Its name is "mle", and it has no parameters.

    For a word w after a history h, with c for a count:

        P(w | h) = c(h w) / c(h)

    An unseen n-gram gets the probability 0, and so does any word after an unseen history. Such a model cannot be
    written as ARPA, mixed or pruned to a size.

    Example:
        >>> import tallygram as tg
        >>> text = ["the cat sat", "the cat ate", "the dog sat"]
        >>> model = tg.train(text, order=2, method=tg.MaximumLikelihood())
        >>> round(model.prob("cat", after="the"), 3), model.prob("sat", after="the")
        (0.667, 0.0)
    """

    name = "mle"

    @property
    def unseen_rule(self) -> UnseenRule:
        return UnseenRule("scale", 0.0)

    def shares(self, histories: Histories) -> Shares:
        total = histories.total
        return Shares(own=histories.count / histories.spread(total), weight=np.zeros_like(total))
