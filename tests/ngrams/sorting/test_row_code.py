"""Packed rows of every width give their words and values back."""

import numpy as np
import pytest

from tallygram.ngrams.rows import Rows
from tallygram.ngrams.sorting.row_code import RowCode

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("value_type", [np.int32, np.int64])
def test_packed_rows_give_their_words_and_values_back(value_type):
    generator = np.random.default_rng(0)
    for bits in range(1, 32):
        for order in (1, 2, 3, 5, 8, 63):
            words = generator.integers(0, 2**bits, (9, order)).astype(np.int32)
            words[0], words[1] = 0, 2**bits - 1
            values = generator.integers(np.iinfo(value_type).min, np.iinfo(value_type).max, 9, value_type)
            code = RowCode(order, 2**bits, values.dtype)
            packed = code.pack(Rows(words, values))
            assert np.array_equal(code.words(packed), words)
            assert np.array_equal(code.values(packed), values)
