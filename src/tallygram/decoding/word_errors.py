"""Word error rates, and the search for the weights that make the fewest errors."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import TypeAlias

import numpy as np

from tallygram.decoding.labels import is_unspaced
from tallygram.smoothing.tuning.pattern_search import pattern_search

Weights: TypeAlias = tuple[float, float]  # lm_weight and word_bonus

# The errors are a rough function of the weights, so a grid finds the right region before any small steps are taken.
_GRID = tuple(product((0.5, 1.5, 2.5, 4.0), (-1.0, 2.0, 5.0)))
_STEPS = ((0.5, 1.0), (0.25, 0.5))
# More model weight makes each word cost more, which more bonus offsets. So the valley runs along a diagonal.
_DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1))


def comparable_words(text: str) -> list[str]:
    """Without regard to case or Unicode form. In a script with no spaces, each character counts as a word."""
    folded = unicodedata.normalize("NFC", text.casefold()).replace("’", "'")
    if not folded.isascii():
        folded = "".join(f" {letter} " if is_unspaced(letter) else letter for letter in folded)
    return folded.split()


def word_errors(found: Sequence[str], reference: Sequence[str]) -> int:
    """The fewest substitutions, insertions and deletions that turn one into the other."""
    numbers = {word: number for number, word in enumerate(reference)}
    wanted, places = np.array([numbers[word] for word in reference], int), np.arange(len(reference) + 1)
    distances = places.copy()  # from the words found so far to each prefix of the reference
    for word in found:
        distances[1:] = np.minimum(distances[1:] + 1, distances[:-1] + (wanted != numbers.get(word, -1)))
        distances[0] += 1
        distances = np.minimum.accumulate(distances - places) + places  # adds any run of deletions
    return int(distances[-1])


def best_weights(errors_with: Callable[[Weights], float], start: Weights) -> Weights:
    """A grid, and then steps downhill from its best point. Ties keep the earlier weights, starting with `start`."""
    return pattern_search(errors_with, [start, *_GRID], [partial(_neighbours, *steps) for steps in _STEPS])


def _neighbours(weight_step: float, bonus_step: float, centre: Weights) -> list[Weights]:
    around = [(centre[0] + x * weight_step, centre[1] + y * bonus_step) for x, y in _DIRECTIONS]
    return [weights for weights in around if weights[0] >= 0]
