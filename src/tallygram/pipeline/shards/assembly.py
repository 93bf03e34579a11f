"""Joining the merged ranges into blocks of a trie's rows.

The histories of one order are the rows of the order below that can have followers, in the same sequence. So going from
the top order down, weights and children join their rows by position alone.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.rows import TrieRows
from tallygram.pipeline.runners import Runner
from tallygram.pipeline.scratch import Scratch
from tallygram.pipeline.shards.counting import SHARED
from tallygram.pipeline.shards.keys import Keys, key_ranges
from tallygram.pipeline.shards.plan import Plan
from tallygram.pipeline.shards.runs import MergedRange, Run, merge_range
from tallygram.runtime import progress
from tallygram.runtime.arrays import Integers, Logs, Mask, WordIds
from tallygram.runtime.pages import release_pages
from tallygram.runtime.parallel import blocks


@dataclass(frozen=True)
class AssembledOrder:
    """Its blocks must all be read before the next order is asked for."""

    size: int
    followers: int | None  # the size of the order above, if there is one
    blocks: Iterator[TrieRows]


class _Histories:
    """Hands out the weights and sizes of one order's histories in sequence, and removes each range once it is read."""

    def __init__(self, scratch: Scratch, numbers: Iterable[int]) -> None:
        self._scratch, self._numbers, self._at = scratch, deque(numbers), 0

    def take(self, count: int) -> tuple[Logs, Integers]:
        weights, sizes = [np.empty(0, np.float32)], [np.empty(0, np.int32)]
        while count:
            merged = self._scratch.read(MergedRange, self._numbers[0])
            rows = slice(self._at, min(self._at + count, len(merged.sizes)))
            weights.append(merged.log_backoff[rows])
            sizes.append(merged.sizes[rows])
            self._at, count = rows.stop, count - len(sizes[-1])
            if rows.stop == len(merged.sizes):
                self._scratch.discard(MergedRange, self._numbers.popleft())
                self._at = 0
        return np.concatenate(weights), np.concatenate(sizes)


@dataclass(frozen=True)
class Assembly:
    plan: Plan
    kept_words: Mask
    seen_words: Mask
    unseen_factor: float  # the weight of a row that has no followers

    def orders(self, samples_per_range: int, runner: Runner) -> Iterator[AssembledOrder]:
        """From the top order down."""
        plan, sizes, tasks = self.plan, dict[int, int](), list[tuple[int, int, Keys | None, Keys | None]]()
        for order in range(plan.order, 1, -1):
            runs = (plan.scratch.read(Run, shard, order) for shard in range(SHARED, plan.shards))
            lengths, samples = zip(*((len(run.word), run.samples.copy()) for run in runs), strict=True)
            sizes[order], ranges = sum(lengths), key_ranges(samples, samples_per_range)
            tasks += [(number, order, *bounds) for number, bounds in enumerate(ranges, len(tasks))]
        merging, above = runner.map(partial(merge_range, plan), tasks), None

        def parts(numbers: list[int]) -> Iterator[tuple[WordIds, NDArray[Any], Mask]]:
            for number in numbers:
                next(merging)
                merged = plan.scratch.read(MergedRange, number)
                for block in blocks(len(merged.word)):
                    yield merged.word[block], merged.value[block], merged.word[block] != plan.end_id
                    release_pages(merged.word)
                    advance(block.stop - block.start)

        with progress.stage("Assembling", sum(sizes.values())) as advance:
            for order, size in sizes.items():
                numbers = [task[0] for task in tasks if task[1] == order]
                yield AssembledOrder(size, sizes.get(order + 1), self._linked(parts(numbers), above))
                above = _Histories(plan.scratch, numbers)
        words = np.flatnonzero(self.kept_words).astype(np.int32)
        is_history = (self.seen_words[words] & (words != plan.end_id)) | (words == plan.start_id)
        unigrams = (words, plan.scratch.read(Run, SHARED, 1).value[words], is_history)
        yield AssembledOrder(len(words), sizes.get(2), self._linked([unigrams], above))

    def _linked(
        self, parts: Iterable[tuple[WordIds, NDArray[Any], Mask]], above: _Histories | None
    ) -> Iterator[TrieRows]:
        """Each part is some rows' words and values, and which of those rows are histories of the order above."""
        new_ids = None if self.kept_words.all() else np.cumsum(self.kept_words, dtype=np.int32) - 1
        start = first_child = 0
        for word, value, is_history in parts:
            rows = TrieRows(word if new_ids is None else new_ids[word], start=start)
            if above:
                log_unseen = math.log10(self.unseen_factor) if self.unseen_factor else -math.inf
                log_backoff, sizes = np.full(len(word), log_unseen, np.float32), np.zeros(len(word), np.int64)
                log_backoff[is_history], sizes[is_history] = above.take(int(np.count_nonzero(is_history)))
                rows = replace(rows, children=first_child + np.cumsum(sizes) - sizes, log_backoff=log_backoff)
                first_child += int(sizes.sum())
            is_smoothed = value.dtype == np.float32
            yield replace(rows, log_prob=value) if is_smoothed else replace(rows, count=value, log_backoff=None)
            start += len(word)
