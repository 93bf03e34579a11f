"""Maximum likelihood for a few dozen bounded parameters, by projected Gauss-Newton steps."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Floats

_MOST_STEPS = 30
_ENOUGH_GAIN = 2e-5  # nats a token, so 0.002% of the perplexity
_PULL = 4.0  # the precision of a prior around the start, which matters only for a very short text
_NUDGE = 1e-5


Probabilities = Callable[[Floats], Floats]
# Given the point and the probabilities there: fill one row for each free parameter with each token's d ln P.
Slopes = Callable[[Floats, Floats, NDArray[np.float32]], None]


def maximize_likelihood(
    probabilities: Probabilities, find_slopes: Slopes, start: Floats, lowest: Floats, highest: Floats
) -> Floats:
    """`probabilities(parameters)` gives each token's, all above 0. A parameter with equal bounds is fixed."""
    free = np.flatnonzero(lowest < highest)
    point = start = np.clip(start, lowest, highest)

    def objective(at: Floats) -> tuple[float, Floats]:
        prob = probabilities(at)
        return float(np.log(prob).sum() - _PULL / 2 * np.square(at - start).sum()), prob

    best, prob = objective(point)
    slopes = np.empty((len(free), len(prob)), np.float32)
    with progress.stage("Tuning", None) as advance:
        for _ in range(_MOST_STEPS):
            find_slopes(point, prob, slopes)
            gradient = slopes.sum(axis=1, dtype=np.float64) - _PULL * (point - start)[free]
            curvature = slopes @ slopes.T + _PULL * np.eye(len(free))
            step = np.zeros_like(point)
            step[free] = _bounded_step(gradient, curvature, (lowest - point)[free], (highest - point)[free])
            for _ in range(8):
                trial = np.clip(point + step, lowest, highest)
                value, trial_prob = objective(trial)
                if value > best:
                    break
                step /= 2
            else:
                break
            point, prob, best, gain = trial, trial_prob, value, value - best
            advance(1)
            if gain < _ENOUGH_GAIN * len(prob):
                break
    return point


def slopes_by_nudging(probabilities: Probabilities, lowest: Floats, highest: Floats) -> Slopes:
    free = np.flatnonzero(lowest < highest)

    def find_slopes(point: Floats, prob: Floats, slopes: NDArray[np.float32]) -> None:
        def find_one(place: int) -> None:
            nudge = _NUDGE if point[free[place]] + _NUDGE <= highest[free[place]] else -_NUDGE
            nudged = point.copy()
            nudged[free[place]] += nudge
            slopes[place] = (probabilities(nudged) / prob - 1) / nudge

        parallel.run(find_one, range(len(free)))

    return find_slopes


def _bounded_step(gradient: Floats, curvature: Floats, lowest: Floats, highest: Floats) -> Floats:
    """The top of the quadratic model inside the bounds, by coordinate ascent."""
    step = np.zeros_like(gradient)
    for _ in range(100):
        before = step.copy()
        for i, row in enumerate(curvature):
            step[i] = min(max(step[i] + (gradient[i] - row @ step) / row[i], lowest[i]), highest[i])
        if np.abs(step - before).max() < 1e-4:
            break
    return step


def rounded(values: Floats) -> tuple[float, ...]:
    """To five digits: short to print, and the same wherever the last bits of a sum differ."""
    return tuple(float(f"{value:.5g}") for value in values)
