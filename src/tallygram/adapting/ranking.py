"""The most probable words under a sum of terms, each of which can rank its own (Fagin's threshold algorithm)."""

import math
from collections.abc import Callable, Iterable
from operator import itemgetter

import numpy as np

from tallygram.runtime.arrays import probability
from tallygram.scoring.next_word.prediction import Ranked
from tallygram.scoring.scorer import Scorer, State


def best_of_sum(scorer: Scorer, state: State, k: int, terms: Callable[[int], Iterable[tuple[float, Ranked]]]) -> Ranked:
    """`terms(n)` gives each term's weight and its n best words, by the scorer's ids.

    A word in none of those lists gets at most the last value of each. Once k words beat that sum, no other can enter.
    """
    asked = 2 * k
    while True:
        lists = list(terms(asked))
        bound = sum(weight * ranked[-1][0] for weight, ranked in lists if len(ranked) == asked)
        ids = sorted({word for _, ranked in lists for _, word in ranked})
        log_probs = scorer.score_each(state, np.array(ids, np.int32)).tolist()
        best = sorted(zip(log_probs, ids, strict=True), key=itemgetter(0), reverse=True)[:k]
        found = [(probability(log_prob), word) for log_prob, word in best if log_prob > -math.inf]
        if not bound or (len(found) == k and found[-1][0] >= bound):
            return found
        asked *= 4
