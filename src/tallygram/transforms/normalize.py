"""Computing back-off weights afresh, so that every history sums to one.

weight(h) = (1 - the sum of P(w | h)) / (1 - the sum of P(w | h')), over the followers w of h
"""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from tallygram.ngrams.history_sums import HistoryBlock, sum_histories
from tallygram.ngrams.plain import PlainLayout, Records, rows_of
from tallygram.ngrams.storage.store import Store
from tallygram.runtime.arrays import Floats, Integers, linear
from tallygram.smoothing.smoother import NOTHING_LEFT

_NOISE = 1e-5  # less than this is not told apart from nothing by a sum of stored probabilities


def normalize(model: PlainLayout, store: Store, suffixes: Iterable[Integers] | None = None) -> PlainLayout:
    """The last step of a transform: it changes the records in place, and returns the model with its indexes.

    The weights that are there serve as a hint where the followers leave next to nothing.
    """
    records, model = model.records, model if model.hash_indexes else model.indexed(store)
    unigrams = rows_of(records[0])["log_prob"]
    if abs((total := linear(unigrams).sum()) - 1) > 1e-6:
        unigrams -= np.log10(total)
    # The true sums of the shorter histories are used, and not 1. They differ by rounding, which can be all that the
    # followers leave.
    for _ in sum_histories(
        model, suffixes or model.trie.iter_suffixes(store), partial(_normalize_block, records), store
    ):
        pass
    return model.with_settings(quantized=False)


def _normalize_block(records: Sequence[Records], histories: HistoryBlock) -> tuple[Floats, None]:
    """Set the back-off weights of a block of histories, and return the sum of the probabilities after each."""
    block, lower_log_probs, left_below = histories.segments, histories.lower_log_probs, histories.left_below
    log_probs = records[histories.order - 1]["log_prob"][block.rows]
    log_weights = records[histories.order - 2]["log_backoff"][block.histories]
    seen = block.sum(linear(log_probs))
    is_full = left_below < NOTHING_LEFT
    left = 1 - seen
    with np.errstate(divide="ignore", invalid="ignore"):
        if (is_tight := is_full | (left < _NOISE)).any():
            left = np.where(is_tight, np.where(is_full, 0, np.minimum(linear(log_weights) * left_below, _NOISE)), left)
            shifted = log_probs + block.spread(np.where(is_tight, np.log10((1 - left) / seen), 0))
            log_probs[:] = np.where(
                block.spread(seen) > 0, shifted, np.where(block.spread(left) > 0, log_probs, lower_log_probs)
            )
            seen = block.sum(linear(log_probs))
        log_weights[:] = np.where(is_full | (block.sizes == 0), 0, np.log10(left / left_below))
    return seen + linear(log_weights) * np.maximum(left_below, 0), None
