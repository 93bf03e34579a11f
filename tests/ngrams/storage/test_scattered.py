"""Scattered rows of a mapped column are read and changed as they would be in memory."""

import numpy as np
import pytest

from tallygram.ngrams.storage import scattered
from tallygram.ngrams.storage.loops import scatter_add
from tallygram.ngrams.storage.store import open_store
from tallygram.runtime import parallel
from tests.helpers import small_blocks

pytestmark = pytest.mark.kernels


def test_scattered_rows_are_reached_in_their_first_sequence(tmp_path):
    random = np.random.default_rng(0)
    rows, amounts = random.integers(3000, size=5000), (10 ** random.uniform(-9, 9, 5000)).astype(np.float32)
    expected = np.zeros(3000, np.float32)
    np.add.at(expected, rows, amounts)
    with small_blocks(700), parallel.threads(2), open_store(tmp_path, 0, 40) as store:  # over 256 windows
        column = store.zeros(3000, np.float32)
        scattered.scatter(scatter_add, column, [rows, amounts], store)
        assert column.tolist() == expected.tolist()
        assert scattered.gather_column(column, rows, store)[:].tolist() == expected[rows].tolist()
