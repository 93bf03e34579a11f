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


@pytest.mark.parametrize("threads", [1, 4, 7, 200])
@pytest.mark.parametrize("kept_bytes", [0, 10**9])
def test_many_threads_keep_the_order_of_each_rows_requests(threads, kept_bytes, tmp_path):
    random = np.random.default_rng(threads)
    rows = random.choice(random.integers(50_000, size=300), 20_000).astype(np.int32)
    amounts = (10 ** random.uniform(-9, 9, len(rows))).astype(np.float32)
    expected = np.zeros(50_000, np.float32)
    np.add.at(expected, rows, amounts)
    with small_blocks(500), parallel.threads(threads), open_store(tmp_path, kept_bytes, 80_000) as store:
        sums = store.zeros(50_000, np.float32)
        scattered.scatter(scatter_add, sums, [rows, amounts], store)
        assert sums.tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", [bool, np.uint16, np.int32, np.float64])
def test_the_last_request_for_a_row_wins_with_values_of_any_width(dtype, tmp_path):
    random = np.random.default_rng(0)
    rows = random.integers(9000, size=20_000)
    values = random.integers(2 if dtype is bool else 60_000, size=40_000).astype(dtype)[::2]
    with small_blocks(500), parallel.threads(5), open_store(tmp_path, 10**9, 10**9) as store:
        column = store.zeros(9000, dtype)
        scattered.scatter(scattered.put, column, [rows, values], store)
    last = dict(zip(rows.tolist(), values.tolist(), strict=True))
    assert column.tolist() == [last.get(row, 0) for row in range(9000)]
