"""Learning interpolation weights on held-out text by expectation-maximisation."""

import numpy as np

from tallygram.runtime.arrays import Floats, Integers
from tallygram.smoothing.tuning.held_out import HeldOutCounts
from tallygram.smoothing.tuning.optimize import rounded

_BUCKETS = 16
_MOST_STEPS = 500
_ENOUGH_GAIN = 1e-6  # nats a token
_LEAST_WEIGHT = 1e-5


def bucket_of(total: Floats) -> Integers:
    """The whole part of log2."""
    buckets: Integers = np.clip(np.frexp(total)[1] - 1, 0, _BUCKETS - 1)
    return buckets


def learn_weights(held_out: HeldOutCounts) -> tuple[float, ...]:
    """One weight for each order. A token renormalises over the orders whose history was seen.

    So the usual EM step, a weight's expected share of the tokens, is divided by its expected share of the
    chances to be drawn.
    """
    terms = np.array([_unigram_term(held_out), *(order.relative_frequency for order in held_out.orders[1:])])
    in_play = np.array([order.total[order.history] > 0 for order in held_out.orders], float)
    in_play[0] = 1
    for k in range(1, len(terms)):  # an order that does not fit stands for the longest that does
        too_long = held_out.longest <= k
        terms[k, too_long], in_play[k, too_long] = terms[k - 1, too_long], in_play[k - 1, too_long]

    weights, before = np.full(len(terms), 1 / len(terms)), -np.inf
    for _ in range(_MOST_STEPS):
        mixed, norm = weights @ terms, weights @ in_play
        if (fit := np.log(mixed / norm).mean()) - before < _ENOUGH_GAIN:
            break
        chances = in_play @ (1 / norm)
        weights *= np.divide(terms @ (1 / mixed), chances, out=np.ones_like(chances), where=chances > 0)
        weights = np.maximum(weights / weights.sum(), _LEAST_WEIGHT)
        before = fit
    return rounded(weights / weights.sum())


def learn_bucket_weights(held_out: HeldOutCounts) -> list[tuple[float, ...]]:
    """For each order from 2 and each bucket: of the tokens that get down to it, the share that it explains."""
    unigram, orders = _unigram_term(held_out), held_out.orders[1:]
    terms = [order.relative_frequency for order in orders]
    # The last bucket is for unseen histories, and its weight stays 0.
    buckets = [np.where(order.total > 0, bucket_of(order.total), _BUCKETS)[order.history] for order in orders]
    weights, before = np.zeros((len(orders), _BUCKETS + 1)), -np.inf
    weights[:, :-1] = 0.4
    for _ in range(_MOST_STEPS):
        token_weights = [row.take(bucket) for row, bucket in zip(weights, buckets, strict=True)]
        probs = [unigram]
        for weight, term in zip(token_weights, terms, strict=True):
            probs.append(probs[-1] + weight * (term - probs[-1]))
        if (fit := np.log(probs[-1]).mean()) - before < 10 * _ENOUGH_GAIN:
            break
        reach = 1 / probs[-1]
        for k in reversed(range(len(orders))):
            own = reach * token_weights[k]
            explained = np.bincount(buckets[k], own * terms[k], _BUCKETS + 1)[:-1]
            reached = np.bincount(buckets[k], reach * probs[k + 1], _BUCKETS + 1)[:-1]
            # One made-up token at the order's mean steadies a bucket that the text hardly meets.
            weights[k, :-1] = (explained + (explained.sum() + 0.4) / (reached.sum() + 1)) / (reached + 1)
            reach -= own
        before = fit
    return [rounded(np.minimum(row[:-1], 1 - _LEAST_WEIGHT)) for row in weights]


def _unigram_term(held_out: HeldOutCounts) -> Floats:
    """Witten-Bell's estimate. Text set aside may hold words that the rest lacks, so it always has the floor."""
    unigrams = held_out.orders[0]
    floor = unigrams.summary[1, 0] if held_out.has_floor or not unigrams.count.all() else 0
    term: Floats = (unigrams.count + floor / held_out.vocabulary_size) / (unigrams.total[1] + floor)
    return term
