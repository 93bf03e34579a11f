"""Counting one shard, and adding up what the shards share.

Both give a file of levels. For each order it has the keys of the histories in sorted order, where their rows
start, and each row's word, suffix and count. A shard also lists its rows whose history is shared.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tallygram.counting.counter import SortedOrder, sorted_orders
from tallygram.ngrams.loops import tally
from tallygram.ngrams.segments import gather, ranges
from tallygram.pipeline.shards.array_file import ArrayFile, ArrayWriter, writing
from tallygram.pipeline.shards.keys import Keys, find, joined
from tallygram.pipeline.shards.plan import Plan
from tallygram.pipeline.shards.shuffle import read_windows
from tallygram.runtime.arrays import Integers, WordIds, integer_type
from tallygram.smoothing.level import Level, level_statistics
from tallygram.smoothing.method import CountsOfCounts, Method

SHARED = -1  # the number of the shard that holds the shared histories


def levels_path(plan: Plan, shard: int) -> Path:
    return plan.folder / ("shared" if shard == SHARED else f"levels-{shard}")


@dataclass
class _Rows:
    """One order of a shard."""

    order: int
    keys: Keys
    starts: Integers
    word: WordIds
    suffix: Integers
    raw: Integers
    shared_rows: Integers
    shared_ids: Integers  # the history's place among the shared ones * the vocabulary's size + the word

    def sentence_starts(self, plan: Plan) -> slice:
        if self.order == 1:
            return slice(0, 0)
        first_words = plan.code.words_at(self.keys, 0)
        return slice(*first_words.searchsorted(np.array([plan.start_id, plan.start_id + 1], np.int32)).tolist())

    def write(self, out: ArrayWriter, count: Integers, plan: Plan, method: Method, keep_raw: bool) -> None:
        """`count` is changed: rows that start with <s> get their raw counts, and shared rows 0."""
        opening = self.sentence_starts(plan)
        rows = slice(self.starts[opening.start], self.starts[opening.stop])
        count[rows] = self.raw[rows]
        arrays = {"shared_rows": self.shared_rows, "shared_ids": self.shared_ids}
        arrays |= {"shared_raw": self.raw[self.shared_rows], "shared_count": count[self.shared_rows]}
        count[self.shared_rows] = 0
        if len(self.shared_rows) < len(count) or self.order > 1:  # a shard's unigrams are all shared
            arrays |= {name: getattr(self, name) for name in ("keys", "starts", "word", "suffix")} | {"count": count}
            arrays |= {"raw": self.raw} if keep_raw or self.order == 1 else {}
        for name, array in arrays.items():
            out[f"{self.order}.{name}"] = array
        statistics = level_statistics(Level(self.order, count, self.starts, self.suffix, opening), method)
        out.notes[str(self.order)] = {"opening": [opening.start, opening.stop], "statistics": statistics.tolist()}


def count_shard(plan: Plan, chunks: int, method: Method, keep_raw: bool, shard: int) -> None:
    windows = read_windows(plan, chunks, shard)
    with writing(levels_path(plan, shard)) as out:
        last_words = windows[:, -1].astype(integer_type(len(windows)))
        orders = sorted_orders(windows, last_words, plan.vocabulary_size, plan.end_id)
        del windows, last_words
        raw = next(orders).raw
        seen = np.flatnonzero(raw)
        lower = _unigrams(raw, seen)
        for order, counted in enumerate(orders, 2):
            rows = _next_order(plan, order, counted, lower)
            lower.write(out, _counts_below(lower, rows, method), plan, method, keep_raw)
            lower = rows
        lower.write(out, lower.raw.copy(), plan, method, keep_raw)


def _unigrams(raw: Integers, shared: Integers) -> _Rows:
    words = np.arange(len(raw), dtype=np.int32)
    return _Rows(1, np.zeros(1, "S1"), np.array([0, len(raw)]), words, words, raw, shared, shared)


def _next_order(plan: Plan, order: int, counted: SortedOrder, lower: _Rows) -> _Rows:
    """A history is a first word and the history of the suffix, so a new one begins where either changes."""
    suffix, first_words = counted.suffix, np.flatnonzero(counted.first_words)
    first_rows = counted.rows[(np.cumsum(counted.first_words) - counted.first_words)[first_words]]
    lower_owner = np.zeros(len(lower.raw) + 1, np.int32)
    lower_owner[lower.starts[1:-1]] = 1
    shorter = gather(np.cumsum(lower_owner, out=lower_owner), suffix)
    is_start = np.ones(len(suffix) + 1, bool)
    np.not_equal(shorter[1:], shorter[:-1], out=is_start[1:-1])
    is_start[first_rows] = True
    starts = np.flatnonzero(is_start).astype(suffix.dtype)
    keys = np.repeat(plan.code.pack([first_words]), np.diff(starts.searchsorted(first_rows), append=len(starts) - 1))
    if order > 2:
        keys = joined(keys, lower.keys.take(gather(shorter, starts[:-1])))
    word = gather(lower.word, suffix)

    places = find(keys, plan.shared_histories(order))
    here = places[places >= 0]
    sizes = starts[here + 1] - starts[here]
    shared_rows = ranges(starts[here], sizes)
    shared_ids = np.repeat(np.flatnonzero(places >= 0), sizes) * plan.vocabulary_size + word[shared_rows]
    return _Rows(order, keys, starts, word, suffix, counted.raw, shared_rows, shared_ids)


def _counts_below(lower: _Rows, rows: _Rows, method: Method) -> Integers:
    """A shared row may be in many shards, so it adds to its suffix only once they have been joined."""
    if not method.uses_continuation_counts:
        return lower.raw.copy()
    count = np.zeros_like(lower.raw)
    tally(rows.suffix, count)
    np.subtract.at(count, rows.suffix[rows.shared_rows], 1)
    return count


def join_shared(plan: Plan, method: Method, keep_raw: bool) -> None:
    size, no_rows = plan.vocabulary_size, np.empty(0, np.int64)
    files = [ArrayFile(levels_path(plan, shard)) for shard in range(plan.shards)]
    with writing(levels_path(plan, SHARED)) as out:
        lower_ids, raw, lower_count = _summed(files, 1, np.arange(size))
        lower = _unigrams(raw, no_rows)
        out["1.ids"] = lower_ids
        for order in range(2, plan.order + 1):
            ids, raw, count = _summed(files, order, no_rows)
            keys, (history, word) = plan.shared_histories(order), np.divmod(ids, size)
            shorter = find(lower.keys, plan.code.suffixes(keys))[history] if order > 2 else 0
            suffix = lower_ids.searchsorted(shorter * size + word)
            starts = history.searchsorted(np.arange(len(keys) + 1))
            if method.uses_continuation_counts:
                tally(suffix, lower_count)
            lower.write(out, lower_count, plan, method, keep_raw)
            lower = _Rows(order, keys, starts, word.astype(np.int32), suffix, raw, no_rows, no_rows)
            out[f"{order}.ids"] = lower_ids = ids
            lower_count = count
        lower.write(out, lower_count, plan, method, keep_raw)


def _summed(files: Iterable[ArrayFile], order: int, ids: Integers) -> tuple[Integers, Integers, Integers]:
    """The shared rows of one order, with `ids` among them, and the sums of their raw and smoothing counts."""
    files = list(files)
    waiting: list[Integers] = []
    for file in files:
        waiting.append(file[f"{order}.shared_ids"])
        if sum(map(len, waiting)) > len(ids) or file is files[-1]:
            ids, waiting = np.sort(np.concatenate([ids, *waiting]), kind="stable"), []
            ids = ids[np.diff(ids, prepend=-1) != 0]
    raw, count = np.zeros((2, len(ids)), np.int64)
    for file in files:
        places = ids.searchsorted(file[f"{order}.shared_ids"])
        raw[places] += file[f"{order}.shared_raw"]
        count[places] += file[f"{order}.shared_count"]
    return ids, raw, count


def summed_statistics(plan: Plan) -> list[CountsOfCounts]:
    notes = [ArrayFile(levels_path(plan, shard)).notes for shard in range(SHARED, plan.shards)]
    return [np.sum([each[str(order)]["statistics"] for each in notes], axis=0) for order in range(1, plan.order + 1)]


class ShardLevels:
    """A shard's levels as smoothing sees them, with the joined counts in its shared rows."""

    def __init__(self, plan: Plan, shard: int) -> None:
        self._own, self._shared = ArrayFile(levels_path(plan, shard)), ArrayFile(levels_path(plan, SHARED))
        self.orders = range(1 if shard == SHARED else 2, plan.order + 1)

    def array(self, order: int, name: str) -> np.ndarray:
        return self._own[f"{order}.{name}"]

    def shared_rows(self, order: int) -> tuple[Integers, Integers]:
        """Their places here, and in the shared level."""
        places = self._shared.mapped(f"{order}.ids").searchsorted(self.array(order, "shared_ids"))
        return self.array(order, "shared_rows"), places

    def level(self, order: int, with_shared_counts: bool = False) -> Level:
        file = self._own if order in self.orders else self._shared
        count, raw = file[f"{order}.count"], file.get(f"{order}.raw")
        if with_shared_counts and file is self._own:
            rows, places = self.shared_rows(order)
            count = count.astype(np.int64)
            count[rows] = self._shared.mapped(f"{order}.count")[places]
        opening = slice(*file.notes[str(order)]["opening"])
        return Level(order, count, file[f"{order}.starts"], file[f"{order}.suffix"], opening, raw)
