"""Finding the n lowest of very many numbers, in memory that does not grow with how many there are.

The method is radix selection. Each floating-point number is mapped to an unsigned integer that sorts in the same way,
and that integer is read as 16-bit *digits*. The first pass over the numbers makes a histogram of their top digit, which
reveals the top digit of the n-th lowest number. The next pass looks only at the numbers with that top digit and finds
the second digit, and so on.
"""

import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, Mask

_DIGIT_BITS = 16


@dataclass
class Cut:
    """A dividing line between low and high numbers. NaN counts as infinite.

    Every number less than `score` is below the cut, and so are the first `ties` numbers that equal it.
    """

    score: float
    ties: int = sys.maxsize

    def below(self, scores: NDArray[np.floating[Any]]) -> Mask:
        """Return a mask of the scores that are below the cut.

        Each score that equals `self.score` and is put below the cut reduces `ties` by one. So the caller must pass each
        score only once, and in order.
        """
        scores = _comparable(scores)
        is_below: Mask = scores < self.score
        tied = np.flatnonzero(scores == self.score)[: self.ties]
        is_below[tied] = True
        self.ties -= len(tied)
        return is_below


def cut_after(
    read_blocks: Callable[[], Iterable[NDArray[np.floating[Any]]]], wanted: int, dtype: type[np.floating[Any]]
) -> Cut:
    """Return the cut that has the `wanted` lowest numbers below it.

    `read_blocks` is called once for each pass, and must yield all the numbers, in blocks, every time.
    """
    if not wanted:
        return Cut(-math.inf, 0)
    bits = 8 * np.dtype(dtype).itemsize
    found = 0
    for shift in range(bits - _DIGIT_BITS, -1, -_DIGIT_BITS):
        counts = np.zeros(1 << _DIGIT_BITS, np.int64)
        for block_counts in parallel.stream(partial(_count_digits, found, shift), read_blocks()):
            counts[: len(block_counts)] += block_counts
        digit = int(np.cumsum(counts).searchsorted(wanted))
        wanted -= int(counts[:digit].sum())
        found = found << _DIGIT_BITS | digit
    sign = 1 << bits - 1
    float_bits = found ^ sign if found & sign else found ^ (2 * sign - 1)
    return Cut(float(np.array(float_bits, f"u{bits // 8}").view(dtype)), wanted)


def _comparable(scores: NDArray[np.floating[Any]]) -> NDArray[np.floating[Any]]:
    """Return a copy of the scores in which NaN has become infinity, and -0 has become 0."""
    comparable: NDArray[np.floating[Any]] = np.fmin(scores, np.inf) + 0.0
    return comparable


def _count_digits(higher_digits: int, shift: int, scores: NDArray[np.floating[Any]]) -> Integers:
    """Return a histogram of the 16-bit digit that starts at bit `shift` of each score's sortable integer.

    A score is counted only if its bits above that digit equal `higher_digits`.
    """
    size = scores.itemsize
    signed = _comparable(scores).view(f"i{size}")
    # Flipping the sign bit of a positive number, and every bit of a negative one, makes the bits sort like the numbers.
    sortable = (signed ^ (signed >> 8 * size - 1 | np.iinfo(signed.dtype).min)).view(f"u{size}")
    unsigned = sortable.dtype.type
    digits = sortable >> unsigned(shift)
    return np.bincount(digits[digits >> unsigned(_DIGIT_BITS) == higher_digits].astype(np.uint16))
