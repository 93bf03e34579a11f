"""Choosing the few values that stand for a column of logarithms."""

from collections.abc import Sequence

import numpy as np

from tallygram.ngrams.storage.loops import count_below
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, Integers, Logs
from tallygram.runtime.parallel import blocks

_LOWEST, _HIGHEST, _BINS_PER_UNIT = -48, 16, 1024
_CENTRES = np.arange(_LOWEST, _HIGHEST, 1 / _BINS_PER_UNIT) + 0.5 / _BINS_PER_UNIT  # of the histogram's bins


def exact_codebook(column: Column, size: int, exact: Sequence[float]) -> Logs | None:
    """The column's distinct values and `exact`, sorted, unless that makes more than `size`."""
    distinct = np.unique(np.array(exact, np.float32))
    for block in blocks(len(column)):
        distinct = np.union1d(distinct, column[block])
        parallel.between_blocks()
        if len(distinct) > size:
            return None
    return distinct


def codebook(column: Column, size: int, exact: Sequence[float]) -> Logs:
    """At most `size` sorted values, `exact` among them. A column with few enough distinct values keeps them all."""
    if (distinct := exact_codebook(column, size, exact)) is not None:
        return distinct
    reserved = np.unique(np.array(exact, np.float32))
    return np.union1d(reserved, _levels(_histogram(column), size - len(reserved)))


def even_codebook(column: Column, step: float, exact: Sequence[float]) -> Logs:
    """Sorted values about `step` apart, wherever the column has any, so that small values are as precise as large."""
    rows = _histogram(column)
    cells = np.arange(len(rows)) // max(1, round(step * _BINS_PER_UNIT))
    mass = np.bincount(cells, rows)
    means = np.bincount(cells, rows * _CENTRES)[mass > 0] / mass[mass > 0]
    return np.union1d(np.array(exact, np.float32), means.astype(np.float32))


def _histogram(column: Column) -> Integers:
    def count(block: slice) -> Integers:
        values = column[block]
        values = values[np.isfinite(values)]
        places = np.clip((values - _LOWEST) * _BINS_PER_UNIT, 0, len(_CENTRES) - 1)
        return np.bincount(places.astype(np.intp), minlength=len(_CENTRES))

    return sum(parallel.stream(count, blocks(len(column))), np.zeros(len(_CENTRES), np.int64))


def _levels(rows: Integers, count: int) -> Logs:
    """Squared error is least where levels are as dense as the cube root of the weighted values.

    A value weighs more the larger the probability that it stands for, since that is how much it sways a sum.
    """
    centres, used = _CENTRES, np.flatnonzero(rows)
    weights = rows * 10 ** (0.5 * np.minimum(centres, 0))
    smooth = np.convolve(weights, np.ones(65), "same")[used[0] : used[-1] + 1]
    # The even share keeps the error of rare values small too, and with it the worst sum.
    density = np.cbrt(smooth) / np.cbrt(smooth).sum()
    even = 10 ** (0.5 * np.minimum(centres[used[0] : used[-1] + 1], 0))
    cumulative = np.cumsum(density + even / even.sum())
    levels = centres[used[0] + cumulative.searchsorted((np.arange(count) + 0.5) / count * cumulative[-1])]
    # Each level moves to the mean of its values, so that errors cancel over a text.
    cells = ((levels[1:] + levels[:-1]) / 2).searchsorted(centres)
    mass = np.bincount(cells, rows, count)
    return np.where(mass > 0, np.bincount(cells, rows * centres, count) / np.maximum(mass, 1), levels).astype(
        np.float32
    )


def codes(values: Logs, book: Logs) -> Integers:
    """The place of the nearest value. Only -inf stands for -inf."""
    places = np.empty(len(values), np.int32)
    count_below((book[1:].astype(np.float64) + book[:-1]) / 2, values, places)
    return places
