"""A computed column reads only a bounded slice of its inputs at a time."""

import numpy as np
import pytest

from tallygram.ngrams.storage.columns import spread
from tallygram.ngrams.storage.store import Store
from tests.helpers import small_blocks

pytestmark = pytest.mark.kernels


def test_histories_with_few_rows_are_read_a_few_at_a_time():
    sizes, spans = np.zeros(1000, np.int64), []
    sizes[[0, 3, 500, 999]] = [2, 1, 1, 3]

    class Values:
        def __getitem__(self, rows):
            spans.append(rows.stop - rows.start)
            return np.arange(1000)[rows]

    with small_blocks(10):
        column = Store().copy(spread(np.append(0, sizes.cumsum()), Values()), int)
    assert column.tolist() == [0, 0, 3, 500, 999, 999, 999]
    assert max(spans) <= 40
