"""Drawing one word from a distribution."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.runtime.arrays import Floats, Logs, WordIds
from tallygram.runtime.checks import whole_number
from tallygram.runtime.errors import UsageError


@dataclass(frozen=True)
class Sampling:
    """Applied in this order: the temperature, the k most probable words, and the fewest that hold `top_p`."""

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise UsageError(f"the temperature must be 0 or more, not {self.temperature!r}")
        if self.top_k is not None:
            whole_number(self.top_k, "top k")
        if self.top_p is not None and not 0 < self.top_p <= 1:
            raise UsageError(f"top p must be above 0 and at most 1, not {self.top_p!r}")

    def draw(self, probs: Floats, random: "np.random.Generator") -> int | None:
        """None if no word has any probability. The others need not sum to one."""
        best = int(probs.argmax())
        if not 0 < probs[best] < math.inf:
            return None
        if self.temperature == 0:
            return best
        weights = (probs / probs[best]) ** (1 / self.temperature)
        ranked = np.argsort(-weights, kind="stable") if self.top_p and not self.top_k else None
        if self.top_k:
            ranked = np.argpartition(-weights, min(self.top_k, len(weights)) - 1)[: self.top_k]
            ranked = ranked[np.lexsort((ranked, -weights[ranked]))]
        weights = weights if ranked is None else weights[ranked]
        cumulative = np.cumsum(weights)
        total = cumulative[cumulative.searchsorted((self.top_p or 1) * cumulative[-1])]
        place = int(cumulative.searchsorted(random.random() * total, "right"))
        return place if ranked is None else int(ranked[place])


PLAIN = Sampling()  # leaves the probabilities as they are


class Tempered:
    """Some words, from the most probable down, with their probabilities as shares of the highest, to a power."""

    def __init__(self, words: WordIds, log_probs: Logs, power: float, left_out: int) -> None:
        """The words ascend. The one that is left out has no probability."""
        costs = np.where(words == left_out, np.float32(np.inf), -log_probs)
        ranking = np.argsort(costs, kind="stable")
        costs = costs[ranking]
        self.highest = -float(costs[0])
        below_highest = costs.astype(np.float64) + (self.highest if self.highest > -math.inf else 0)
        self._cumulative = np.cumsum(np.exp(below_highest * (-power * math.log(10))))
        self.total = float(self._cumulative[-1])
        self._costs: Any = costs.data  # minus the logarithms
        self._words: Any = words[ranking].data

    def before(self, log_prob: float, word: int) -> float:
        """The mass of the words that would rank before one with this logarithm and id. Ties go to the lower id."""
        first = bisect_left(self._costs, -log_prob)
        rank = bisect_left(self._words, word, first, bisect_right(self._costs, -log_prob, first))
        return float(self._cumulative[rank - 1]) if rank else 0
