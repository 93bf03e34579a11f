"""Checking that the probabilities after every history sum to one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tallygram.ngrams.compact import SUM_TOLERANCE
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.segments import Segments, gather, history_blocks
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Floats, Integers, linear

# Our own models are within 1e-6 or so. This leaves room for ARPA files that print four decimals.
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Check:
    """The history whose sum is furthest from one."""

    histories: int  # how many were summed
    worst_history: tuple[str, ...]
    worst_sum: float
    tolerance: float = TOLERANCE

    @property
    def ok(self) -> bool:
        return abs(self.worst_sum - 1) <= self.tolerance


def check_sums(model: Layout, suffixes: Sequence[Integers]) -> Check:
    """sum(h) = the sum of P(w | h) over its followers + weight(h) (sum(h') - that of P(w | h') over the same)."""
    trie, vocabulary = model.trie, model.vocabulary
    sums = np.array([linear(model.log_probs[0][:]).sum()])
    histories, worst_history, worst_sum = 1, [], float(sums[0])
    with progress.stage("Checking", trie.order - 1) as advance:
        for order in range(2, trie.order + 1):
            sums = _sums(model, order, sums, suffixes)
            is_history = trie.words[order - 2][:] != vocabulary.end_id
            if not model.settings.unseen.is_normalized:  # maximum likelihood says nothing after an unseen history
                is_history &= np.diff(trie.starts(order)[:]) > 0
            errors = np.where(is_history, np.abs(sums - 1), 0)
            histories += int(np.count_nonzero(is_history))
            if len(errors) and not np.isnan(worst_sum) and not errors.max() <= abs(worst_sum - 1):
                row = int(errors.argmax())
                worst_history, worst_sum = trie.ngrams(order - 1, slice(row, row + 1))[:, 0].tolist(), sums[row]
            advance(1)
    tolerance = SUM_TOLERANCE if model.settings.quantized else TOLERANCE
    return Check(histories, tuple(vocabulary[word] for word in worst_history), float(worst_sum), tolerance)


def _sums(model: Layout, order: int, shorter_sums: Floats, suffixes: Sequence[Integers]) -> Floats:
    """For each history of this order's rows, given the sums after the histories that are one word shorter."""
    log_probs, log_backoffs = model.log_probs[order - 1], model.log_backoffs[order - 2]
    lower = model.log_probs[order - 2][:]

    def sums(block: Segments) -> Floats:
        if model.settings.unseen.is_uniform:
            rest_below = 1 - block.sizes / model.predicted_words
        else:
            seen_below = block.sum(linear(gather(lower, suffixes[order - 1][block.rows])))
            rest_below = gather(shorter_sums, suffixes[order - 2][block.histories]) - seen_below
        with np.errstate(invalid="ignore"):
            return block.sum(linear(log_probs[block.rows])) + linear(log_backoffs[block.histories]) * rest_below

    return np.concatenate([np.empty(0), *parallel.stream(sums, history_blocks(model.trie.starts(order)))])
