"""Sorting n-grams: a stable counting sort by word id, with one pass for each word, from the last to the first.

A row's words move with it, since fetching them from a fixed place would miss the cache on every pass. Rows that do not
fit the store's working memory are sorted in runs, which are then merged range by range.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import TypeAlias

import numpy as np

from tallygram.ngrams._sort import mark_changes, scatter
from tallygram.ngrams.loops import tally
from tallygram.ngrams.rows import Rows
from tallygram.ngrams.store import Store
from tallygram.runtime import parallel
from tallygram.runtime.arrays import GrowingArray, Integers, NarrowIds, WordIds
from tallygram.runtime.parallel import blocks

_SAMPLES_PER_RANGE = 8  # from each run, so that no range holds much more than its share

SuffixObserver: TypeAlias = Callable[[WordIds], None]


def sort_by_word(
    keys: NarrowIds, items: Rows, out: Rows, vocabulary_size: int, last_word: int | None = None
) -> Integers:
    """Move the items to `out` in the order of their keys, with those of `last_word` after all others.

    Returns how many items each word has.
    """
    size, kind = len(keys), items.values.dtype
    # Each lane has its own counter for every word, so more lanes than this would cost more than they gain.
    lane_count = max(1, min(parallel.thread_count(), size // (4 * vocabulary_size)))
    edges = [size * lane // lane_count for lane in range(lane_count + 1)]
    lanes = [blocks(stop, start) for start, stop in pairwise(edges)]
    tallies = np.zeros((lane_count, vocabulary_size), kind)
    parallel.run_lanes(lambda lane, block: tally(keys[block], tallies[lane]), lanes)

    sizes: Integers = tallies.sum(axis=0, dtype=kind)
    starts = np.cumsum(sizes, dtype=kind) - sizes
    if last_word is not None:
        starts[last_word:] -= sizes[last_word]
        starts[last_word] = size - sizes[last_word]
    cursors = list(accumulate(tallies[:-1], initial=starts))
    parallel.run_lanes(
        lambda lane, block: scatter(keys[block], cursors[lane], items.words[block], items.values[block], *out), lanes
    )
    return sizes


def sorting_bytes(order: int) -> int:
    """The working memory for each row: two copies of its words and value, a copy of its suffix, and two flags."""
    return 2 * (4 * order + 8) + 4 * order + 2


@dataclass(frozen=True)
class RowSorter:
    """Sorts the rows of one order, and leaves one row for each n-gram."""

    order: int
    vocabulary_size: int
    store: Store
    sums_repeats: bool = False  # whether the values of a repeated n-gram add up; if not, the last one counts

    @property
    def _run_rows(self) -> int:
        return max(1, self.store.working_bytes // sorting_bytes(self.order))

    def sort(self, parts: Iterable[Rows], most_rows: int, observe_suffixes: SuffixObserver | None = None) -> Rows:
        """Values must be 8 bytes wide, and come back as int64.

        One pass before its end, a run is in the order of its suffixes. `observe_suffixes` is shown them then.
        """
        parts = iter(parts)
        if most_rows <= self._run_rows:
            return Rows(*map(self.store.keep, self._sorted_run(parts, most_rows, observe_suffixes)))
        # Each run takes its parts from the same iterator, so this loop sees only the part that opens each.
        runs = (self._sorted_run(chain([part], parts), self._run_rows, observe_suffixes) for part in parts)
        stored, edges = self._stored(runs, most_rows)
        ranges = self._ranges([stored.select(slice(*each)) for each in pairwise(edges)])
        return self._stored((self._sorted_run(iter(each), most_rows) for each in ranges), edges[-1])[0]

    def _sorted_run(self, parts: Iterator[Rows], size: int, observe_suffixes: SuffixObserver | None = None) -> Rows:
        """Sort the next parts, until they hold over `size` rows or run out."""
        room = min(size, self._run_rows) + parallel.BLOCK_ROWS
        words, values = GrowingArray(np.int32, room, (self.order,)), GrowingArray(np.int64, room)
        for part in parts:
            words.append(part.words)
            values.append(part.values.view(np.int64))
            parallel.between_blocks()
            if values.size > size:
                break
        rows = Rows(words.take(), values.take())
        spare = Rows(*map(np.empty_like, rows))
        for place in reversed(range(self.order)):
            sort_by_word(rows.words[:, place], rows, spare, self.vocabulary_size)
            rows, spare = spare, rows
            if place == 1 and observe_suffixes:
                observe_suffixes(rows.words[:, 1:])
        del spare
        return self._without_repeats(rows)

    def _without_repeats(self, rows: Rows) -> Rows:
        is_last = np.ones(len(rows.values), bool)
        parallel.run(
            lambda block: mark_changes(rows.words[block.start : block.stop + 1], is_last[block].view(np.uint8)),
            blocks(len(is_last)),
        )
        if is_last.all():
            return rows
        if self.sums_repeats:
            return Rows(rows.words[is_last], np.diff(np.cumsum(rows.values)[is_last], prepend=0))
        return rows.select(is_last)

    def _stored(self, runs: Iterable[Rows], most_rows: int) -> tuple[Rows, list[int]]:
        """The runs end to end, and the edges between them."""
        words, values = self.store.growing(np.int32, most_rows, (self.order,)), self.store.growing(np.int64, most_rows)
        edges = [0]
        for run in runs:
            words.append(run.words)
            values.append(run.values)
            edges.append(values.size)
            del run  # before the next one is made
        return Rows(words.take(), values.take()), edges

    def _ranges(self, runs: list[Rows]) -> Iterator[list[Rows]]:
        """For each range of n-grams that fits the working memory, its rows from every run, in blocks."""
        samples_per_range = _SAMPLES_PER_RANGE * max(1, len(runs))
        step = max(1, self._run_rows // (2 * samples_per_range))  # so that a range takes half of the memory
        samples = [_every_nth(step, run.words) for run in runs]
        merged = np.concatenate([np.empty((0, self.order), np.int32), *samples])
        starts = [0] * len(runs)
        for cut in [
            *merged[np.lexsort(merged.T[::-1])][samples_per_range::samples_per_range].tolist(),
            [self.vocabulary_size],
        ]:
            parts: list[Rows] = []
            for number, (run, run_samples) in enumerate(zip(runs, samples, strict=True)):
                near = max(0, place_of(cut, run_samples) - 1) * step
                stop = near + place_of(cut, run.words[near : near + step])
                parts += map(run.select, blocks(stop, starts[number]))
                starts[number] = stop
                parallel.between_blocks()
            yield parts


def _every_nth(step: int, ngrams: WordIds) -> WordIds:
    """`ngrams[::step]`, read block by block."""
    parts = parallel.stream(lambda block: ngrams[block][-block.start % step :: step].copy(), blocks(len(ngrams)))
    return np.concatenate([ngrams[:0], *parts])


def place_of(ngram: list[int], ngrams: WordIds) -> int:
    """How many of the sorted n-grams come before this one."""
    return bisect_left(ngrams, ngram, key=lambda row: row.tolist())
