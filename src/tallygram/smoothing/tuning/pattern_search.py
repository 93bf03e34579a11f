"""Minimising a function of a few parameters by trying small steps, for functions that have no useful slope."""

from collections.abc import Callable, Hashable, Iterable
from functools import cache
from typing import TypeVar

Point = TypeVar("Point", bound=Hashable)


def pattern_search(
    cost: Callable[[Point], float], starts: Iterable[Point], patterns: Iterable[Callable[[Point], Iterable[Point]]]
) -> Point:
    """Return the point of lowest cost that the search reaches. In a tie, the point that was tried first wins.

    Args:
        cost: The function to minimise. It is called once for each distinct point.
        starts: The search begins at the best of these.
        patterns: Each gives the neighbours of a point. The search moves to the best neighbour for as long as that
            lowers the cost, and then goes on with the next pattern.
    """
    cost = cache(cost)
    best = min(starts, key=cost)
    for neighbours in patterns:
        centre = None
        while best != centre:
            centre = best
            best = min([centre, *neighbours(centre)], key=cost)
    return best
