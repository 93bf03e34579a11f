"""Counting n-grams by induced sorting.

Take the occurrences of all k-grams in sorted order, each with its row. A stable sort by the word before
each one gives the occurrences of the (k+1)-grams in sorted order, and the row carried along is now the
suffix. So each order costs one counting sort, and no n-grams are ever compared.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tallygram import progress
from tallygram.arrays import Integers, WordIds, integer_type
from tallygram.counting._rows import link_children, number_rows
from tallygram.parallel import Workers, blocks
from tallygram.text.vocabulary import Vocabulary
from tallygram.trie.segments import gather
from tallygram.trie.sort import WordSort
from tallygram.trie.trie import Trie


class SortedOrder(NamedTuple):
    raw: Integers  # for each row, its count
    suffix: Integers  # for each row
    rows: Integers  # for each occurrence, in sorted order; valid until the next order is asked for
    first_words: Integers  # for each word, the occurrences that start with it


def count_ngrams(
    text: WordIds, vocabulary: Vocabulary, order: int, workers: Workers
) -> tuple[Trie, list[Integers], list[Integers]]:
    """The trie and its columns of counts and suffixes, for one `</s>` and then whole sentences."""
    trie, end_id = Trie.of_unigrams(len(vocabulary)), vocabulary.end_id
    counts: list[Integers] = []
    suffixes: list[Integers] = []
    with progress.stage("Counting", order) as advance:
        for count, suffix, rows, _ in sorted_orders(
            text, np.arange(1, len(text), dtype=integer_type(len(text))), order, len(vocabulary), end_id, workers
        ):
            if counts:
                children = _children(trie.words[-1], counts[-1], end_id, rows, len(count))
                trie = trie.extended(gather(trie.words[-1], suffix, workers), children)
            counts.append(count)
            suffixes.append(suffix)
            del rows
            advance(1)
    return trie, counts, suffixes


def sorted_orders(
    text: WordIds, places: Integers, order: int, vocabulary_size: int, end_id: int, workers: Workers
) -> Iterator[SortedOrder]:
    """Each order of the n-grams that end at these places of the text. Overwrites `places`."""
    size = len(places)
    sorter = WordSort(size, vocabulary_size, workers)
    # An occurrence is the place of its last word, and its row. A unigram's row is its word.
    rows: Integers = gather(text, places, workers).astype(places.dtype, copy=False)
    spare_places, spare_rows = np.empty_like(places), np.empty_like(rows)
    for length in range(order):
        is_top = length == order - 1
        columns = 1 if is_top else 2
        # An occurrence that follows </s> starts its sentence, and has no longer n-gram.
        first_words = sorter.sort(
            text,
            places[:size],
            [rows, places][:columns],
            [spare_rows, spare_places][:columns],
            shift=-length,
            last_word=end_id if length else None,
        )
        places, spare_places, rows, spare_rows = spare_places, places, spare_rows, rows
        if length == order - 2:  # the top order moves no places
            spare_places = np.empty(0, rows.dtype)
        if is_top:
            del text, sorter, spare_places, spare_rows
        if length:
            size -= int(first_words[end_id])
            first_words[end_id] = 0
            suffix, count = _number_rows(rows[:size], first_words, workers)
        else:
            suffix, count = np.zeros(vocabulary_size, rows.dtype), first_words
        yield SortedOrder(count, suffix, rows[:size], first_words)


def _number_rows(rows: Integers, first_words: Integers, workers: Workers) -> tuple[Integers, Integers]:
    """Turn each occurrence's suffix into its own row. Returns the suffix and the count of each row."""
    is_first = np.empty(len(rows), bool)
    workers.run(
        lambda block: np.not_equal(rows[1:][block], rows[block], out=is_first[1:][block]),
        blocks(len(rows) - 1),
    )
    is_first[(np.cumsum(first_words) - first_words)[first_words > 0]] = True

    parts = blocks(len(rows))
    first_rows = list(accumulate((int(np.count_nonzero(is_first[block])) for block in parts), initial=0))
    suffix, start = np.empty(first_rows[-1], rows.dtype), np.empty(first_rows[-1] + 1, rows.dtype)
    start[-1] = len(rows)

    def number(part: int) -> None:
        block, first_row, end_row = parts[part], first_rows[part], first_rows[part + 1]
        number_rows(is_first.view(np.uint8), block.start, block.stop, first_row, end_row, rows, suffix, start)

    workers.run(number, range(len(parts)))
    for block in blocks(len(suffix)):
        start[block] = start[1:][block] - start[block]
    return suffix, start[:-1]


def _children(words: WordIds, counts: Integers, end_id: int, rows: Integers, row_count: int) -> Integers:
    children, occurrence = np.empty(len(words) + 1, rows.dtype), 0
    for block in blocks(len(words)):
        occurrence = link_children(words[block], counts[block], end_id, rows, row_count, occurrence, children[block])
    children[-1] = row_count
    return children.astype(integer_type(row_count), copy=False)
