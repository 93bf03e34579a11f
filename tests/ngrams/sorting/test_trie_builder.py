"""Building a trie from packed rows, against plain Python, for rows of many widths."""

import random
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from tallygram.ngrams.rows import Rows
from tallygram.ngrams.sorting.trie_builder import TrieBuilder
from tallygram.ngrams.storage.store import Store
from tallygram.runtime import parallel
from tests.helpers import small_blocks

pytestmark = pytest.mark.kernels

ADDED = -1


def random_orders(generator, vocabulary_size, top):
    """For each order from 2, n-grams with counts. Some are repeated, and many lack their prefix or suffix."""
    words = [0, vocabulary_size - 1, *generator.choices(range(vocabulary_size), k=generator.choice([1, 12]))]
    text = generator.choices(words, k=120)
    for order in range(2, top + 1):
        starts = generator.choices(range(len(text) - order), k=generator.choice([0, 5, 300]))
        yield [(tuple(text[start : start + order]), generator.randrange(2**40)) for start in starts]


def closed(orders, sums_repeats):
    found = {}
    for listed in orders:
        sums = Counter()
        for ngram, count in listed:
            sums[ngram] = count + sums[ngram] * sums_repeats
        found |= sums
    parts = {ngram[i:j] for ngram in found for i in range(len(ngram)) for j in range(i + 2, len(ngram) + 1)}
    return sorted((dict.fromkeys(parts, ADDED) | found).items(), key=lambda item: (len(item[0]), item[0]))


@pytest.mark.parametrize("seed", range(24))
def test_the_trie_holds_the_rows_and_all_their_parts(seed, tmp_path):
    generator = random.Random(seed)
    vocabulary_size, top = generator.choice([3, 256, 257, 70_000]), generator.choice([2, 3, 5, 9])
    orders, sums_repeats = list(random_orders(generator, vocabulary_size, top)), seed % 2 == 0
    with small_blocks(17, wide=seed % 3 == 0), parallel.threads(2):
        with closing(Store(tmp_path, 0, 6000) if seed % 4 < 2 else Store()) as store:
            builder = TrieBuilder(np.zeros(vocabulary_size, np.int64), np.array([ADDED]), store, sums_repeats)
            for order, listed in enumerate(orders, 2):
                words = np.array([ngram for ngram, _ in listed], np.int32).reshape(-1, order)
                rows = Rows(words, np.array([count for _, count in listed], np.int64))
                builder.add_order(map(rows.select, parallel.blocks(len(listed))), len(listed))
        built = [
            (tuple(ngram), value)
            for order, values in enumerate(builder.values[1:], 2)
            for ngram, value in zip(builder.trie.ngrams(order, slice(0, len(values))).T.tolist(), values, strict=True)
        ]
    assert built == closed(orders, sums_repeats)
    assert builder.repeated_rows == sum(len(listed) - len(dict(listed)) for listed in orders)
