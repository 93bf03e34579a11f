"""What a smoothing method supplies. Most need only `shares`."""

import dataclasses
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple, Self

from tallygram.ngrams.settings import UnseenRule
from tallygram.runtime.arrays import Floats
from tallygram.smoothing.level import CountsOfCounts, Histories, Level


class Shares(NamedTuple):
    """P(word | history) = own + weight * P(word | the history without its first word).

    In a back-off form, a follower gets only `own`, and `weight` is the mass for the other words.
    """

    own: Floats  # for each follower
    weight: Floats  # for each history


class Method(ABC):
    """A smoothing method with its parameters. Make it a frozen dataclass, so that a model can record those.

    It never sees all the counts at once, so it works unchanged in memory, through files and on a cluster.
    """

    name: ClassVar[str] = "custom"
    backoff: bool = False  # whether a seen n-gram gets only its own share, and nothing from the lower order
    vocabulary_size: int | None = None  # of the uniform distribution, if that covers words that the counts lack

    @abstractmethod
    def shares(self, histories: Histories) -> Shares:
        """Divide each history's probability. A history whose total is 0 may get any values."""

    def fit(self, statistics: list[CountsOfCounts]) -> Self:
        """This method with every parameter set. Override it to set some from each order's counts of counts."""
        return self

    def check(self, order: int) -> None:  # noqa: B027
        """Override it to raise a UsageError, before any work, for parameters that do not fit this order."""

    @property
    def counts(self) -> Literal["raw", "continuation", "both"]:
        """Which counts it smooths below the top order. With "both", `Histories.raw` has the raw ones too."""
        return "raw"

    @property
    def unseen_rule(self) -> UnseenRule:
        """Override it if a history that was never seen does something else than back off."""
        return UnseenRule()

    def below_unigrams(self, uniform: Floats, unknown_id: int) -> Floats:
        """Override it to share the mass that the unigrams free in another way than evenly."""
        return uniform

    def lacks_after_cutoffs(self, is_tuned: bool) -> str | None:
        """What it needs that counts no longer show once their rare n-grams are gone; None if it can do without."""
        return None if self.counts == "raw" else "the number of distinct words before each n-gram"


class SampledMethod(Method):
    """A method that must see all the counts at once before `shares`, and so works only in memory."""

    @abstractmethod
    def resample(self, levels: list[Level], uniform: Floats) -> tuple[Self, list[Level]]:
        """This method with its parameters set, and the levels to smooth."""


def describe_method(method: Method) -> dict[str, Any]:
    """Its name and parameters, as a model records them."""
    parameters: dict[str, Any] = dataclasses.asdict(method) if dataclasses.is_dataclass(method) else {}
    if method.vocabulary_size is None:
        parameters.pop("vocabulary_size", None)
    return {"name": method.name, **parameters}
