"""Fitting the networks of all orders together, to give held-out text the highest probability, by Adam."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from tallygram.learning.batches import BatchOrder, Tokens
from tallygram.learning.features import Codes, Scale
from tallygram.learning.formula import Refit, RefitUnigrams
from tallygram.learning.network import Network
from tallygram.learning.table import NgramList, Singles
from tallygram.ngrams.storage.segments import gather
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


def fit(table: NgramList, tokens: Tokens, epochs: int, seed: int) -> Function:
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
    table: NgramList,
    networks: Sequence[Network],
    batch: Sequence[BatchOrder],
    random: np.random.Generator | None = None,
) -> tuple[float, list[Singles]]:
    """The batch's natural log probability, and its gradient by each network's parameters.

    With `random`, the gradient is estimated from a sample of the rows. Without, it is exact.
    """
    phase = None if random is None else random.random()

    def backward(task: tuple[int, slice, Floats]) -> tuple[int, Singles]:
        k, rows, slopes = task
        codes, by_g = batch[k].codes[:, rows], slopes[:, rows].astype(networks[k].parameters.dtype)
        return k, networks[k].gradient(*((codes, by_g) if phase is None else _sampled(codes, by_g, phase)))

    # Both ways are streams, so the threads run one order's network while this one works on another's formula.
    likelihood = _Likelihood(table, batch, _outputs(networks, batch))
    tasks = ((k, rows, slopes) for k, slopes in likelihood.slopes() for rows in _task_rows(batch[k]))
    gradients = [np.zeros_like(network.parameters) for network in networks]
    for k, part_gradient in parallel.stream(backward, tasks):
        gradients[k] += part_gradient
    return likelihood.log_prob(), gradients


def _task_rows(part: BatchOrder) -> list[slice]:
    """At least one, even for a part with no rows."""
    return [slice(first, first + _TASK_ROWS) for first in range(0, max(1, len(part.count)), _TASK_ROWS)]


def _outputs(networks: Sequence[Network], batch: Sequence[BatchOrder]) -> Iterator[Singles]:
    """Each order's g."""
    tasks = [(k, rows) for k, part in enumerate(batch) for rows in _task_rows(part)]
    results = parallel.stream(lambda task: networks[task[0]].outputs(batch[task[0]].codes[:, task[1]]), tasks)
    for part in batch:
        yield np.concatenate(list(islice(results, len(_task_rows(part)))), axis=1)


def _sampled(codes: Codes, slopes: Singles, phase: float) -> tuple[Codes, Singles]:
    """Most followers are unlikely and have tiny slopes. Take a few of those, scaled up so that the mean is the same.

    A row is taken where the running sum of the chances, started at a random `phase`, passes a whole number.
    """
    chances = np.minimum(np.abs(slopes).sum(axis=0) / _SURE_SLOPE, 1)
    taken = np.flatnonzero(np.diff(np.floor(np.cumsum(chances, dtype=np.float64) + phase), prepend=0))
    return codes.take(taken, axis=1), slopes.take(taken, axis=1) / chances[taken]


class _Likelihood:
    """A batch's probability is worked out up the orders, and its slopes down them."""

    def __init__(self, table: NgramList, batch: Sequence[BatchOrder], outputs: Iterator[Singles]) -> None:
        unigrams = RefitUnigrams(table, next(outputs))
        self._batch, self._seen_mass = batch, unigrams.seen_mass
        self._refits, self._probs = [unigrams.refit], [unigrams.probs]
        for listed, part, g in zip(table.orders[1:], batch[1:], outputs, strict=True):
            lower = gather(self._probs[-1], part.suffix)
            self._refits.append(Refit(part.segments, part.count, listed.discount(part.count), lower, g))
            self._probs.append(self._refits[-1].probs)

    def log_prob(self) -> float:
        return sum(
            float(np.log(probs[part.hits]).sum() + (part.passes * np.log(refit.weights)).sum())
            for part, refit, probs in zip(self._batch, self._refits, self._probs, strict=True)
        )

    def slopes(self) -> Iterator[tuple[int, Floats]]:
        """Each part's place in the batch, and the slopes of `log_prob` by its g."""
        by_probs = np.zeros(len(self._probs[-1]))
        for k in reversed(range(len(self._batch))):
            part, refit = self._batch[k], self._refits[k]
            np.add.at(by_probs, part.hits, 1 / self._probs[k][part.hits])
            by_g, by_lower = refit.slopes(by_probs if k else by_probs * self._seen_mass, part.passes / refit.weights)
            yield k, by_g
            if k:
                by_probs = np.bincount(part.suffix, by_lower, len(self._probs[k - 1])).astype(np.float64, copy=False)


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
