"""Drawing one word from a distribution."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass

import numpy as np

from tallygram.runtime.arrays import Floats, Logs, WordIds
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
        if self.top_k is not None and not (isinstance(self.top_k, (int, np.integer)) and self.top_k >= 1):
            raise UsageError(f"top k must be a whole number from 1, not {self.top_k!r}")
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


class Tempered:
    """Some words by rank, with their probabilities as shares of the highest, to a power. Ties go to the lower id."""

    def __init__(self, words: WordIds, log_probs: Logs, power: float, left_out: int) -> None:
        """The words ascend. One of them may be left out, and so have no probability."""
        costs = np.where(words == left_out, np.inf, -log_probs)
        self._places = np.argsort(costs, kind="stable").astype(np.int32)
        self._costs, self._words = costs[self._places], words[self._places]
        self.highest = -float(self._costs[0])
        shares = (
            10 ** ((np.float64(-self.highest) - self._costs.astype(np.float64)) * power)
            if self.highest > -math.inf
            else np.zeros(1)
        )
        self._cumulative = np.cumsum(shares)
        self.total = float(self._cumulative[-1])

    def place_at(self, share: float) -> int:
        """Where, among the words as they were given, is the one at which the cumulative mass passes this share."""
        rank = int(self._cumulative.searchsorted(share * self.total, "right"))
        return int(self._places[min(rank, len(self._places) - 1)])

    def before(self, log_prob: float, word: int) -> float:
        """The mass of the words that would rank before one with this logarithm and id."""
        first = bisect_left(self._costs, -log_prob, key=float)
        stop = bisect_right(self._costs, -log_prob, first, key=float)
        rank = bisect_left(self._words, word, first, stop)
        return float(self._cumulative[rank - 1]) if rank else 0
