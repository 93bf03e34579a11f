"""Counting one shard, and adding up the rows that the shards share."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from tallygram.counting.counter import SortedOrder, sorted_orders
from tallygram.ngrams.storage.segments import ranges
from tallygram.ngrams.storage.store import Store
from tallygram.pipeline.runners import Runner
from tallygram.pipeline.shards._histories import group_rows, join_keys
from tallygram.pipeline.shards.keys import SPARE_KEYS, Keys, as_bytes, find
from tallygram.pipeline.shards.plan import SAMPLES_PER_SHARD, ShardPlan
from tallygram.pipeline.shards.shuffle import read_windows
from tallygram.runtime.arrays import Integers, NarrowIds, WordIds, integer_type
from tallygram.smoothing.level import CountsOfCounts, Level, counts_of_counts, fill_continuation_counts

SHARED = -1  # the number of the shard that holds the shared histories


@dataclass(frozen=True)
class ShardOrder:
    """Scratch record: one order of a shard. It is a `Level`, with words and histories in place of a trie."""

    keys: Keys  # of the histories, in sorted order
    starts: Integers
    word: WordIds
    suffix: Integers
    count: Integers  # what the method smooths; 0 in a row that is shared, whose count is in the shared shard
    raw: Integers | None  # where they differ and are needed
    opening: list[int]  # the first history that starts with <s>, and the end of those
    statistics: CountsOfCounts
    row_ids: Integers | None  # in the shared shard, the id of each row, as in `SharedRows`

    def level(self, order: int) -> Level:
        return Level(order, self.count, self.starts, self.suffix, slice(*self.opening), self.raw)


@dataclass(frozen=True)
class SharedRows:
    """Scratch record: one shard's part of the counts of those rows of an order whose history is shared."""

    rows: Integers
    ids: Integers  # the history's place among the shared ones * the vocabulary's size + the word
    raw: Integers
    count: Integers


@dataclass(frozen=True)
class _CountedOrder:
    """One order of a shard, before the order above has given it continuation counts."""

    order: int
    keys: Keys
    starts: Integers
    word: WordIds
    suffix: Integers
    raw: Integers
    shared_rows: Integers
    shared_ids: Integers


@dataclass(frozen=True)
class ShardCounter:
    plan: ShardPlan
    continuation: bool  # whether the method smooths continuation counts
    keep_raw: bool

    def is_counted(self, shard: int) -> bool:
        has, orders = self.plan.scratch.has, range(1, self.plan.order + 1)
        return all(has(SharedRows, shard, k) and (k == 1 or has(ShardOrder, shard, k)) for k in orders)

    def count_shard(self, window_keys: list[str], shard: int) -> None:
        orders = self._sorted_orders(read_windows(self.plan, window_keys, shard))
        raw = next(orders).raw
        lower, links = _unigrams(raw, np.flatnonzero(raw > 0)), _Lower.of_unigrams(len(raw))
        for order, counted in enumerate(orders, 2):
            rows, links = _next_order(self.plan, order, counted, links)
            self._write(shard, lower, rows, np.zeros_like(lower.raw))
            lower = rows
        self._write(shard, lower, None, lower.raw)

    def join_shared(self, runner: Runner, task_rows: int) -> None:
        """Make the shared shard from the `SharedRows` of all the others, of which a task adds up about so many."""
        plan, size, no_rows = self.plan, self.plan.vocabulary_size, np.empty(0, np.int64)
        lower_ids, sums = np.arange(size), np.zeros((2, size), np.int64)
        for part in _shared_sums(plan, 1, runner, task_rows):
            sums[:, part[0]] = part[1:]
        lower, lower_count = _unigrams(sums[0], no_rows), sums[1]
        for order in range(2, plan.order + 1):
            ids, raw, count = np.hstack(list(_shared_sums(plan, order, runner, task_rows)))
            keys, (history, word) = plan.shared_histories(order), np.divmod(ids, size)
            shorter = find(lower.keys, plan.code.suffixes(keys))[history] if order > 2 else 0
            suffix = lower_ids.searchsorted(shorter * size + word)
            starts = history.searchsorted(np.arange(len(keys) + 1))
            rows = _CountedOrder(order, keys, starts, word.astype(np.int32), suffix, raw, no_rows, no_rows)
            self._write(SHARED, lower, rows, lower_count, lower_ids)
            lower, lower_ids, lower_count = rows, ids, count
        self._write(SHARED, lower, None, lower_count, lower_ids)

    def _sorted_orders(self, windows: NarrowIds) -> Iterator[SortedOrder]:
        last_words = windows[:, -1].astype(integer_type(len(windows)))
        return sorted_orders(windows, last_words, self.plan.vocabulary_size, self.plan.end_id)

    def _write(
        self, shard: int, rows: _CountedOrder, above: _CountedOrder | None, count: Integers, ids: Integers | None = None
    ) -> None:
        """`count` holds any continuation counts that are known already, and those from `above` are added to it."""
        plan, order, shared, opening = self.plan, rows.order, rows.shared_rows, [0, 0]
        if order > 1:
            first_words = plan.code.pack([np.array([plan.start_id, plan.start_id + 1])])
            opening = rows.keys.searchsorted(first_words.astype(rows.keys.dtype)).tolist()
        if self.continuation and above:
            fill_continuation_counts(count, rows.raw, slice(*rows.starts[opening]), above.suffix, above.raw, Store())
            np.subtract.at(count, above.suffix[above.shared_rows], 1)  # many shards may have such a row; it counts once
        else:
            count = rows.raw.copy() if len(shared) else rows.raw
        plan.scratch.write(SharedRows(shared, rows.shared_ids, rows.raw[shared], count[shared]), shard, order)
        count[shared] = 0
        if order > 1 or shard == SHARED:  # the unigrams of any other shard are all shared
            raw = rows.raw if self.keep_raw or order == 1 else None
            columns = (rows.keys, rows.starts, rows.word, rows.suffix, count, raw)
            plan.scratch.write(ShardOrder(*columns, opening, counts_of_counts(count), ids), shard, order)


def _shared_sums(plan: ShardPlan, order: int, runner: Runner, task_rows: int) -> Iterator[Integers]:
    """Range by range: the ids of one order's shared rows, and the sums of their raw and of their other counts."""
    step, random = max(1, task_rows // SAMPLES_PER_SHARD), np.random.default_rng(0)
    of_shards = (plan.scratch.read(SharedRows, shard, order).ids for shard in range(plan.shards))
    samples = np.sort(np.concatenate([ids[random.integers(step) :: step].copy() for ids in of_shards]))
    cuts = np.unique(samples[task_rows // step :: task_rows // step]).tolist()
    return runner.map(partial(_sum_range, plan, order), list(pairwise([0, *cuts, sys.maxsize])))


def _sum_range(plan: ShardPlan, order: int, bounds: tuple[int, int]) -> Integers:
    def part_of(shard: int) -> Integers:
        rows = plan.scratch.read(SharedRows, shard, order)
        within = slice(*rows.ids.searchsorted(bounds))
        return np.stack([rows.ids[within], rows.raw[within], rows.count[within]])

    ids, *counts = np.hstack(list(map(part_of, range(plan.shards))))
    ranking = np.argsort(ids, kind="stable")  # which merges the sorted parts
    firsts = np.flatnonzero(np.diff(ids[ranking], prepend=-1))
    return np.stack([ids[ranking[firsts]], *(np.add.reduceat(column[ranking], firsts) for column in counts)])


def orders_in(plan: ShardPlan, shard: int) -> range:
    """The orders that a shard has rows of its own in."""
    return range(1 if shard == SHARED else 2, plan.order + 1)


def shared_places(plan: ShardPlan, shard: int, order: int) -> tuple[Integers, Integers]:
    """Where a shard's shared rows are in that shard, and where in the shared one."""
    rows, row_ids = plan.scratch.read(SharedRows, shard, order), plan.scratch.read(ShardOrder, SHARED, order).row_ids
    assert row_ids is not None
    return rows.rows, row_ids.searchsorted(rows.ids)


def _unigrams(raw: Integers, shared: Integers) -> _CountedOrder:
    words = np.arange(len(raw), dtype=np.int32)
    return _CountedOrder(1, np.zeros(1, "S1"), np.array([0, len(raw)]), words, words, raw, shared, shared)


@dataclass(frozen=True)
class _Lower:
    """What an order of a shard needs of the one below."""

    rows: Integers  # each one's word and history, side by side
    keys: Keys  # and SPARE_KEYS more

    @classmethod
    def of_unigrams(cls, size: int) -> "_Lower":
        rows = np.zeros((size, 2), np.int32)
        rows[:, 0] = np.arange(size, dtype=np.int32)
        return cls(rows, np.zeros(1 + SPARE_KEYS, "S1"))


def _next_order(plan: ShardPlan, order: int, counted: SortedOrder, lower: _Lower) -> tuple[_CountedOrder, _Lower]:
    suffix, first_words = counted.suffix, np.flatnonzero(counted.first_words > 0).astype(np.int32)
    occurrences, size = counted.first_words[first_words], len(suffix)
    first_rows = np.append(counted.rows[np.cumsum(occurrences) - occurrences], suffix.dtype.type(size))
    rows, starts, shorter = (
        np.empty((size, 2), np.int32),
        np.empty(size + 1, suffix.dtype),
        np.empty(size + 1, np.int32),
    )
    histories = group_rows(suffix, first_rows, lower.rows, rows, starts, shorter)
    first_words = np.repeat(first_words, np.diff(rows[first_rows[:-1], 1], append=histories))
    this = _Lower(rows, np.empty(histories + SPARE_KEYS, f"S{plan.code.width * (order - 1)}"))
    join_keys(first_words, shorter[:histories], as_bytes(lower.keys), plan.code.width, as_bytes(this.keys))
    keys, starts, word = this.keys[:histories], starts[: histories + 1], rows[:, 0]

    places = find(keys, plan.shared_histories(order))
    here = places[places >= 0]
    sizes = starts[here + 1] - starts[here]
    shared_rows = ranges(starts[here], sizes)
    shared_ids = np.repeat(np.flatnonzero(places >= 0), sizes) * plan.vocabulary_size + word[shared_rows]
    return _CountedOrder(order, keys, starts, word, suffix, counted.raw, shared_rows, shared_ids), this
