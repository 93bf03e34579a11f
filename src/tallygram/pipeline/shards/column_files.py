"""A model's records and indexes, written in order to scratch files and then mapped."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tallygram.io.mapping import map_file
from tallygram.ngrams.index import index_pieces
from tallygram.ngrams.layout import ModelColumns, Records, record_type, trie_of
from tallygram.pipeline.shards.scratch import file_to_map
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, Logs, WordIds
from tallygram.runtime.pages import transient
from tallygram.text.vocabulary import Vocabulary

# Consecutive rows: their words and values and, below the top order, their weights and followers.
RowBlock = tuple[WordIds, NDArray[Any], Logs | None, Integers | None]


def write_records(folder: Path, order: int, blocks: Iterable[RowBlock], followers: int | None) -> Records:
    """`followers` is the size of the next order, or None at the top."""
    dtype = record_type(followers)

    def pieces() -> Iterable[Records]:
        so_far = 0
        for word, log_prob, log_backoff, sizes in blocks:
            records = np.zeros(len(word), dtype)
            records["word"], records["log_prob"] = word, log_prob
            if followers is not None:
                assert sizes is not None
                records["log_backoff"], records["children"] = log_backoff, so_far + np.cumsum(sizes) - sizes
                so_far += int(sizes.sum())
            yield records
        if followers is not None:
            assert so_far == followers, "the orders do not fit together"
            end = np.zeros(1, dtype)
            end["children"] = followers
            yield end

    return _stored(folder, dtype, pieces())


def indexed(
    folder: Path, vocabulary: Vocabulary, records: list[Records], most_bytes: int, threads: int, **settings: Any
) -> ModelColumns:
    trie = trie_of(records)
    with parallel.threads(threads), transient(records):
        indexes = [
            _stored(folder, np.uint32, index_pieces(trie, order, most_bytes)) for order in range(2, trie.order + 1)
        ]
    return ModelColumns(vocabulary, tuple(records), tuple(indexes), **settings)


def _stored(folder: Path, dtype: DTypeLike, pieces: Iterable[NDArray[Any]]) -> NDArray[Any]:
    with file_to_map(folder) as stream:
        for piece in pieces:
            stream.write(piece.view(np.uint8).data)
        stream.flush()
        return np.frombuffer(map_file(stream), dtype) if stream.tell() else np.empty(0, dtype)
