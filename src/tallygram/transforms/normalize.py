"""Computing back-off weights afresh, so that every history sums to one.

weight(h) = (1 - the sum of P(w | h)) / (1 - the sum of P(w | h')), over the followers w of h
"""

from collections.abc import Iterable
from functools import partial
from itertools import pairwise

import numpy as np

from tallygram.ngrams.plain import PlainLayout, Records, rows_of
from tallygram.ngrams.scattered import gather_column
from tallygram.ngrams.segments import Segments, history_blocks
from tallygram.ngrams.store import Store
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, Floats, Integers, linear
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
    # The true sums, not 1: they differ by rounding, which can be all that the followers leave below.
    sums = np.array([linear(unigrams).sum()])
    for order, (shorter, own) in enumerate(pairwise(suffixes or model.trie.iter_suffixes(store)), 2):
        below = gather_column(model.log_probs[order - 2], own, store), gather_column(sums, shorter, store)
        sums = store.zeros(len(shorter) * (order < model.order), np.float64)
        work = partial(_normalize_block, records[order - 2], records[order - 1], *below, sums)
        parallel.run(work, history_blocks(model.trie.starts(order)))
        del below, work  # before the next order's are made
    return model.with_settings(quantized=False)


def _normalize_block(
    lower: Records, rows: Records, of_suffixes: Column, shorter_sums: Column, sums: Floats, block: Segments
) -> None:
    """`of_suffixes` has the log probability of each row's suffix. The new sums go into `sums`, unless that is empty."""
    log_probs, log_weights = rows["log_prob"][block.rows], lower["log_backoff"][block.histories]
    lower_log_probs = of_suffixes[block.rows]
    seen = block.sum(linear(log_probs))
    left_below = shorter_sums[block.histories] - block.sum(linear(lower_log_probs))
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
    if len(sums):
        sums[block.histories] = seen + linear(log_weights) * np.maximum(left_below, 0)
