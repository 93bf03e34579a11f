"""From the rows of an ARPA file to a model's columns, in memory."""

import math
from collections import deque
from itertools import zip_longest

import numpy as np

from tallygram.formats.arpa_rows import ArpaRows
from tallygram.ngrams.build import ADDED, TrieBuilder
from tallygram.ngrams.layout import TOP_RECORD, ModelColumns, Records, new_records, rows_of, trie_of
from tallygram.ngrams.segments import gather
from tallygram.runtime import parallel
from tallygram.runtime.arrays import GrowingArray, Integers, Logs
from tallygram.runtime.parallel import blocks


def read_arpa(arpa: ArpaRows, most_added: float = math.inf) -> ModelColumns:
    builder = TrieBuilder(np.arange(len(arpa.vocabulary)), most_added)
    listed = deque(_add_section(arpa, order, builder) for order in range(2, len(arpa.sizes) + 1))
    arpa.read_end()
    arpa.report(builder.repeated, builder.missing_prefixes)
    listed.appendleft(_paired(np.pad(arpa.unigram_log_probs, (1, 0)), np.pad(arpa.unigram_log_backoffs, (1, 0))))
    trie, sources = builder.finish()
    shapes = deque(zip_longest(trie.words, trie.children))  # each order's columns are freed once they are used
    del builder, trie

    records: list[Records] = []
    is_whole = True
    while shapes:
        records.append(new_records(*shapes.popleft()))
        is_whole &= _fill(rows_of(records[-1]), listed.popleft(), sources.pop(0))
    if not is_whole:
        _back_off_added_rows(records)
    return ModelColumns.indexed(arpa.vocabulary, records, unk=arpa.unk)


def _paired(log_probs: Logs, log_backoffs: Logs) -> Integers:
    """A row's two values as one integer, so that one cache miss fetches both."""
    return np.stack([log_probs, log_backoffs], axis=1, dtype=np.float32).view(np.int64)[:, 0]


def _add_section(arpa: ArpaRows, order: int, builder: TrieBuilder) -> Integers:
    """Returns the values as listed, after those of a row that the builder adds."""
    size = arpa.sizes[order - 1] + 1
    ngrams, values = GrowingArray(np.int32, size, (order,)), GrowingArray(np.int64, size)
    values.append(_paired(np.full(1, np.nan, np.float32), np.zeros(1, np.float32)))
    for part in arpa.section(order):
        ngrams.append(part.words)
        values.append(_paired(part.log_probs, part.log_backoffs))
    builder.add_order(ngrams.take())
    return values.array


def _fill(rows: Records, listed: Integers, sources: Integers) -> bool:
    """Says whether every row got a probability."""

    def fill(block: slice) -> bool:
        log_probs, log_backoffs = gather(listed, sources[block] - ADDED).view(np.float32).reshape(-1, 2).T
        rows["log_prob"][block] = log_probs
        if rows.dtype != TOP_RECORD:
            rows["log_backoff"][block] = log_backoffs
        return not np.isnan(log_probs).any()

    return all(parallel.run(fill, blocks(len(rows))))


def _back_off_added_rows(records: list[Records]) -> None:
    trie = trie_of(records)
    for order, suffixes in enumerate(trie.all_suffixes()[1:], 2):
        log_probs, starts, lower = rows_of(records[order - 1])["log_prob"], trie.starts(order), records[order - 2]
        added = np.flatnonzero(np.isnan(log_probs))
        histories = starts.searchsorted(added.astype(starts.dtype), "right") - 1
        log_probs[added] = lower["log_backoff"][histories] + lower["log_prob"][suffixes[added]]
