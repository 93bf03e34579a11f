"""Drawing one word from a distribution."""

import math
from dataclasses import dataclass

import numpy as np

from tallygram.runtime.arrays import Floats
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
