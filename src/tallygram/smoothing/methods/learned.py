"""The options of learned smoothing. Its work is in the package `learning`, since it needs the text itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from tallygram.runtime.checks import whole_number
from tallygram.runtime.errors import UsageError, option
from tallygram.smoothing.level import Histories
from tallygram.smoothing.method import Method, Shares

MOST_CLASSES = 5000  # the tables of their pairs then take over a gigabyte


@dataclass(frozen=True)
class Learned(Method):
    """Modified Kneser-Ney, grown with the n-grams that word classes make likely, and refitted on held-out text.

    Args:
        classes: The number of word classes in each class model. By default it depends on the size of the text.
        growth: A factor on how readily unseen n-grams are added. With 0, none are.
        epochs: How often fitting goes through the held-out text.
        seed: That of the function's first weights, and of the order of the held-out text.
    """

    name = "learned"

    classes: int | Sequence[int] | None = None
    growth: float = 1.0
    epochs: int = 10
    seed: int = 0

    def __post_init__(self) -> None:
        if self.classes is not None:
            sizes = list(self.classes) if isinstance(self.classes, Sequence) and self.classes else [self.classes]
            object.__setattr__(self, "classes", tuple(sorted(set(map(checked_classes, sizes)))))
        if not isinstance(self.growth, Real) or not 0 <= float(self.growth) < math.inf:
            raise UsageError(f"{self.name}: the growth must be a number from 0, not {self.growth!r}")
        object.__setattr__(self, "growth", float(self.growth))
        for field, least in (("epochs", 1), ("seed", 0)):
            object.__setattr__(self, field, whole_number(getattr(self, field), f"{self.name}: the {field}", least))

    def shares(self, histories: Histories) -> Shares:
        raise self.needs_text()

    def needs_text(self) -> UsageError:
        return UsageError(
            f"{self.name} needs the training text itself, and not only its counts: train a model from the text, "
            f"or use modified-kneser-ney with {option('dev')}"
        )


def checked_classes(number: object) -> int:
    return whole_number(number, "the number of classes", most=MOST_CLASSES)
