"""How often each n-gram comes up in the text that a model itself would write.

Kneser-Ney's lower orders are poor estimates of that, so the chain rule will not do. This is the stationary
distribution of the model as a Markov chain, where </s> leads to <s>, found by power iteration:

    visits(h) = P(the state is h, or backs off to h) = P(h) + the sum of visits(v h) weight(v h) - P(v h)
    gain(h w) = visits(h) (P(w | h) - weight(h) P(w | h')) + the sum of gain(v h w)
    P(h w)    = gain(h w) + visits(h) weight(h) P(w | h')

The sums are over the rows that have one more word v in front.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.loops import scatter_add
from tallygram.ngrams.plain import PlainLayout
from tallygram.ngrams.segments import Segments, gather
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Integers, linear
from tallygram.runtime.parallel import blocks

Singles = NDArray[np.float32]

_ITERATIONS = 8


class _Transitions:
    """What does not change between iterations."""

    def __init__(self, model: PlainLayout, order: int, suffixes: Integers) -> None:
        self.suffixes, self.starts = suffixes, model.trie.starts(order)[:]
        self.own, self.passed = np.empty((2, len(suffixes)), np.float32)  # the two terms of P(w | h)
        log_probs, log_backoffs = model.log_probs, model.log_backoffs[order - 2]

        def split(block: slice) -> None:
            segments = Segments.around(self.starts, block)
            lower = gather(log_probs[order - 2], suffixes[block])
            self.passed[block] = passed = linear(segments.spread(log_backoffs[segments.histories]) + lower)
            self.own[block] = linear(log_probs[order - 1][block]) - passed

        parallel.run(split, blocks(len(suffixes)))


def ngram_probabilities(model: PlainLayout, suffixes: Sequence[Integers]) -> list[Singles]:
    """For each order below the top. As a history, <s> has the probability of </s>."""
    top, vocabulary = len(model.records), model.vocabulary
    if top == 1:
        return []
    orders = {order: _Transitions(model, order, suffixes[order - 1]) for order in range(2, top + 1)}
    unigrams = linear(model.log_probs[0]).astype(np.float32)
    weights = [np.exp(np.minimum(logs, 10) * np.float32(np.log(10))) for logs in model.log_backoffs]
    for words, weight in zip(model.trie.words, weights, strict=False):
        weight[words[:] == vocabulary.end_id] = 0  # its state is <s>

    # Start from the chain rule.
    probs = [unigrams.copy()]
    probs[0][vocabulary.start_id] = max(probs[0][vocabulary.end_id], 1e-3)
    for order in range(2, top):
        probs.append(np.repeat(probs[-1], np.diff(orders[order].starts)) * (orders[order].own + orders[order].passed))
    visits = [np.empty_like(each) for each in probs]
    with progress.stage("Weighing histories", _ITERATIONS) as advance:
        for _ in range(_ITERATIONS):
            _find_visits(probs, visits, weights, suffixes)
            for each in probs:
                each.fill(0)
            for order in range(top, 1, -1):
                from_above = probs[order - 1] if order < top else None
                _emit(orders[order], visits[order - 2], from_above, probs[order - 2])
            probs[0] += unigrams * np.float32((visits[0] * weights[0]).sum(dtype=np.float64))
            total = np.float32(max(probs[0].sum(dtype=np.float64), 1e-30))
            probs[0][vocabulary.start_id] = probs[0][vocabulary.end_id]
            for each in probs:
                each /= total
            advance(1)
    return [np.maximum(each, 0, out=each) for each in probs]


def _find_visits(
    probs: list[Singles], visits: list[Singles], weights: list[Singles], suffixes: Sequence[Integers]
) -> None:
    for prob, visit in zip(probs, visits, strict=True):
        visit[:] = prob

    def passed_down(k: int, block: slice) -> Singles:
        change: Singles = np.maximum(visits[k][block], 0) * weights[k][block] - probs[k][block]
        return change

    for k in range(len(probs) - 1, 0, -1):
        parts = blocks(len(probs[k]))
        for block, change in zip(parts, parallel.stream(partial(passed_down, k), parts), strict=True):
            scatter_add(suffixes[k][block], change, visits[k - 1])
    for visit in visits:
        np.maximum(visit, 0, out=visit)


def _emit(order: _Transitions, visits: Singles, probs: Singles | None, below: Singles) -> None:
    """`probs` holds the gains from above, and gets the rows' probabilities; `below` gets their gains."""

    def gains(block: slice) -> Singles:
        segments = Segments.around(order.starts, block)
        visit = segments.spread(visits[segments.histories])
        gain: Singles = visit * order.own[block]
        if probs is not None:
            gain += probs[block]
            probs[block] = gain + visit * order.passed[block]
        return gain

    parts = blocks(len(order.own))
    for block, gain in zip(parts, parallel.stream(gains, parts), strict=True):
        scatter_add(order.suffixes[block], gain, below)
