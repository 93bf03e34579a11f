"""From the rows of an ARPA file, or of one that holds the same, to a model."""

from collections import deque
from dataclasses import replace
from functools import partial

import numpy as np

from tallygram.formats.arpa_rows import BACKED_OFF, ArpaRows
from tallygram.ngrams.build import TrieBuilder
from tallygram.ngrams.column_layout import ColumnLayout
from tallygram.ngrams.rows import LOG_PAIR, Rows, TrieRows
from tallygram.ngrams.segments import Segments
from tallygram.ngrams.settings import ModelSettings
from tallygram.ngrams.store import Store, open_store
from tallygram.runtime import parallel
from tallygram.runtime.parallel import blocks
from tallygram.runtime.resources import Resources


def layout_from_rows(arpa: ArpaRows, resources: Resources) -> ColumnLayout:
    """Whatever does not fit the budget goes through scratch files."""
    vocabulary = arpa.vocabulary
    room = resources.budget.beside_spellings(len(vocabulary.text)).room(len(vocabulary), resources.threads)
    with open_store(resources.scratch_parent, kept_bytes=room // 2, working_bytes=room // 2) as store:
        orders, has_added_rows = _sorted_orders(arpa, store)
        model = ColumnLayout(vocabulary, ModelSettings(unk=arpa.unk), orders, store, resources.threads)
        if has_added_rows:
            _back_off_added_rows(model, store)
        return model


def _sorted_orders(arpa: ArpaRows, store: Store) -> tuple[deque[TrieRows], bool]:
    """All the rows, and whether any still needs the probability that back-off gives it."""
    builder = TrieBuilder(arpa.unigrams, BACKED_OFF, store, sums_repeats=False)
    for order, size in enumerate(arpa.sizes[1:], 2):
        if order < len(arpa.sizes):
            builder.add_order(arpa.section(order), max(1, size))
        else:  # the largest order has no back-off weights to carry through the sort
            parts = (Rows(words, values["log_prob"]) for words, values in arpa.section(order))
            builder.add_order(parts, max(1, size), LOG_PAIR["log_prob"])
    arpa.read_end()
    arpa.report(builder.repeated_rows, builder.rows_without_prefix)
    (*lower, top), (*pairs, top_values) = builder.trie.order_rows(), builder.values
    orders = deque(
        replace(rows, log_prob=values["log_prob"], log_backoff=values["log_backoff"])
        for rows, values in zip(lower, pairs, strict=True)
    )
    orders.append(replace(top, log_prob=top_values if lower else top_values["log_prob"]))
    return orders, builder.has_added_rows or arpa.has_added_rows


def _back_off_added_rows(model: ColumnLayout, store: Store) -> None:
    """Give each row whose probability is NaN the one that it would get if it were not there."""
    trie, suffixes = model.trie, model.trie.suffixes(store)

    def fill(order: int, block: slice) -> None:
        log_probs, segments = model.log_probs[order - 1][block], Segments.around(trie.starts(order), block)
        added = np.flatnonzero(np.isnan(log_probs))
        log_weights = model.log_backoffs[order - 2][segments.histories][segments.owner[added]]
        log_probs[added] = log_weights + store.gather(model.log_probs[order - 2][:], suffixes[order - 1][block][added])

    for order, size in enumerate(model.sizes[1:], 2):
        parallel.run(partial(fill, order), blocks(size))
