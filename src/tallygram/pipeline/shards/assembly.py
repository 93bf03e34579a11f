"""Joining the merged ranges into a model.

The histories of one order are the rows of the order below that can have followers, in the same sequence. So
going from the top order down, weights and children join their rows by position alone.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tallygram.pipeline.runners import Runner
from tallygram.pipeline.shards.array_file import ArrayFile
from tallygram.pipeline.shards.column_files import RowBlock
from tallygram.pipeline.shards.counting import SHARED
from tallygram.pipeline.shards.keys import splitters
from tallygram.pipeline.shards.plan import Plan
from tallygram.pipeline.shards.runs import merge_range, run_path
from tallygram.runtime import progress
from tallygram.runtime.arrays import Integers, Logs, Mask, WordIds
from tallygram.runtime.parallel import blocks

Written = TypeVar("Written")


class _Histories:
    """Hands out the weights and sizes of one order's histories in sequence, and removes each part once read."""

    def __init__(self, parts: list[Path]) -> None:
        self._parts, self._at = parts, 0

    def take(self, count: int) -> tuple[Logs, Integers]:
        weights, sizes = [np.empty(0, np.float32)], [np.empty(0, np.int32)]
        while count:
            file = ArrayFile(self._parts[0])
            rows = slice(self._at, min(self._at + count, file.length("sizes")))
            weights.append(file.read("log_backoff", rows))
            sizes.append(file.read("sizes", rows))
            self._at, count = rows.stop, count - len(sizes[-1])
            if rows.stop == file.length("sizes"):
                self._parts.pop(0).unlink()
                self._at = 0
        return np.concatenate(weights), np.concatenate(sizes)


def assemble(
    plan: Plan,
    kept_words: Mask,
    seen_words: Mask,
    unseen_factor: float,
    samples_per_range: int,
    runner: Runner,
    write: Callable[[int, int, Iterable[RowBlock], int | None], Written],
) -> list[Written]:
    """`write(order, its size, its rows, the size of the next)` takes each order. Returns its results, by order."""
    runs = [ArrayFile(run_path(plan, shard)) for shard in range(SHARED, plan.shards)]
    orders = range(plan.order, 1, -1)
    sizes = {order: sum(run.length(f"{order}.word") for run in runs) for order in orders}
    bounds = {order: splitters([run[f"{order}.samples"] for run in runs], samples_per_range) for order in orders}
    tasks = [(order, number, *each) for order in orders for number, each in enumerate(bounds[order])]
    merged = runner.map(partial(merge_range, plan), tasks)
    new_ids = np.cumsum(kept_words, dtype=np.int32) - 1
    with np.errstate(divide="ignore"):
        log_unseen = np.log10(unseen_factor)

    def with_weights(word: WordIds, value: NDArray[Any], is_history: Mask, above: _Histories | None) -> RowBlock:
        word = word if kept_words.all() else new_ids[word]
        if above is None:
            return word, value, None, None
        log_backoff, followers = np.full(len(word), log_unseen, np.float32), np.zeros(len(word), np.int64)
        log_backoff[is_history], followers[is_history] = above.take(int(np.count_nonzero(is_history)))
        return word, value, log_backoff, followers

    def rows(order: int, parts: list[Path], above: _Histories | None) -> Iterator[RowBlock]:
        for _ in bounds[order]:
            parts.append(next(merged))
            file = ArrayFile(parts[-1])
            for block in blocks(file.length("word")):
                word = file.read("word", block)
                yield with_weights(word, file.read("value", block), word != plan.end_id, above)
                advance(len(word))

    records, above = [], None
    with progress.stage("Assembling", sum(sizes.values())) as advance:
        for order in orders:
            parts: list[Path] = []
            records.append(write(order, sizes[order], rows(order, parts, above), sizes.get(order + 1)))
            above = _Histories(parts)
    words = np.flatnonzero(kept_words).astype(np.int32)
    is_history = (seen_words[words] & (words != plan.end_id)) | (words == plan.start_id)
    unigrams = with_weights(words, runs[0]["1.value"][words], is_history, above)
    return [write(1, len(words), [unigrams], sizes.get(2)), *records[::-1]]
