"""Drawing one word from a distribution."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Any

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
    """Some words with their probabilities as shares of the highest, to a power. The words ascend."""

    def __init__(self, words: WordIds, log_probs: Logs, power: float, left_out: int) -> None:
        """The word that is left out has no probability."""
        self._words, self._power = words, power
        self._log_probs = np.where(words == left_out, np.float32(-np.inf), log_probs)
        self.highest = float(self._log_probs.max())
        self._cumulative: Any = self._cumulative_mass(self._log_probs).data
        self.total = float(self._cumulative[-1])

    def place_at(self, share: float) -> int:
        """Of the word at which the cumulative mass passes this share."""
        return bisect_right(self._cumulative, share * self.total, 0, len(self._cumulative) - 1)

    def before(self, log_prob: float, word: int) -> float:
        """The mass of the words that would rank before one with this logarithm and id. Ties go to the lower id."""
        costs, words, cumulative = self._ranked
        first = bisect_left(costs, -log_prob)
        rank = bisect_left(words, word, first, bisect_right(costs, -log_prob, first))
        return float(cumulative[rank - 1]) if rank else 0

    @cached_property
    def _ranked(self) -> tuple[Any, Any, Floats]:
        """From the most probable word down: minus the logarithms, the words, and the cumulative mass."""
        ranking = np.argsort(-self._log_probs, kind="stable")
        log_probs = self._log_probs[ranking]
        return (-log_probs).data, self._words[ranking].data, self._cumulative_mass(log_probs)

    def _cumulative_mass(self, log_probs: Logs) -> Floats:
        below_highest = log_probs.astype(np.float64) - (self.highest if self.highest > -math.inf else 0)
        return np.cumsum(np.exp(below_highest * (self._power * math.log(10))))
