"""The hash index does not depend on how its building is divided between threads, blocks and windows."""

from contextlib import closing

import numpy as np
import pytest

import tallygram as tg
from tallygram.counting.counts import trie_of
from tallygram.ngrams.index import build_indexes
from tallygram.ngrams.search import INDEX_PAGE, INDEX_THRESHOLD
from tallygram.ngrams.storage.store import Store
from tallygram.runtime import parallel
from tests.helpers import small_blocks, zipf_sentences

pytestmark = pytest.mark.kernels


@pytest.fixture(scope="module")
def trie():
    return trie_of(tg.count(zipf_sentences(10_000, words=900), 3)).trie


@pytest.fixture(scope="module")
def built_on_one_thread(trie):
    with parallel.threads(1):
        return build_indexes(trie, Store())


def test_each_follower_of_a_frequent_history_has_one_entry(trie, built_on_one_thread):
    for children, index in zip(trie.children, built_on_one_thread, strict=True):
        followers = np.diff(children)
        assert np.count_nonzero(index) == followers[followers > INDEX_THRESHOLD].sum()
        assert len(index) >= 4 * INDEX_PAGE  # There are enough pages for several threads to share.


@pytest.mark.parametrize("threads", [1, 2, 3, 7, 64])
@pytest.mark.parametrize("block_rows", [100, 10**6])
@pytest.mark.parametrize("limits", [(), (0, 30_000)], ids=["in-memory", "in-windows"])
def test_the_index_is_the_same_for_any_number_of_threads(
    trie, built_on_one_thread, tmp_path, threads, block_rows, limits
):
    with small_blocks(block_rows), parallel.threads(threads), closing(Store(tmp_path, *limits)) as store:
        indexes = build_indexes(trie, store)
    assert [index.tobytes() for index in indexes] == [index.tobytes() for index in built_on_one_thread]
