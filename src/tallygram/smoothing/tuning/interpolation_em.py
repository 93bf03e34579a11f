"""Learning Jelinek-Mercer's interpolation weights on held-out text, by expectation-maximisation (EM).

An order's *term* is its estimate of a token's probability: the relative frequency, which is smoothed only for the
unigrams. For history-dependent weights, the histories of each order are grouped into *buckets* by their counts.
"""

import numpy as np

from tallygram.runtime.arrays import Floats, Integers, matmul
from tallygram.smoothing.tuning.held_out import HeldOutCounts
from tallygram.smoothing.tuning.optimize import rounded

_BUCKETS = 16
_MOST_STEPS = 500
_ENOUGH_GAIN = 1e-6  # EM stops when a step gains fewer nats per token.
_LEAST_WEIGHT = 1e-5
_FIRST_BUCKET_WEIGHT = 0.4  # The weight of every bucket before the first step.


def bucket_of(total: Floats) -> Integers:
    """Return the bucket of each history: log2 of its total count, rounded down, and at most the last bucket."""
    buckets: Integers = np.clip(np.frexp(total)[1] - 1, 0, _BUCKETS - 1)
    return buckets


def learn_weights(held_out: HeldOutCounts) -> tuple[float, ...]:
    """Return the weight of each order, from the unigrams up, that best predicts the held-out text.

    For each token, the weights are renormalised over the orders whose history was seen. The usual EM step sets a weight
    to the expected fraction of the tokens that its order explains. Here that fraction is also divided by how often the
    order was available.
    """
    terms = np.array([_unigram_term(held_out), *(order.relative_frequency for order in held_out.orders[1:])])
    is_available = np.array([order.total[order.history] > 0 for order in held_out.orders], float)
    is_available[0] = 1
    # Near the start of a sentence, an order that is too long repeats the longest order that fits.
    for k in range(1, len(terms)):
        too_long = held_out.longest <= k
        terms[k, too_long], is_available[k, too_long] = terms[k - 1, too_long], is_available[k - 1, too_long]

    weights, previous_fit = np.full(len(terms), 1 / len(terms)), -np.inf
    for _ in range(_MOST_STEPS):
        mixed, norm = matmul(weights, terms), matmul(weights, is_available)
        fit = np.log(mixed / norm).mean()
        if fit - previous_fit < _ENOUGH_GAIN:
            break
        chances = matmul(is_available, 1 / norm)
        weights *= np.divide(matmul(terms, 1 / mixed), chances, out=np.ones_like(chances), where=chances > 0)
        weights = np.maximum(weights / weights.sum(), _LEAST_WEIGHT)
        previous_fit = fit
    return rounded(weights / weights.sum())


def learn_bucket_weights(held_out: HeldOutCounts) -> list[tuple[float, ...]]:
    """Return the history-dependent weights that best predict the held-out text.

    The result has a tuple for each order from the bigrams up, with a weight for each bucket. EM treats each token as
    coming from exactly one order. Each step takes the tokens whose history is in a bucket and that came from no higher
    order. It sets the bucket's weight to the expected fraction of those tokens that came from the bucket's order.
    """
    unigram, orders = _unigram_term(held_out), held_out.orders[1:]
    terms = [order.relative_frequency for order in orders]
    # The last bucket is for unseen histories, and its weight stays 0.
    buckets = [np.where(order.total > 0, bucket_of(order.total), _BUCKETS)[order.history] for order in orders]
    weights, previous_fit = np.zeros((len(orders), _BUCKETS + 1)), -np.inf
    weights[:, :-1] = _FIRST_BUCKET_WEIGHT
    for _ in range(_MOST_STEPS):
        token_weights = [row.take(bucket) for row, bucket in zip(weights, buckets, strict=True)]
        probs = [unigram]
        for weight, term in zip(token_weights, terms, strict=True):
            probs.append(probs[-1] + weight * (term - probs[-1]))
        fit = np.log(probs[-1]).mean()
        if fit - previous_fit < 10 * _ENOUGH_GAIN:
            break
        reach = 1 / probs[-1]  # For each token, the weight left by the higher orders, over its probability.
        for k in reversed(range(len(orders))):
            own = reach * token_weights[k]
            explained = np.bincount(buckets[k], own * terms[k], _BUCKETS + 1)[:-1]
            reached = np.bincount(buckets[k], reach * probs[k + 1], _BUCKETS + 1)[:-1]
            # Adding one imaginary token with the order's mean weight steadies a bucket that has few tokens.
            mean_weight = (explained.sum() + _FIRST_BUCKET_WEIGHT) / (reached.sum() + 1)
            weights[k, :-1] = (explained + mean_weight) / (reached + 1)
            reach -= own
        previous_fit = fit
    return [rounded(np.minimum(row[:-1], 1 - _LEAST_WEIGHT)) for row in weights]


def _unigram_term(held_out: HeldOutCounts) -> Floats:
    """Return each token's unigram probability, with Witten-Bell's weight on the uniform distribution.

    A closed vocabulary normally needs no uniform term. It still gets one if a token has no count, which happens when
    the text that was set aside has words that the rest lacks.
    """
    unigrams = held_out.orders[0]
    distinct_words = unigrams.summary[1, 0]  # The unigrams have one history, whose number is 1.
    floor = distinct_words if held_out.has_floor or not unigrams.count.all() else 0
    term: Floats = (unigrams.count + floor / held_out.vocabulary_size) / (unigrams.total[1] + floor)
    return term
