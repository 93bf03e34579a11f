"""Counting n-grams by induced sorting.

Take the occurrences of all k-grams in sorted order, each with its row. A stable sort by the word before
each one gives the occurrences of the (k+1)-grams in sorted order, and the row carried along is now the
suffix. So each order costs one counting sort, and no n-grams are ever compared.
"""

from itertools import accumulate

import numpy as np

from tallygram import progress
from tallygram.arrays import Integers, WordIds, integer_type
from tallygram.counting._rows import link_children, number_rows
from tallygram.parallel import Workers, blocks
from tallygram.text.vocabulary import Vocabulary
from tallygram.trie.segments import gather
from tallygram.trie.sort import WordSort
from tallygram.trie.trie import Trie


def count_ngrams(
    text: WordIds, vocabulary: Vocabulary, order: int, workers: Workers
) -> tuple[Trie, list[Integers], list[Integers]]:
    """The trie and its columns of counts and suffixes, for ids as `encode_corpus` gives them."""
    size, row_type = len(text) - 1, integer_type(len(text))
    sorter = WordSort(size, len(vocabulary), workers)
    trie = Trie.of_unigrams(len(vocabulary))
    suffixes: list[Integers] = [np.zeros(len(vocabulary), row_type)]

    # An occurrence is the place of its last word in the text, and its row.
    spare_places: Integers = np.arange(1, len(text), dtype=row_type)
    spare_rows: Integers = text[1:].astype(row_type)
    places, rows = np.empty_like(spare_places), np.empty_like(spare_rows)
    with progress.stage("Counting", order) as advance:
        counts = [sorter.sort(text, spare_places, [spare_places, spare_rows], [places, rows])]
        advance(1)
        for length in range(1, order):
            is_top = length == order - 1
            if is_top:
                spare_places = np.empty(0, row_type)
            columns = 1 if is_top else 2
            # An occurrence that follows </s> starts its sentence, and has no longer n-gram.
            first_words = sorter.sort(
                text,
                places[:size],
                [rows, places][:columns],
                [spare_rows, spare_places][:columns],
                shift=-length,
                last_word=vocabulary.end_id,
            )
            size -= int(first_words[vocabulary.end_id])
            first_words[vocabulary.end_id] = 0
            places, spare_places, rows, spare_rows = spare_places, places, spare_rows, rows
            if is_top:
                del sorter, spare_places, spare_rows

            suffix, count = _number_rows(rows[:size], first_words, workers)
            children = _children(trie.words[-1], counts[-1], vocabulary.end_id, rows[:size], len(count))
            trie = trie.extended(gather(trie.words[-1], suffix, workers), children)
            counts.append(count)
            suffixes.append(suffix)
            advance(1)
    return trie, counts, suffixes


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
