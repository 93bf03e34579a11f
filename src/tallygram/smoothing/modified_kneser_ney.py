"""Interpolated modified Kneser-Ney (Chen and Goodman, 1998).

    P(w | h) = (c(h w) - D(c(h w))) / c(h) + weight(h) P(w | h')
    weight(h) = (the sum of the discounts taken from the followers of h) / c(h)

h' is h without its first word. Below the top order, c counts the distinct words before an n-gram.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tallygram.errors import UsageError, warn
from tallygram.smoothing.method import Histories, Method, Shares

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)


@dataclass(frozen=True)
class ModifiedKneserNey(Method):
    """`discounts` holds, for each order from the unigrams up, those for a count of 1, 2, and 3 or more."""

    name = "modified-kneser-ney"
    uses_continuation_counts = True

    discounts: Sequence[Sequence[float]] | None = None

    def fit(self, statistics: list[NDArray[np.int64]]) -> Self:
        if self.discounts is not None:
            if len(self.discounts) != len(statistics) or not all(map(_are_valid, self.discounts)):
                raise UsageError("give three discounts for each order, above 0 and at most 1, 2 and 3")
            return self
        found = [_closed_form(n) for n in statistics]
        if failed := [str(order) for order, n in enumerate(statistics, 1) if n.any() and not found[order - 1]]:
            warn(
                f"the counts of order {', '.join(failed)} are too few or too regular to estimate discounts "
                "from, so 0.5, 1 and 1.5 are used there"
            )
        return replace(self, discounts=tuple(discounts or FALLBACK_DISCOUNTS for discounts in found))

    def shares(self, histories: Histories) -> Shares:
        assert self.discounts is not None
        count, total = histories.count, histories.total
        discount = np.array([0.0, *self.discounts[histories.order - 1]]).take(count, mode="clip")
        return Shares(own=(count - discount) / histories.spread(total), weight=histories.sum(discount) / total)


def _closed_form(n: NDArray[np.int64]) -> tuple[float, ...] | None:
    """D(r) = r - (r + 1) Y n[r + 1] / n[r], with Y = n[1] / (n[1] + 2 n[2]); None where that fails."""
    if not n[1:4].all():
        return None
    y = n[1] / (n[1] + 2 * n[2])
    discounts = tuple(float(r - (r + 1) * y * n[r + 1] / n[r]) for r in (1, 2, 3))
    return discounts if _are_valid(discounts) else None


def _are_valid(discounts: Sequence[float]) -> bool:
    return len(discounts) == 3 and all(0 < discount <= r for r, discount in enumerate(discounts, 1))
