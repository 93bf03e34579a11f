"""Reading a dict of n-grams and their counts."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tallygram.formats.count_text.count_lines import ListedCounts
from tallygram.ngrams.rows import Rows
from tallygram.ngrams.trie import check_order
from tallygram.runtime.errors import UsageError
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.words.vocabulary import pack
from tallygram.text.words.word_table import WordTable

_NUMBERS = (int, float, np.number)


def listed_table(table: Mapping[Any, int]) -> ListedCounts:
    split = Tokenizer().split
    # The garbage collector soon stops visiting a tuple of strings, but would go through each list again and again.
    ngrams = [tuple(split(each)) if isinstance(each, str) else each for each in table]
    counts = list(table.values())
    if not _are_ngrams(ngrams):
        wrong = next(key for key, words in zip(table, ngrams, strict=True) if not _are_ngrams([words]))
        raise UsageError(f"an n-gram is a string or a tuple of words, not {wrong!r:.60}")
    if not _are_counts(counts):
        wrong, count = next(item for item in table.items() if not _are_counts([item[1]]))
        raise UsageError(f"the count of {wrong!r:.60} must be a whole number from 0, not {count!r:.60}")
    lengths, values = np.fromiter(map(len, ngrams), np.int64), np.fromiter(map(int, counts), np.int64)
    check_order(int(lengths.max(initial=1)))

    distinct, words = dict.fromkeys(chain.from_iterable(ngrams)), WordTable()
    spellings = pack([word.encode(errors="replace") for word in distinct])
    id_of = dict(zip(distinct, words.add_all(*spellings).tolist(), strict=True))
    ids = np.fromiter(map(id_of.__getitem__, chain.from_iterable(ngrams)), np.int32)
    starts = np.cumsum(lengths) - lengths
    places = {order: np.flatnonzero(lengths == order) for order in np.flatnonzero(np.bincount(lengths)).tolist()}
    by_order = {k: [Rows(sliding_window_view(ids, k)[starts[here]], values[here])] for k, here in places.items()}
    return ListedCounts(words, by_order)


def _are_ngrams(ngrams: list[Any]) -> bool:
    if not (all(issubclass(kind, Sequence) for kind in set(map(type, ngrams))) and all(ngrams)):
        return False
    kinds = set(map(type, chain.from_iterable(ngrams)))
    return all(issubclass(kind, str) for kind in kinds) and all(chain.from_iterable(ngrams))


def _are_counts(counts: list[Any]) -> bool:
    are_numbers = all(issubclass(kind, _NUMBERS) for kind in set(map(type, counts)))
    return are_numbers and all(0 <= count < 1e18 and count == int(count) for count in set(counts))
