"""Counting n-grams by induced sorting.

An *occurrence* is one position in the text at which an n-gram ends, and a *row* is one distinct n-gram. A *window* is a
token together with the order - 1 words before it.

Suppose that the occurrences of all k-grams are sorted, and that each carries the row of its k-gram. A stable sort by
the word before each occurrence then gives the occurrences of the (k+1)-grams in sorted order. The row that each one
carries is now the row of its suffix. So each order costs one counting sort, and no n-grams are ever compared.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tallygram.counting._rows import count_followed, link_children, number_rows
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
    """The result of sorting and counting the n-grams of one order."""

    raw: Integers  # For each row, its count.
    suffix: Integers  # For each row, the row of its suffix in the order below.
    rows: Integers  # For each occurrence in sorted order, its row. Sorting the next order overwrites this.
    first_words: Integers  # For each word, the number of occurrences that start with it.


def count_ngrams(text: WordIds, vocabulary: Vocabulary, order: int) -> CountTrie:
    """Count the n-grams of a text, in every order up to `order`, and return them as a trie.

    `text` is one `</s>` followed by whole sentences. It serves as working space, so all but its first id may be
    overwritten.
    """
    trie = Trie.of_unigrams(len(vocabulary))
    end_id = vocabulary.end_id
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
    """Return each token's window, as a view with `order` columns. The start of the text is padded with `</s>`."""
    padded = np.empty(order - 1 + len(text), id_type(len(vocabulary)))
    padded[: order - 1] = vocabulary.end_id
    parallel.run(lambda block: np.copyto(padded[order - 1 :][block], text[block], "unsafe"), blocks(len(text)))
    return sliding_window_view(padded, order)


def sorted_orders(windows: NarrowIds, rows: Integers, vocabulary_size: int, end_id: int) -> Iterator[SortedOrder]:
    """Sort and count the n-grams that end at each window's last word, one order at a time.

    The function yields each order's result, from the unigrams up. `windows` has one window in each of its rows. The
    array `rows` must hold the id of each window's last word, which is also the row number of that unigram. The function
    overwrites `rows`.
    """
    # An occurrence is stored as its row, and the words of its window that come before its n-gram.
    spare_rows = np.empty_like(rows)
    for order in range(1, windows.shape[1] + 1):
        size = len(windows)
        earlier_words = windows.shape[1] - 1
        items = Rows(windows[:, :earlier_words], rows)
        out = Rows(np.empty((size, earlier_words), windows.dtype), spare_rows[:size])
        # An occurrence that follows </s> starts its sentence and cannot be extended, so it is sorted last and dropped.
        dropped_word = end_id if order > 1 else None
        first_words = sort_by_word(windows[:, earlier_words], items, out, vocabulary_size, dropped_word)
        if order > 1:
            size -= int(first_words[end_id])
            first_words[end_id] = 0
        windows = out.words[:size]
        rows, spare_rows = out.values[:size], rows
        del items, out
        if order > 1:
            suffix, count = _number_rows(rows, first_words)
        else:
            suffix, count = np.zeros(vocabulary_size, rows.dtype), first_words
        yield SortedOrder(count, suffix, rows, first_words)


def _number_rows(rows: Integers, first_words: Integers) -> tuple[Integers, Integers]:
    """Number the distinct n-grams of one order. Return arrays of each one's suffix row and its count.

    `rows` has an item for each sorted occurrence. Before the call, that item is the row of the occurrence's suffix, and
    afterwards it is the row of the occurrence's own n-gram. `first_words` gives, for each word id, the number of
    occurrences that start with that word. A new row begins wherever the suffix or the first word changes.
    """
    is_first = np.empty(len(rows) + 1, bool)
    is_first[0] = True
    parallel.run(
        lambda block: np.not_equal(rows[1:][block], rows[block], out=is_first[1:][block]),
        blocks(len(rows) - 1),
    )
    is_first[np.cumsum(first_words)] = True

    slices = blocks(len(rows))
    rows_begun = parallel.run(lambda block: int(np.count_nonzero(is_first[block])), slices)
    first_rows = list(accumulate(rows_begun, initial=0))
    suffix, count = np.empty(first_rows[-1], rows.dtype), np.empty(first_rows[-1], rows.dtype)

    def number(index: int) -> None:
        block, first_row, end_row = slices[index], first_rows[index], first_rows[index + 1]
        number_rows(is_first.view(np.uint8), block.start, block.stop, first_row, end_row, rows, suffix, count)

    parallel.run(number, range(len(slices)))
    return suffix, count


def _children(words: WordIds, counts: Integers, end_id: int, rows: Integers, row_count: int) -> Integers:
    """Return an order's `children` column: the row of each history's first follower in the order above.

    An extra last item holds the number of rows in the order above, which is `row_count`. `words` and `counts` give each
    history's last word and count. `rows` has the row of each sorted occurrence of the order above.
    """
    children = np.empty(len(words) + 1, rows.dtype)
    slices = blocks(len(words))
    followed = parallel.run(lambda block: count_followed(words[block], counts[block], end_id), slices)
    first_occurrences = list(accumulate(followed, initial=0))

    def link(index: int) -> None:
        block = slices[index]
        link_children(words[block], counts[block], end_id, rows, row_count, first_occurrences[index], children[block])

    parallel.run(link, range(len(slices)))
    children[-1] = row_count
    return children.astype(integer_type(row_count), copy=False)
