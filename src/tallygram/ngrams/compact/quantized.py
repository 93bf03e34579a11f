"""A model's values as the codes of the compact layout, before they are packed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.compact.codebooks import codebook, codes, even_codebook, exact_codebook
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.rows import TrieRows
from tallygram.ngrams.storage.columns import by_block, computed, for_blocks, spread
from tallygram.ngrams.storage.scattered import gather_column
from tallygram.ngrams.storage.store import Store
from tallygram.ngrams.trie import Trie
from tallygram.runtime import progress
from tallygram.runtime.arrays import Column, Integers, Logs, NarrowIds, id_type

_EXACT = (-math.inf, 0)  # the logarithms that every codebook has
_LN_10 = np.float32(math.log(10))
# A suffix may bring a row so much more than its whole probability, which allows for ARPA files with four decimals.
_MOST_SHARE_FROM_SUFFIX = 1.001


@dataclass(frozen=True)
class Precision:
    unigram_codes: int = 4096  # for each kind of value; there are few unigrams, and every word uses one
    probability_codes: int = 256
    weight_codes: int = 128
    # Between the logarithms of own terms. Many followers of a history may share a small one, and so its error.
    term_step: float = 0.024

    def doubled(self) -> "Precision":
        return Precision(2 * self.unigram_codes, 2 * self.probability_codes, 2 * self.weight_codes, self.term_step / 2)


@dataclass(frozen=True, eq=False)
class Codes:
    """A column of logarithms, each as a code."""

    codes: NarrowIds  # the place of each row's value in `book`
    book: Logs  # sorted
    counts: Integers  # how many rows have each code

    @classmethod
    def of(cls, logs: Column, book: Logs, store: Store) -> "Codes":
        def code(out: NarrowIds, values: Logs) -> Integers:
            out[:] = nearest = codes(values, book)
            return np.bincount(nearest, minlength=len(book))

        column = store.zeros(len(logs), id_type(len(book)))
        return cls(column, book, sum(by_block(code, column, logs), np.zeros(len(book), np.int64)))

    @property
    def logs(self) -> Column:
        return computed(self.book.take, self.codes)


@dataclass(frozen=True, eq=False)
class QuantizedOrder:
    terms: Codes
    is_interpolated: bool  # whether a term is only the row's own part of its probability
    log_probs: Column  # what the codes come to
    weights: Codes | None = None


@dataclass(frozen=True, eq=False)
class QuantizedLayout(Layout):
    """The values that the compact layout would give, in a form that is quick to check."""

    ngrams: Trie
    orders: Sequence[QuantizedOrder]

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """It has no form in a file."""
        return {}

    def order_rows(self) -> list[TrieRows]:
        return [
            replace(rows, log_prob=order.log_probs, log_backoff=order.weights.logs if order.weights else None)
            for rows, order in zip(self.ngrams.order_rows(), self.orders, strict=True)
        ]


def quantize(model: Layout, suffixes: Sequence[Integers], precision: Precision, store: Store) -> QuantizedLayout:
    """A column with few enough distinct values loses nothing."""
    orders: list[QuantizedOrder] = []
    exact_weights = [*_EXACT, math.log10(model.settings.unseen.factor or 1)]
    with progress.stage("Quantising", sum(model.sizes)) as advance:
        for order, (log_probs, log_backoffs) in enumerate(zip_longest(model.log_probs, model.log_backoffs), 1):
            size = precision.probability_codes if order > 1 else precision.unigram_codes
            book, coded = exact_codebook(log_probs, size, _EXACT), None
            if book is None and order > 1:
                coded = _interpolated_order(model, order, suffixes[order - 1], orders[-1], precision, store)
            if not coded:
                terms = Codes.of(log_probs, codebook(log_probs, size, _EXACT) if book is None else book, store)
                coded = QuantizedOrder(terms, False, terms.logs)
            if log_backoffs is not None:
                size = precision.weight_codes if order > 1 else precision.unigram_codes
                book = codebook(log_backoffs, size, exact_weights)
                coded = replace(coded, weights=Codes.of(log_backoffs, book, store))
            orders.append(coded)
            advance(len(log_probs))
    return QuantizedLayout(model.vocabulary, replace(model.settings, quantized=True), model.trie, orders)


def _interpolated_order(
    model: Layout, order: int, suffixes: Integers, below: QuantizedOrder, precision: Precision, store: Store
) -> QuantizedOrder | None:
    """Code each row's own term, P(w | h) - weight(h) P(w | h'). None if one is negative, as with most back-off models.

    The terms come from the exact values, since the errors of the codes below would scatter terms that are equal.
    """
    starts, own = model.trie.starts(order), store.zeros(len(suffixes), np.float32)
    exact = spread(starts, model.log_backoffs[order - 2]), gather_column(model.log_probs[order - 2], suffixes, store)
    if not all(list(by_block(_find_own_terms, own, model.log_probs[order - 1], *exact))):
        return None
    del exact  # which may hold a copy of the order below
    terms = Codes.of(own, even_codebook(own, precision.term_step, _EXACT), store)
    assert below.weights
    coded = spread(starts, below.weights.logs), gather_column(below.log_probs, suffixes, store)
    for_blocks(_interpolate, own, terms.logs, *coded)  # the own terms make way for the sums
    return QuantizedOrder(terms, True, own)


def _find_own_terms(out: Logs, log_probs: Logs, log_weights: Logs, lower_log_probs: Logs) -> bool:
    """Says whether the rows all have one."""
    with np.errstate(all="ignore"):
        from_suffix = log_weights + lower_log_probs
        share = np.exp(np.where(from_suffix == -np.inf, from_suffix, from_suffix - log_probs) * _LN_10)
        out[:] = log_probs + np.log(np.maximum(1 - share, 0)) / _LN_10
    return bool(share.max() <= _MOST_SHARE_FROM_SUFFIX and log_probs.max() <= 0)


def _interpolate(out: Logs, own_terms: Logs, log_weights: Logs, lower_log_probs: Logs) -> None:
    with np.errstate(all="ignore"):
        probs = np.exp(own_terms * _LN_10) + np.exp((log_weights + lower_log_probs) * _LN_10)
        np.minimum(np.log(probs) / _LN_10, 0, out=out)
