"""One order's counts as smoothing sees them, with no words and no trie."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tallygram.counting.counts import Counts
from tallygram.ngrams.loops import tally
from tallygram.ngrams.segments import Segments
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Floats, Integers, Mask
from tallygram.runtime.parallel import blocks

if TYPE_CHECKING:
    from tallygram.smoothing.method import Method


@dataclass(frozen=True)
class Level:
    order: int
    count: NDArray[Any]  # what the method smooths: raw counts or continuation counts
    starts: Integers  # where each history's rows start
    suffix: Integers  # each row's place in the level below; a unigram's is its word
    sentence_starts: slice  # the histories that begin with <s>
    raw: Integers | None = None  # where the method needs them beside continuation counts
    history_count: Integers | None = None  # where it may exceed the sum of the followers' counts
    tables: Floats | None = None  # Pitman-Yor's mean number of tables for each row
    keep: Mask | None = None  # the rows that cut-offs leave


@dataclass(frozen=True)
class Histories:
    """A block of histories of one order, with all their followers."""

    level: Level
    segments: Segments
    vocabulary_size: int  # the words that can be predicted

    @property
    def order(self) -> int:
        return self.level.order

    @property
    def count(self) -> NDArray[Any]:
        """For each follower."""
        return self.level.count[self.segments.rows]

    @property
    def raw(self) -> NDArray[Any]:
        """For each follower, how often it was seen, whatever `count` is."""
        return self.count if self.level.raw is None else self.level.raw[self.segments.rows]

    @cached_property
    def total(self) -> Floats:
        """For each history, its count."""
        total, own = self.sum(self.count), self.level.history_count
        return total if own is None else np.maximum(total, own[self.segments.histories])

    @property
    def distinct(self) -> Floats:
        """For each history, how many different words follow it."""
        return self.sum(np.minimum(self.count, 1))

    @property
    def starts_sentence(self) -> NDArray[np.bool_]:
        """For each history, whether it begins with <s>."""
        here, starts = self.segments.histories, self.level.sentence_starts
        result = np.zeros(here.stop - here.start, bool)
        result[max(0, starts.start - here.start) : max(0, starts.stop - here.start)] = True
        return result

    def sum(self, per_follower: NDArray[Any]) -> Floats:
        """For each history, the sum over its followers."""
        return self.segments.sum(per_follower)

    def spread(self, per_history: Floats) -> Floats:
        """For each follower, the value of its history."""
        return self.segments.spread(per_history)


def levels_of(counts: Counts, *, continuation: bool, keep_raw: bool = False, own_totals: bool = False) -> deque[Level]:
    """With `continuation`, a row below the top order counts the distinct words seen before it."""
    trie, start_id = counts.trie, counts.vocabulary.start_id
    raw = [counts.columns[0].copy(), *counts.columns[1:]]
    raw[0][start_id] = 0  # never predicted
    columns = list(raw)
    if continuation:
        columns[:-1] = [np.zeros(len(column), column.dtype) for column in raw[:-1]]

        def count_words_before(lane: int, block: slice) -> None:
            suffixes, seen = counts.suffixes[-1 - lane][block], raw[-1 - lane][block]
            tally(suffixes if seen.all() else suffixes[seen > 0], columns[-2 - lane])

        parallel.run_lanes(count_words_before, [blocks(size) for size in trie.sizes[:0:-1]])  # the longest first
        for order in range(2, trie.order):  # nothing comes before <s>, so these keep their raw counts
            rows = trie.starting_with(start_id, order)
            columns[order - 1][rows] = raw[order - 1][rows]
    return deque(
        Level(
            order,
            count,
            trie.starts(order),
            counts.suffixes[order - 1] if order > 1 else trie.words[0],
            trie.starting_with(start_id, order - 1) if order > 1 else slice(0, 0),
            raw[order - 1] if keep_raw else None,
            counts.columns[order - 2] if own_totals and order > 1 else None,
        )
        for order, count in enumerate(columns, 1)
    )


def repeats(count: NDArray[Any], raw: NDArray[Any]) -> Floats:
    """c ln(raw / c): how much more often an n-gram was seen than its continuation count c says."""
    result: Floats = count * np.log(np.maximum(raw, 1) / np.maximum(count, 1))
    return result


def level_statistics(level: Level, method: "Method") -> NDArray[np.int64]:
    parts = parallel.stream(lambda block: method.statistics(level.count[block]), blocks(len(level.count)))
    return sum(parts, method.statistics(level.count[:0]))
