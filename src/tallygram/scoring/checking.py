"""Checking that the probabilities after every history sum to one."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from tallygram.ngrams.compact import SUM_TOLERANCE
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.scattered import gather_column
from tallygram.ngrams.segments import Segments, history_blocks
from tallygram.ngrams.store import Store
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Column, Floats, Integers, linear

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


def check_sums(model: Layout, suffixes: Iterable[Integers], store: Store | None = None) -> Check:
    """sum(h) = the sum of P(w | h) over its followers + weight(h) (sum(h') - that of P(w | h') over the same).

    `suffixes` are those of each order from the unigrams up. Each is asked for only when it is needed.
    """
    trie, vocabulary, store = model.trie, model.vocabulary, store or Store()
    sums = np.array([linear(model.log_probs[0][:]).sum()])
    histories, worst_history, worst_sum = 1, [], float(sums[0])
    with progress.stage("Checking", trie.order - 1) as advance:
        for order, (shorter, own) in enumerate(pairwise(suffixes), 2):
            below = gather_column(model.log_probs[order - 2], own, store), gather_column(sums, shorter, store)
            sums = store.zeros(len(shorter) * (order < trie.order), np.float64)
            work = partial(_sum_block, model, order, *below, sums)
            for count, row, total in parallel.stream(work, history_blocks(trie.starts(order))):
                histories += count
                if count and not np.isnan(worst_sum) and not abs(total - 1) <= abs(worst_sum - 1):
                    worst_history, worst_sum = trie.ngrams(order - 1, slice(row, row + 1))[:, 0].tolist(), total
            del below, work  # before the next order's are made
            advance(1)
    tolerance = SUM_TOLERANCE if model.settings.quantized else TOLERANCE
    return Check(histories, tuple(vocabulary[word] for word in worst_history), worst_sum, tolerance)


def _sum_block(
    model: Layout, order: int, lower_log_probs: Column, shorter_sums: Column, out: Floats, block: Segments
) -> tuple[int, int, float]:
    """Put the sums into `out`, unless that is empty. Returns how many of them count, and the worst with its row."""
    if model.settings.unseen.is_uniform:
        rest_below = 1 - block.sizes / model.predicted_words
    else:
        rest_below = shorter_sums[block.histories] - block.sum(linear(lower_log_probs[block.rows]))
    with np.errstate(invalid="ignore"):
        sums = block.sum(linear(model.log_probs[order - 1][block.rows]))
        sums += linear(model.log_backoffs[order - 2][block.histories]) * rest_below
    if len(out):
        out[block.histories] = sums
    is_history = model.trie.words[order - 2][block.histories] != model.vocabulary.end_id
    if not model.settings.unseen.is_normalized:  # maximum likelihood says nothing after an unseen history
        is_history &= block.sizes > 0
    worst = int(np.where(is_history, np.abs(sums - 1), -1).argmax())
    return int(np.count_nonzero(is_history)), block.histories.start + worst, float(sums[worst])
