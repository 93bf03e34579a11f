"""Hierarchical Pitman-Yor (Teh, 2006), by seeded Gibbs sampling.

    P(w | h) = (c(h w) - d t(h w) + (s + d t(h)) P(w | h')) / (s + c(h))

for a discount d and a strength s at each order. t counts tables, and below the top order c counts the tables
of the order above. All are averaged over the later sweeps, which gives one back-off model. With one table
for each word and s = 0, this is Kneser-Ney.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tallygram.runtime import progress
from tallygram.runtime.arrays import Floats
from tallygram.runtime.errors import UsageError
from tallygram.runtime.parallel import blocks
from tallygram.smoothing.level import Histories, Level
from tallygram.smoothing.method import SampledMethod, Shares
from tallygram.smoothing.methods._seating import Seating
from tallygram.smoothing.methods.parameters import PerOrder, at_order, check_per_order, set_numbers
from tallygram.smoothing.methods.restaurants import Hierarchy


@dataclass(frozen=True)
class PitmanYor(SampledMethod):
    """The discount and the strength are sampled unless given. With no sweeps, each word keeps one table."""

    name = "pitman-yor"
    counts = "continuation"

    discount: PerOrder | None = None
    strength: PerOrder | None = None
    sweeps: int = 60
    seed: int = 0

    def __post_init__(self) -> None:
        set_numbers(self, "discount", above=0, at_most=1 - 1e-6)
        set_numbers(self, "strength", above=0, at_most=math.inf, or_equal=True)
        if not all(isinstance(number, int) and number >= 0 for number in (self.sweeps, self.seed)):
            raise UsageError(f"{self.name}: the sweeps and the seed must be whole numbers from 0")

    def lacks_after_cutoffs(self, is_tuned: bool) -> str | None:
        return "every token, to seat it"

    def check(self, order: int) -> None:
        check_per_order(self, order, "discount", "strength")

    def shares(self, histories: Histories) -> Shares:
        assert histories.level.tables is not None
        strength = at_order(self.strength, histories.order)
        taken = at_order(self.discount, histories.order) * histories.level.tables[histories.segments.rows]
        total = histories.total + strength
        return Shares((histories.count - taken) / histories.spread(total), (histories.sum(taken) + strength) / total)

    def resample(self, levels: list[Level], uniform: Floats) -> tuple[Self, list[Level]]:
        state, random = Hierarchy(levels), np.random.default_rng(self.seed)
        orders = range(1, len(levels) + 1)
        given = ((self.discount, 0.75), (self.strength, 1.0))
        parameters = np.array([[at_order(value, order, start) for order in orders] for value, start in given])
        is_sampled = np.array([value is None for value, _ in given])
        seating = Seating(state, uniform, parameters[0], parameters[1], int(random.integers(2**63)))

        burn_in = self.sweeps // 2
        current = [state.customers, state.tables, parameters]
        sums = [np.zeros(each.shape) for each in current]
        with progress.stage("Sampling", self.sweeps) as advance:
            for sweep in range(self.sweeps):
                for level, dishes in reversed(list(enumerate(state.dishes))):
                    for block in blocks(dishes.stop, dishes.start, divisor=256):
                        seating.reseat(level, block.start, block.stop)
                    drawn = state.draw_parameters(level, parameters[0, level], parameters[1, level], random)
                    parameters[is_sampled, level] = drawn[is_sampled]
                if sweep >= burn_in:
                    for total, each in zip(sums, current, strict=True):
                        total += each
                advance(1)
        customers, tables, means = (
            total / (self.sweeps - burn_in) if self.sweeps else each.astype(float)
            for total, each in zip(sums, current, strict=True)
        )
        means = np.where(is_sampled[:, None], means, parameters)
        return replace(self, discount=means[0].tolist(), strength=means[1].tolist()), [
            replace(level, count=customers[dishes], tables=tables[dishes])
            for level, dishes in zip(levels, state.dishes, strict=True)
        ]
