"""What a method supplies so that held-out text can set its parameters."""

from abc import abstractmethod
from typing import Self

from tallygram.runtime.arrays import Floats
from tallygram.smoothing.level import CountsOfCounts, Histories
from tallygram.smoothing.method import Method
from tallygram.smoothing.tuning.held_out import HeldOutCounts


class TunableMethod(Method):
    @property
    @abstractmethod
    def can_tune(self) -> bool:
        """Whether it has a parameter that is not given."""

    @property
    def must_tune(self) -> bool:
        """Whether it has no other way to set that parameter, so that training text is set aside if need be."""
        return False

    @staticmethod
    def summarize(histories: Histories) -> Floats:
        """What `tune` needs to know of each history's followers: one row of sums for each history."""
        return histories.distinct[:, None]

    @abstractmethod
    def tune(self, held_out: HeldOutCounts, statistics: list[CountsOfCounts]) -> Self:
        """This method with the parameters that give the held-out text the highest probability."""


def can_tune(method: Method) -> bool:
    return isinstance(method, TunableMethod) and method.can_tune


def must_tune(method: Method) -> bool:
    return isinstance(method, TunableMethod) and method.must_tune
