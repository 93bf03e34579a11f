"""KenLM's hash tables come out as plain linear probing fills them, whatever the windows and the threads."""

from unittest import mock

import numpy as np
import pytest

from tallygram.formats.kenlm_binary import table_filling
from tallygram.formats.kenlm_binary.header import WORD_SLOT
from tallygram.ngrams.storage.store import open_store
from tallygram.runtime import parallel
from tests.helpers import small_blocks


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    ("working_bytes", "threads", "guessed_slots"),
    [(1000, 1, 16), (1000, 3, 16), (10**6, 1, 16), (10**6, 5, 16), (10**6, 5, 1)],
    ids=["files", "files on threads", "memory", "memory on threads", "wrong guesses"],
)
def test_keys_that_crowd_a_window_go_where_they_would_in_the_whole_table(
    tmp_path, seed, working_bytes, threads, guessed_slots
):
    random, size = np.random.default_rng(seed), 240 + seed
    count = random.integers(100, size)
    homes = np.where(
        random.random(count) < seed / 11, size - random.integers(1, 30, count), random.integers(size, size=count)
    )
    keys, values = (homes + size * np.arange(1, count + 1)).astype(np.uint64), np.arange(count, dtype=np.uint32)
    expected = np.zeros(size, WORD_SLOT)
    for key, value, slot in zip(keys, values, homes, strict=True):
        while expected[slot % size][0]:
            slot += 1
        expected[slot % size] = key, value
    with (
        small_blocks(16, wide=seed % 2),
        mock.patch.object(table_filling, "_GUESSED_SLOTS", guessed_slots),
        parallel.threads(threads),
        open_store(tmp_path, 0, working_bytes) as store,
    ):
        windows = list(table_filling.table_windows(keys, values, size, WORD_SLOT, store))
    assert store.has_files == (working_bytes == 1000)
    assert np.concatenate(windows).tolist() == expected.tolist()
