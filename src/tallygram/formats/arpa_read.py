"""From the rows of an ARPA file to a model's columns, in memory."""

from itertools import zip_longest

import numpy as np

from tallygram.arrays import GrowingArray, Logs
from tallygram.formats.arpa_rows import ArpaRows
from tallygram.formats.columns import ModelColumns, Records, new_records, rows_of
from tallygram.parallel import Workers
from tallygram.trie.build import ADDED, TrieBuilder
from tallygram.trie.segments import gather


def read_arpa(arpa: ArpaRows, workers: Workers) -> ModelColumns:
    builder = TrieBuilder(np.arange(len(arpa.vocabulary)), workers)
    listed = [_add_section(arpa, order, builder) for order in range(2, len(arpa.sizes) + 1)]
    arpa.read_end()
    arpa.report(builder.repeated, builder.missing_prefixes)
    listed.insert(
        0, (np.append(np.float32(0), arpa.unigram_log_probs), np.append(np.float32(0), arpa.unigram_log_backoffs))
    )

    records: list[Records] = []
    for order, (words, children) in enumerate(zip_longest(builder.trie.words, builder.trie.children), 1):
        records.append(new_records(words, children, workers))
        rows, places, suffixes = rows_of(records[-1]), builder.sources.pop(0) - ADDED, builder.suffixes.pop(0)
        log_probs, log_backoffs = listed.pop(0)
        rows["log_prob"] = log_probs = gather(log_probs, places, workers)
        if children is not None:
            rows["log_backoff"] = gather(log_backoffs, places, workers)
        if (added := np.flatnonzero(np.isnan(log_probs))).size:
            starts, lower = builder.trie.starts(order), records[-2]
            histories = starts.searchsorted(added.astype(starts.dtype), "right") - 1
            rows["log_prob"][added] = lower["log_backoff"][histories] + lower["log_prob"][suffixes[added]]
    return ModelColumns.indexed(arpa.vocabulary, records, workers, unk=arpa.unk)


def _add_section(arpa: ArpaRows, order: int, builder: TrieBuilder) -> tuple[Logs, Logs]:
    """Returns the values as listed, after those of a row that the builder adds."""
    size = arpa.sizes[order - 1] + 1
    ngrams = [GrowingArray(np.int32, size) for _ in range(order)]
    log_probs, log_backoffs = GrowingArray(np.float32, size), GrowingArray(np.float32, size)
    log_probs.append(np.full(1, np.nan, np.float32))
    log_backoffs.append(np.zeros(1, np.float32))
    for part in arpa.section(order):
        for column, words in zip(ngrams, part.words, strict=True):
            column.append(words)
        log_probs.append(part.log_probs)
        if order < len(arpa.sizes):
            log_backoffs.append(part.log_backoffs)
    builder.add_order([ngrams.pop(0).array for _ in range(order)])
    return log_probs.array, log_backoffs.array
