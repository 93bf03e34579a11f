"""What a smoothing method must supply, and what it gets to see."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tallygram.arrays import Floats, Integers
from tallygram.trie._segments import tally
from tallygram.trie.segments import Segments


@dataclass(frozen=True)
class Histories:
    """A block of histories of one order, with all their followers."""

    order: int
    count: Integers  # for each follower
    segments: Segments

    def sum(self, per_follower: NDArray[Any]) -> Floats:
        """For each history, the sum over its followers."""
        return self.segments.sum(per_follower)

    def spread(self, per_history: Floats) -> Floats:
        """For each follower, the value of its history."""
        return self.segments.spread(per_history)

    @cached_property
    def total(self) -> Floats:
        """For each history, the sum of its followers' counts."""
        return self.sum(self.count)


class Shares(NamedTuple):
    """P(word | history) = own + weight * P(word | the history without its first word)."""

    own: Floats  # for each follower
    weight: Floats  # for each history


@dataclass(frozen=True)
class Method(ABC):
    """A method and its parameters. Those left as None are found from the counts.

    It works in three steps, so that the counts need never be in one place: `statistics` for each block,
    `fit` on their sums, and `shares` for each block.
    """

    name: ClassVar[str]
    uses_continuation_counts: ClassVar[bool] = False

    def statistics(self, count: Integers) -> NDArray[np.int64]:
        """Numbers about some rows of one order that can be summed: n[r] rows have the count r, up to 8."""
        counts_of_counts = np.zeros(10, np.int64)
        tally(np.minimum(count, 9), counts_of_counts)
        return counts_of_counts

    @abstractmethod
    def fit(self, statistics: list[NDArray[np.int64]]) -> Self:
        """This method with every parameter set, given each order's summed statistics."""

    @abstractmethod
    def shares(self, histories: Histories) -> Shares:
        """Divide each history's probability. A history whose total is 0 may get any values."""

    def parameters(self) -> dict[str, Any]:
        return asdict(self)
