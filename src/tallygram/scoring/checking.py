"""Checking that the probabilities after every history sum to one."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tallygram.ngrams.compact.compact_layout import SUM_TOLERANCE
from tallygram.ngrams.history_sums import HistoryBlock, sum_histories
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.storage.store import Store
from tallygram.runtime import progress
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


def check_sums(model: Layout, suffixes: Iterable[Integers], store: Store | None = None) -> Check:
    """Sum the probabilities after every history. `suffixes` are the `Trie.suffixes` of each order."""
    histories, worst_sum = 1, float(linear(model.log_probs[0][:]).sum())
    worst_words: list[int] = []
    with progress.stage("Checking", sum(model.sizes[1:])) as advance:
        for block in sum_histories(model, suffixes, partial(_sum_block, model), store or Store()):
            histories += block.histories
            is_worse = not abs(block.worst_sum - 1) <= abs(worst_sum - 1)  # NaN is worse than any number.
            if block.histories and is_worse and not np.isnan(worst_sum):
                row = slice(block.worst_row, block.worst_row + 1)
                worst_words, worst_sum = model.trie.ngrams(block.order - 1, row)[:, 0].tolist(), block.worst_sum
            advance(block.followers)
    tolerance = SUM_TOLERANCE if model.settings.quantized else TOLERANCE
    return Check(histories, tuple(model.vocabulary[word] for word in worst_words), worst_sum, tolerance)


class _CheckedBlock(NamedTuple):
    order: int  # The order of the followers.
    followers: int
    histories: int  # How many of the block's histories must sum to one.
    worst_row: int
    worst_sum: float


def _sum_block(model: Layout, block: HistoryBlock) -> tuple[Floats, _CheckedBlock]:
    order, segments = block.order, block.segments
    left_below = 1 - segments.sizes / model.predicted_words if model.settings.unseen.is_uniform else block.left_below
    with np.errstate(invalid="ignore"):
        sums = segments.sum(linear(model.log_probs[order - 1][segments.rows]))
        sums += linear(model.log_backoffs[order - 2][segments.histories]) * left_below
    is_history = model.trie.words[order - 2][segments.histories] != model.vocabulary.end_id
    if not model.settings.unseen.is_normalized:  # Maximum likelihood says nothing after an unseen history.
        is_history &= segments.sizes > 0
    worst = int(np.where(is_history, np.abs(sums - 1), -1).argmax())
    followers, histories = len(block.lower_log_probs), int(np.count_nonzero(is_history))
    return sums, _CheckedBlock(order, followers, histories, segments.histories.start + worst, float(sums[worst]))
