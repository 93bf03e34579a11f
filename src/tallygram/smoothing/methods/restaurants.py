"""The state of Pitman-Yor's sampler, and the draws of its discounts and strengths (Teh, 2006)."""

from itertools import accumulate, pairwise

import numpy as np

from tallygram.runtime.arrays import Floats, Integers
from tallygram.runtime.errors import InputError
from tallygram.smoothing.level import Level


class Hierarchy:
    """All orders in one numbering. It starts with one table for each dish, which is Kneser-Ney's seating."""

    def __init__(self, levels: list[Level]) -> None:
        self.dishes = _slices([len(level.count) for level in levels])
        self.places = _slices([len(level.starts) - 1 for level in levels])
        self.customers = np.concatenate([level.count for level in levels], dtype=np.int64)
        self.tables = np.minimum(self.customers, 1)
        parents = [
            level.suffix.astype(np.int64) + below.start for level, below in zip(levels[1:], self.dishes, strict=False)
        ]
        self.parent = np.concatenate([~levels[0].suffix, *parents], dtype=np.int64)
        sizes = np.concatenate([np.diff(level.starts) for level in levels])
        self.restaurant = np.repeat(np.arange(len(sizes), dtype=np.int64), sizes)
        self.restaurant_customers = np.bincount(self.restaurant, self.customers, len(sizes)).astype(np.int64)
        self.restaurant_tables = np.bincount(self.restaurant, self.tables, len(sizes)).astype(np.int64)

        most_customers = self.customers.copy()  # if every customer above had a table alone
        for dishes in self.dishes[:0:-1]:
            np.add.at(most_customers, self.parent[dishes], most_customers[dishes] - self.tables[dishes])
        if most_customers[self.dishes[0]].sum() >= 2**31:
            raise InputError("pitman-yor seats every token, and takes at most 2 billion; use modified-kneser-ney")
        self.first_table = np.concatenate([[0], np.cumsum(most_customers)], dtype=np.int64)
        self.table_sizes = np.zeros(self.first_table[-1], np.int32)
        self.table_sizes[self.first_table[:-1][self.tables > 0]] = self.customers[self.tables > 0]

    def draw_parameters(self, level: int, discount: float, strength: float, random: np.random.Generator) -> Floats:
        """A new discount and strength, by auxiliary variables, under the priors Beta(1, 1) and Gamma(1, 1)."""
        customers, tables = self.restaurant_customers[self.places[level]], self.restaurant_tables[self.places[level]]
        dishes = self.dishes[level]
        sizes = self.table_sizes[self.first_table[dishes.start] : self.first_table[dishes.stop]]
        i, restaurants = _exceeding(tables)
        by_strength = random.binomial(restaurants, strength / (strength + discount * i)).sum()
        j, large_tables = _exceeding(sizes)
        by_rest = random.binomial(large_tables, (1 - discount) / (j - discount)).sum()
        shrink = np.log(np.maximum(random.beta(strength + 1, customers[customers > 1] - 1), 1e-300)).sum()
        new_discount = random.beta(1 + restaurants.sum() - by_strength, 1 + by_rest)
        return np.array([np.clip(new_discount, 1e-6, 1 - 1e-6), random.gamma(1 + by_strength, 1 / (1 - shrink))])


def _slices(sizes: list[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


def _exceeding(values: Integers) -> tuple[Integers, Integers]:
    """Each number from 1 to just below the largest value, and how many values exceed it."""
    at_least = np.cumsum(np.bincount(values[values > 1])[::-1])[::-1][2:]
    return np.arange(1, len(at_least) + 1), at_least
