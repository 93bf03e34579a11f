"""Counting n-grams by induced sorting.

Take the occurrences of all k-grams in sorted order, each with its row. A stable sort by the word before
each one gives the occurrences of the (k+1)-grams in sorted order, and the row carried along is now the
suffix. So each order costs one counting sort, and no n-grams are ever compared.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tallygram.counting._rows import link_children, number_rows
from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.rows import Rows
from tallygram.ngrams.sorting.sort import sort_by_word
from tallygram.ngrams.storage.segments import gather
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Integers, NarrowIds, WordIds, id_type, integer_type
from tallygram.runtime.parallel import blocks
from tallygram.text.words.vocabulary import Vocabulary


class SortedOrder(NamedTuple):
    raw: Integers  # for each row, its count
    suffix: Integers  # for each row
    rows: Integers  # for each occurrence, in sorted order; valid until the next order is asked for
    first_words: Integers  # for each word, the occurrences that start with it


def count_ngrams(text: WordIds, vocabulary: Vocabulary, order: int) -> CountTrie:
    """`text` is one `</s>` and then whole sentences. All but that first id are overwritten."""
    trie, end_id = Trie.of_unigrams(len(vocabulary)), vocabulary.end_id
    counts: list[Integers] = []
    suffixes: list[Integers] = []
    last_words = text[1:].astype(integer_type(len(text)), copy=False)
    orders = sorted_orders(_windows(text[1:], order, vocabulary), last_words, len(vocabulary), end_id)
    with progress.stage("Counting", order) as advance:
        for count, suffix, rows, _ in orders:
            if counts:
                children = _children(trie.words[-1][:], counts[-1], end_id, rows, len(count))
                trie = trie.extended(gather(trie.words[-1][:], suffix), children)
            counts.append(count)
            suffixes.append(suffix)
            del rows
            advance(1)
    return CountTrie(vocabulary, trie, counts, suffixes)


def _windows(text: WordIds, order: int, vocabulary: Vocabulary) -> NarrowIds:
    padded = np.empty(order - 1 + len(text), id_type(len(vocabulary)))
    padded[: order - 1] = vocabulary.end_id
    parallel.run(lambda block: np.copyto(padded[order - 1 :][block], text[block], "unsafe"), blocks(len(text)))
    return sliding_window_view(padded, order)


def sorted_orders(windows: NarrowIds, rows: Integers, vocabulary_size: int, end_id: int) -> Iterator[SortedOrder]:
    """Each order of the n-grams that these windows end in. `rows` holds their last words, and is overwritten."""
    # An occurrence is its row, and the words of its window before its n-gram. A unigram's row is its word.
    spare_rows = np.empty_like(rows)
    for length in range(windows.shape[1]):
        size, left = len(windows), windows.shape[1] - 1
        items, out = Rows(windows[:, :left], rows), Rows(np.empty((size, left), windows.dtype), spare_rows[:size])
        # An occurrence that follows </s> starts its sentence, and has no longer n-gram.
        first_words = sort_by_word(windows[:, left], items, out, vocabulary_size, end_id if length else None)
        if length:
            size -= int(first_words[end_id])
            first_words[end_id] = 0
        windows, rows, spare_rows = out.words[:size], out.values[:size], rows
        del items, out
        if length:
            suffix, count = _number_rows(rows, first_words)
        else:
            suffix, count = np.zeros(vocabulary_size, rows.dtype), first_words
        yield SortedOrder(count, suffix, rows, first_words)


def _number_rows(rows: Integers, first_words: Integers) -> tuple[Integers, Integers]:
    """Turn each occurrence's suffix into its own row. Returns the suffix and the count of each row."""
    is_first = np.empty(len(rows) + 1, bool)
    is_first[0] = True
    parallel.run(
        lambda block: np.not_equal(rows[1:][block], rows[block], out=is_first[1:][block]),
        blocks(len(rows) - 1),
    )
    is_first[np.cumsum(first_words)] = True

    parts = blocks(len(rows))
    first_rows = list(accumulate((int(np.count_nonzero(is_first[block])) for block in parts), initial=0))
    suffix, count = np.empty(first_rows[-1], rows.dtype), np.empty(first_rows[-1], rows.dtype)

    def number(part: int) -> None:
        block, first_row, end_row = parts[part], first_rows[part], first_rows[part + 1]
        number_rows(is_first.view(np.uint8), block.start, block.stop, first_row, end_row, rows, suffix, count)

    parallel.run(number, range(len(parts)))
    return suffix, count


def _children(words: WordIds, counts: Integers, end_id: int, rows: Integers, row_count: int) -> Integers:
    children, occurrence = np.empty(len(words) + 1, rows.dtype), 0
    for block in blocks(len(words)):
        occurrence = link_children(words[block], counts[block], end_id, rows, row_count, occurrence, children[block])
    children[-1] = row_count
    return children.astype(integer_type(row_count), copy=False)
