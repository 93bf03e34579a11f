"""Checking that the probabilities after every history sum to one."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tallygram.ngrams.compact import SUM_TOLERANCE
from tallygram.ngrams.layout import ModelColumns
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


def check_sums(model: ModelColumns) -> Check:
    """sum(h) = the sum of P(w | h) over its followers + weight(h) (sum(h') - that of P(w | h') over the same)."""
    trie, vocabulary = model.trie, model.vocabulary
    sums = np.array([linear(model.log_probs[0]).sum()])
    suffixes = trie.all_suffixes()
    histories, worst_history, worst_sum = 1, [], float(sums[0])
    with progress.stage("Checking", trie.order - 1) as advance:
        for order in range(2, trie.order + 1):
            block_sums = partial(_sums, model, order, sums, suffixes[order - 2], suffixes[order - 1])
            sums = np.concatenate([np.empty(0), *parallel.stream(block_sums, history_blocks(trie.starts(order)))])

            is_history = trie.words[order - 2] != vocabulary.end_id
            if not model.unseen.is_normalized:  # maximum likelihood says nothing after an unseen history
                is_history &= np.diff(trie.starts(order)) > 0
            errors = np.where(is_history, np.abs(sums - 1), 0)
            histories += int(np.count_nonzero(is_history))
            if len(errors) and not np.isnan(worst_sum) and not errors.max() <= abs(worst_sum - 1):
                row = int(errors.argmax())
                worst_history, worst_sum = (
                    trie.ngrams(order - 1, slice(row, row + 1))[:, 0].tolist(),
                    sums[row],
                )
            advance(1)
    return Check(
        histories,
        tuple(vocabulary[word] for word in worst_history),
        float(worst_sum),
        SUM_TOLERANCE if model.quantized else TOLERANCE,
    )


def _sums(
    model: ModelColumns,
    order: int,
    shorter_sums: Floats,
    history_suffixes: Integers,
    suffixes: Integers,
    block: Segments,
) -> Floats:
    seen = block.sum(linear(model.log_probs[order - 1][block.rows]))
    if model.unseen.is_uniform:
        rest_below = 1 - block.sizes / np.count_nonzero(model.log_probs[0] > -np.inf)
    else:
        seen_below = block.sum(linear(gather(model.log_probs[order - 2], suffixes[block.rows])))
        rest_below = gather(shorter_sums, history_suffixes[block.histories]) - seen_below
    with np.errstate(invalid="ignore"):
        return seen + linear(model.log_backoffs[order - 2][block.histories]) * rest_below
