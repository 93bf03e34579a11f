"""Finding the n lowest of very many numbers, in memory that does not grow with how many there are.

Floating-point numbers can be mapped to unsigned integers that sort in the same way. One pass over the numbers then
counts how many have each value of the top 16 bits, which shows those bits of the n-th lowest. The next pass finds the
next 16 bits, and so on.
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
        """Say which of the next numbers are below the cut. This uses up ties, so give each number once, in order."""
        scores = _comparable(scores)
        is_below: Mask = scores < self.score
        tied = np.flatnonzero(scores == self.score)[: self.ties]
        is_below[tied] = True
        self.ties -= len(tied)
        return is_below


def cut_after(
    read_blocks: Callable[[], Iterable[NDArray[np.floating[Any]]]], wanted: int, dtype: type[np.floating[Any]]
) -> Cut:
    """Return the cut that has the `wanted` lowest numbers below it. Each call of `read_blocks` yields them all."""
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
    """Count each value of the digit at `shift`, among the numbers whose higher digits are the given ones."""
    size = scores.itemsize
    signed = _comparable(scores).view(f"i{size}")
    # Flipping the sign bit of a positive number, and every bit of a negative one, makes the bits sort like the numbers.
    sortable = (signed ^ (signed >> 8 * size - 1 | np.iinfo(signed.dtype).min)).view(f"u{size}")
    unsigned = sortable.dtype.type
    digits = sortable >> unsigned(shift)
    return np.bincount(digits[digits >> unsigned(_DIGIT_BITS) == higher_digits].astype(np.uint16))
