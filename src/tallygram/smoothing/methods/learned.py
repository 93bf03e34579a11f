"""The parameters of learned smoothing. The package `learning` does the work, which needs the text and not counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from tallygram.runtime.checks import whole_number
from tallygram.runtime.errors import UsageError, option
from tallygram.runtime.public import shows_only
from tallygram.smoothing.level import Histories
from tallygram.smoothing.method import HOOKS, Method, Shares

MOST_CLASSES = 5000  # With this many classes, the tables of class pairs already take over a gigabyte.


@shows_only(*HOOKS, "classes", "growth", "epochs", "seed")
@dataclass(frozen=True)
class Learned(Method):
    """Modified Kneser-Ney, improved with word classes and refitted on held-out text. Its name is "learned".

    It adds unseen n-grams that the word classes make likely, learns a correction to every probability, and prunes the
    result. That gives an ordinary back-off model, usually with a lower perplexity than Kneser-Ney of the same size.
    Training is far slower, must fit in memory, and needs the text itself, so `estimate` refuses this method. If
    held-out text shows no clear gain, a warning says so, and the model is modified Kneser-Ney.

    Args:
        classes: The number of word classes, from 1 to 5,000, or a list of numbers to use several groupings of the
            words. By default it depends on the size of the text.
        growth: A factor on how readily unseen n-grams are added. With 0, none are.
        epochs: The number of passes that fitting makes over the held-out text.
        seed: The seed of the random numbers that fitting uses.

    Raises:
        UsageError: If a parameter is out of range.

    Example:
        Each animal has its own verbs, so the classes of the words tell which unseen pairs are likely.

        >>> import tallygram as tg
        >>> import random
        >>> pick = random.Random(0).randrange
        >>> text = [f"{animal}{pick(40)} {verb}{pick(40)}" for animal, verb in [("cat", "purr"), ("dog", "bark")] * 600]
        >>> model = tg.train(text[:900], order=2, method=tg.Learned(classes=4, epochs=2), dev=text[900:])
        >>> model.method["name"]
        'learned'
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
        """Return the error for an attempt to estimate this method from counts."""
        return UsageError(
            f"{self.name} needs the training text itself, and not only its counts: train a model from the text, "
            f"or use modified-kneser-ney with {option('dev')}"
        )


def checked_classes(number: object) -> int:
    """Return a number of word classes as an int, or raise a UsageError if it is not a whole number in range."""
    return whole_number(number, "the number of classes", most=MOST_CLASSES)
