"""How often each n-gram comes up in the text that a model itself would write.

Kneser-Ney's lower orders are poor estimates of that, so the chain rule will not do. This is the stationary
distribution of the model as a Markov chain, where </s> leads to <s>, found by power iteration:

    visits(h) = P(the state is h, or backs off to h) = P(h) + the sum of visits(v h) weight(v h) - P(v h)
    gain(h w) = visits(h) (P(w | h) - weight(h) P(w | h')) + the sum of gain(v h w)
    P(h w)    = gain(h w) + visits(h) weight(h) P(w | h')

The sums are over the rows that have one more word v in front.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.plain import PlainLayout
from tallygram.ngrams.storage.columns import Computed, computed, for_blocks, spread
from tallygram.ngrams.storage.loops import scatter_add
from tallygram.ngrams.storage.scattered import gather_column, scatter
from tallygram.ngrams.storage.store import Store
from tallygram.runtime import progress
from tallygram.runtime.arrays import Column, Integers, Logs, WordIds, linear

Singles = NDArray[np.float32]

_ITERATIONS = 8


class _Transitions:
    """What does not change between iterations, for one order from the bigrams up."""

    def __init__(self, model: PlainLayout, order: int, suffixes: Integers, store: Store) -> None:
        self.suffixes, self.starts = suffixes, model.trie.starts(order)
        # The two terms of P(w | h). Only the rows that are histories need the second.
        self.own = store.zeros(len(suffixes), np.float32)
        self.passed = store.zeros(len(suffixes) * (order < model.order), np.float32)

        def split(own: Singles, out: Singles, log_probs: Logs, log_weights: Logs, lower: Logs) -> None:
            passed = linear(log_weights + lower)
            own[:], out[:] = linear(log_probs) - passed, passed[: len(out)]

        log_weights = spread(self.starts, model.log_backoffs[order - 2])
        lower = gather_column(model.log_probs[order - 2], suffixes, store)
        for_blocks(split, self.own, self.passed, model.log_probs[order - 1], log_weights, lower)


def ngram_probabilities(model: PlainLayout, suffixes: Sequence[Integers], store: Store) -> list[Singles]:
    """For each order below the top. As a history, <s> has the probability of </s>."""
    top, vocabulary = model.order, model.vocabulary
    if top == 1:
        return []

    def weights_of(log_backoffs: Logs, words: WordIds) -> Singles:
        weights: Singles = np.exp(np.minimum(log_backoffs, 10) * np.float32(np.log(10)))
        weights[words == vocabulary.end_id] = 0  # its state is <s>
        return weights

    # These two come first, so that they are the ones in memory: their rows are reached out of sequence.
    probs, visits = ([store.zeros(size, np.float32) for size in model.sizes[:-1]] for _ in range(2))
    orders = {order: _Transitions(model, order, suffixes[order - 1], store) for order in range(2, top + 1)}
    unigrams = linear(model.log_probs[0]).astype(np.float32)
    weights = [
        store.copy(computed(weights_of, *columns), np.float32)
        for columns in zip(model.log_backoffs, model.trie.words, strict=False)
    ]

    # Start from the chain rule.
    probs[0][:] = unigrams
    probs[0][vocabulary.start_id] = max(probs[0][vocabulary.end_id], 1e-3)
    for order in range(2, top):
        rows = orders[order]
        for_blocks(_chain, probs[order - 1], spread(rows.starts, probs[order - 2]), rows.own, rows.passed)
    total = np.float32(1)  # what `probs` have yet to be divided by
    with progress.stage("Weighing histories", _ITERATIONS) as advance:
        for _ in range(_ITERATIONS):
            _find_visits(probs, total, visits, weights, suffixes, store)
            for order in range(top, 1, -1):
                gains = _gains(orders[order], visits[order - 2], probs[order - 1] if order < top else None)
                scatter(scatter_add, probs[order - 2], [suffixes[order - 1], gains], store)
            probs[0] += unigrams * np.float32((visits[0] * weights[0]).sum(dtype=np.float64))
            total = np.float32(max(probs[0].sum(dtype=np.float64), 1e-30))
            probs[0][vocabulary.start_id] = probs[0][vocabulary.end_id]
            advance(1)
    for each in probs:
        for_blocks(lambda prob: np.maximum(prob / total, 0, out=prob), each)
    return probs


def _chain(out: Singles, history_probs: Singles, own: Singles, passed: Singles) -> None:
    out[:] = history_probs * (own + passed)


def _find_visits(
    probs: list[Singles],
    total: np.float32,
    visits: list[Singles],
    weights: list[Singles],
    suffixes: Sequence[Integers],
    store: Store,
) -> None:
    """From `probs` divided by `total`. They are left at zero, ready for the gains."""

    def passed_down(prob: Singles, visit: Singles, weight: Singles) -> Singles:
        change: Singles = np.maximum(visit, 0, out=visit) * weight - prob / total
        prob.fill(0)
        return change

    for prob, visit in zip(probs, visits, strict=True):
        for_blocks(lambda prob, visit: np.divide(prob, total, out=visit), prob, visit)
    for k in range(len(probs) - 1, 0, -1):
        scatter(
            scatter_add, visits[k - 1], [suffixes[k], computed(passed_down, probs[k], visits[k], weights[k])], store
        )
    np.maximum(visits[0], 0, out=visits[0])
    probs[0].fill(0)


def _gains(order: _Transitions, visits: Singles, probs: Singles | None) -> Column:
    """`probs` holds the gains from above. As each block is read, it gets the rows' probabilities in their place."""
    history_visits = spread(order.starts, visits)

    def of_block(block: slice) -> Singles:
        visit = history_visits[block]
        gain: Singles = visit * order.own[block]
        if probs is not None:
            gain += probs[block]
            probs[block] = gain + visit * order.passed[block]
        return gain

    return Computed(len(order.own), of_block)
