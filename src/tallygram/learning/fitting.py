"""Fitting the networks of all orders together, to give held-out text the highest probability, by Adam."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tallygram.learning.batches import Part, Tokens
from tallygram.learning.features import Codes, Scale
from tallygram.learning.formula import Refit, RefitUnigrams
from tallygram.learning.network import OUTPUTS, Network
from tallygram.learning.table import Singles, Table
from tallygram.ngrams.segments import gather
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Floats

_BATCHES = 48
_RATE = 0.01  # it rises for the first steps, and then falls linearly to 0
_WARM_UP_STEPS = 20
_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.99
_WEIGHT_DECAY = 0.05
_SURE_SLOPE = 0.2  # a row with such slopes always counts; one that a token hits has about 1
_TASK_ROWS = 1 << 15  # a fixed number, so that sums do not depend on the threads


@dataclass(frozen=True)
class Function:
    """All that is learnt. It is needed only until the model's values are worked out."""

    scales: Sequence[Scale]
    networks: Sequence[Network]


def fit(table: Table, tokens: Tokens, epochs: int, seed: int) -> Function:
    random = np.random.default_rng(seed)
    batches, scales = tokens.batches(_BATCHES, random)
    networks = [Network.new(len(scale.mean), random) for scale in scales]
    optimizers, steps = [_Adam(network.parameters) for network in networks], epochs * len(batches)
    schedule = [k for _ in range(epochs) for k in random.permutation(len(batches))]
    with progress.stage("Fitting", steps) as advance:
        for step, k in enumerate(schedule):
            rate = _RATE * min(1, (step + 1) / _WARM_UP_STEPS) * (1 - step / steps)
            for optimizer, slopes in zip(optimizers, gradient(table, networks, batches[k], random)[1], strict=True):
                optimizer.climb(slopes, rate)
            advance(1)
    return Function(scales, networks)


def gradient(
    table: Table, networks: Sequence[Network], batch: Sequence[Part], random: np.random.Generator | None = None
) -> tuple[float, list[Singles]]:
    """The batch's natural log probability, and its gradient by each network's parameters.

    With `random`, the gradient is estimated from a sample of the rows. Without, it is exact.
    """
    phase = None if random is None else random.random()
    tasks = [
        (k, slice(first, first + _TASK_ROWS))
        for k, part in enumerate(batch)
        for first in range(0, len(part.count), _TASK_ROWS)
    ]
    outputs = [np.empty((OUTPUTS, len(part.count)), networks[0].parameters.dtype) for part in batch]

    def forward(task: tuple[int, slice]) -> None:
        k, rows = task
        outputs[k][:, rows] = networks[k].outputs(batch[k].codes[:, rows])

    def backward(task: tuple[int, slice]) -> Singles:
        k, rows = task
        codes, by_g = batch[k].codes[:, rows], slopes[k][:, rows].astype(outputs[k].dtype)
        return networks[k].gradient(*((codes, by_g) if phase is None else _sampled(codes, by_g, phase)))

    parallel.run(forward, tasks)
    log_prob, slopes = _through_orders(table, batch, outputs)
    gradients = [np.zeros_like(network.parameters) for network in networks]
    for (k, _), part_gradient in zip(tasks, parallel.stream(backward, tasks), strict=True):
        gradients[k] += part_gradient
    return log_prob, gradients


def _sampled(codes: Codes, slopes: Singles, phase: float) -> tuple[Codes, Singles]:
    """Most followers are unlikely and have tiny slopes. Take a few of those, scaled up so that the mean is the same.

    A row is taken where the running sum of the chances, started at a random `phase`, passes a whole number.
    """
    chances = np.minimum(np.abs(slopes).sum(axis=0) / _SURE_SLOPE, 1)
    taken = np.flatnonzero(np.diff(np.floor(np.cumsum(chances, dtype=np.float64) + phase), prepend=0))
    return codes.take(taken, axis=1), slopes.take(taken, axis=1) / chances[taken]


def _through_orders(table: Table, batch: Sequence[Part], outputs: Sequence[Singles]) -> tuple[float, list[Floats]]:
    """Up the orders for the probabilities, and down again for the slopes by each order's g."""
    unigrams = RefitUnigrams(table, outputs[0])
    refits, probs = [unigrams.refit], [unigrams.probs]
    for listed, part, g in zip(table.orders[1:], batch[1:], outputs[1:], strict=True):
        lower = gather(probs[-1], part.suffix)
        refits.append(Refit(part.segments, part.count, listed.discount(part.count), lower, g))
        probs.append(refits[-1].probs)
    log_prob, slopes, by_probs = 0.0, [], np.zeros(len(probs[-1]))
    for k in reversed(range(len(batch))):
        part, refit, hit = batch[k], refits[k], probs[k][batch[k].hits]
        log_prob += float(np.log(hit).sum() + (part.passes * np.log(refit.weights)).sum())
        np.add.at(by_probs, part.hits, 1 / hit)
        by_g, by_lower = refit.slopes(by_probs if k else by_probs * unigrams.seen_mass, part.passes / refit.weights)
        slopes.append(by_g)
        if k:
            by_probs = np.bincount(part.suffix, by_lower, len(probs[k - 1])).astype(np.float64, copy=False)
    return log_prob, slopes[::-1]


class _Adam:
    """Kingma and Ba (2015), with the decoupled weight decay of Loshchilov and Hutter (2019)."""

    def __init__(self, parameters: Singles) -> None:
        self._parameters, self._steps = parameters, 0
        self._mean, self._square = np.zeros((2, len(parameters)))

    def climb(self, slopes: Singles, rate: float) -> None:
        self._steps += 1
        self._mean += (1 - _MOMENTUM) * (slopes - self._mean)
        self._square += (1 - _SQUARE_MOMENTUM) * (np.square(slopes, dtype=np.float64) - self._square)
        mean, square = self._mean / (1 - _MOMENTUM**self._steps), self._square / (1 - _SQUARE_MOMENTUM**self._steps)
        self._parameters += rate * (mean / (np.sqrt(square) + 1e-4) - _WEIGHT_DECAY * self._parameters)
