"""The figures that a report on counts is made of."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recurrence:
    """A row of Church and Gale's table: what becomes of the n-grams seen `count` times."""

    count: int
    ngrams: int
    held_out: float | None  # their mean count there, scaled to the size of the training text
    good_turing: float | None
    absolute_discounting: float | None


@dataclass(frozen=True)
class OrderStatistics:
    order: int
    tokens: int
    seen: int
    possible: int
    counts_of_counts: list[int]  # for the counts 1 to 10
    discount: float | None  # absolute discounting's; None where the closed form fails
    kneser_ney_discounts: tuple[float, ...] | None  # modified Kneser-Ney's three
    unseen_share: float | None  # of the held-out tokens' n-grams
    recurrence: list[Recurrence]


@dataclass(frozen=True)
class BoundWord:
    word: str
    count: int
    contexts: int  # the distinct words before it
    usually_after: str
