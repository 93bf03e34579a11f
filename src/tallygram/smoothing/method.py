"""What a smoothing method must supply."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.layout import UnseenRule
from tallygram.ngrams.loops import tally
from tallygram.runtime.arrays import Floats, Integers
from tallygram.runtime.errors import UsageError, warn
from tallygram.smoothing.level import Histories, Level

if TYPE_CHECKING:
    from tallygram.smoothing.tuning.held_out import HeldOut

# n[r] rows of one order have the count r, for r up to 8; n[9] have more.
CountsOfCounts: TypeAlias = NDArray[np.int64]
PerOrder: TypeAlias = float | Sequence[float]  # one value for all orders, or one each from the unigrams up
Value = TypeVar("Value", bound=float | tuple[float, ...])

NEEDS_CONTEXTS = "the number of distinct words before each n-gram"


class Shares(NamedTuple):
    """P(word | history) = own + weight * P(word | the history without its first word).

    In a back-off form, a follower gets only `own`, and `weight` is the mass for the other words.
    """

    own: Floats  # for each follower
    weight: Floats  # for each history


@dataclass(frozen=True)
class Method(ABC):
    """A method and its parameters. Those left as None are found from the counts or from held-out text.

    It works in three steps, so that the counts need never be in one place: `statistics` for each block,
    `fit` on their sums, and `shares` for each block.
    """

    name: ClassVar[str]
    uses_continuation_counts: ClassVar[bool] = False
    works_in_shards: ClassVar[bool] = True
    divides_by_own_count: ClassVar[bool] = False  # of a history, even where its followers sum to less
    discounts_unigrams: ClassVar[bool] = False  # even when every word of a closed vocabulary was seen

    @property
    def backs_off(self) -> bool:
        return bool(getattr(self, "backoff", False))

    @property
    def prunes_from_counts(self) -> bool:
        """Whether pruning to a size can move the counts of what it drops: the interpolated Kneser-Neys."""
        return self.uses_continuation_counts and self.works_in_shards and not self.backs_off

    @property
    def unseen_rule(self) -> UnseenRule:
        return UnseenRule()

    def needs_raw_too(self, anyway: bool) -> bool:
        """Whether raw counts must be kept beside continuation counts, for itself or `anyway`."""
        return self.uses_continuation_counts and anyway

    @property
    def can_tune(self) -> bool:
        """Whether it has a parameter that is not given and that held-out text can set."""
        return False

    @property
    def must_tune(self) -> bool:
        return False

    def why_not_cut_off(self, tuned: bool) -> str | None:
        """What it needs that counts no longer show once their rare n-grams are gone."""
        return None

    def check(self, order: int) -> None:  # noqa: B027
        """Refuse parameters that do not fit this order."""

    def statistics(self, count: Integers) -> CountsOfCounts:
        counts_of_counts = np.zeros(10, np.int64)
        tally(np.minimum(count, 9), counts_of_counts)
        return counts_of_counts

    @staticmethod
    def summarize(histories: Histories) -> Floats:
        """What `tune` needs to know of each history's followers: one row of sums for each history."""
        return histories.distinct[:, None]

    def tune(self, held_out: "HeldOut", statistics: list[CountsOfCounts]) -> Self:
        """This method with the parameters that give the held-out text the highest probability."""
        raise NotImplementedError

    def fit(self, statistics: list[CountsOfCounts]) -> Self:
        """This method with every parameter set, given each order's summed statistics."""
        return self

    def resample(self, levels: list[Level], uniform: Floats) -> tuple[Self, list[Level]]:
        """For a method that must see all the counts at once, before `shares`."""
        return self, levels

    @abstractmethod
    def shares(self, histories: Histories) -> Shares:
        """Divide each history's probability. A history whose total is 0 may get any values."""

    def description(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self)}


def set_numbers(method: Method, field: str, above: float, at_most: float, *, or_equal: bool = False) -> None:
    """Check that a parameter is None or numbers in a range, and store it as floats in tuples."""

    def checked(value: Any) -> Any:
        if isinstance(value, (list, tuple, np.ndarray)) and len(value):
            return tuple(map(checked, value))
        if isinstance(value, Real) and math.isfinite(number := float(value)):  # noqa: SIM102
            if (above < number or (or_equal and above == number)) and number <= at_most:
                return number
        limits = f"{'at least' if or_equal else 'above'} {above:g}" + f" and at most {at_most:g}" * (at_most < math.inf)
        raise UsageError(f"{method.name}: the {field.replace('_', ' ')} must be {limits}, not {value!r}")

    if (value := getattr(method, field)) is not None:
        object.__setattr__(method, field, checked(value))


def check_per_order(method: Method, order: int, *fields: str) -> None:
    for field in fields:
        value = getattr(method, field)
        if isinstance(value, tuple) and (len(value) != order or not all(isinstance(each, float) for each in value)):
            name = field.replace("_", " ")
            raise UsageError(f"{method.name}: give one {name}, or one for each of the {order} orders, not {value}")


def at_order(value: PerOrder | None, order: int, default: float = 0.0) -> float:
    if value is None:
        return default
    return value[order - 1] if isinstance(value, Sequence) else value


def with_fallback(
    closed_form: Callable[[CountsOfCounts], Value | None], statistics: list[CountsOfCounts], fallback: Value
) -> list[Value]:
    """Each order's discounts, with one warning for all orders where the closed form fails."""
    found = list(map(closed_form, statistics))
    if failed := [str(order) for order, n in enumerate(statistics, 1) if n[1:].any() and not found[order - 1]]:
        warn(
            f"the counts of order {', '.join(failed)} are too few or too regular to estimate discounts from, "
            f"so it takes {', '.join(f'{each:g}' for each in np.atleast_1d(fallback))} there"
        )
    return [discounts or fallback for discounts in found]
