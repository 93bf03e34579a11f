"""Sorting n-grams: a stable counting sort by word id, with one pass for each word, from the last to the first.

A row's words move with it, since fetching them from a fixed place would miss the cache on every pass. Rows that do not
fit the store's working memory are sorted in runs, which are then merged range by range.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from tallygram.ngrams.rows import Rows
from tallygram.ngrams.sorting._row_code import mark_changes, scatter_by_word, tally_words
from tallygram.ngrams.sorting._sort import scatter
from tallygram.ngrams.sorting.row_code import PackedRows, RowCode
from tallygram.ngrams.storage.columns import computed
from tallygram.ngrams.storage.loops import tally
from tallygram.ngrams.storage.store import Store
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, GrowingArray, Integers, NarrowIds, integer_type
from tallygram.runtime.pages import release_freed_memory
from tallygram.runtime.parallel import blocks

_SAMPLES_PER_RANGE = 8  # from each run, so that no range holds much more than its share

SuffixObserver: TypeAlias = Callable[[PackedRows], None]
BlockStep: TypeAlias = Callable[[slice, Integers], None]  # takes a block of items, and a counter for each word


def sort_by_word(
    keys: NarrowIds, items: Rows, out: Rows, vocabulary_size: int, last_word: int | None = None
) -> Integers:
    """Move the items to `out` in the order of their keys, with those of `last_word` after all others.

    Returns how many items each word has.
    """
    return _counting_sort(
        lambda block, counts: tally(keys[block], counts),
        lambda block, cursors: scatter(keys[block], cursors, *items.select(block), *out),
        len(keys),
        vocabulary_size,
        items.values.dtype,
        last_word,
    )


def _counting_sort(
    count: BlockStep, move: BlockStep, size: int, vocabulary_size: int, kind: DTypeLike, last_word: int | None = None
) -> Integers:
    # Each lane has its own counter for every word, so more lanes than this would cost more than they gain.
    lane_count = max(1, min(parallel.thread_count(), size // (4 * vocabulary_size)))
    edges = [size * lane // lane_count for lane in range(lane_count + 1)]
    lanes = [blocks(stop, start) for start, stop in pairwise(edges)]
    tallies = np.zeros((lane_count, vocabulary_size), kind)
    parallel.run_lanes(lambda lane, block: count(block, tallies[lane]), lanes)

    sizes: Integers = tallies.sum(axis=0, dtype=kind)
    starts = np.cumsum(sizes, dtype=kind) - sizes
    if last_word is not None:
        starts[last_word:] -= sizes[last_word]
        starts[last_word] = size - sizes[last_word]
    cursors = list(accumulate(tallies[:-1], initial=starts))
    parallel.run_lanes(lambda lane, block: move(block, cursors[lane]), lanes)
    return sizes


@dataclass(frozen=True)
class RowSorter:
    """Sorts the rows of one order, and leaves one row for each n-gram."""

    code: RowCode
    store: Store
    sums_repeats: bool = False  # whether the values of a repeated n-gram add up; if not, the last one counts

    @property
    def _run_rows(self) -> int:
        """Each row takes two copies of itself, two flags and, while repeats are added up, three sums."""
        return max(1, self.store.working_bytes // (2 * 4 * self.code.cells + 2 + 3 * 8 * self.sums_repeats))

    def sort(self, rows: Iterable[Rows], most_rows: int, observe_suffixes: SuffixObserver | None = None) -> PackedRows:
        """One pass before its end, a run is in the order of its suffixes. `observe_suffixes` is shown it then."""
        parts = map(self.code.pack, rows)
        if most_rows <= self._run_rows:
            return self.store.keep(self._sorted_run(parts, most_rows, observe_suffixes))
        # Each run takes its parts from the same iterator, so this loop sees only the part that opens each.
        runs = (self._sorted_run(chain([part], parts), self._run_rows, observe_suffixes) for part in parts)
        stored, edges = self._stored(runs, most_rows)
        ranges = self._ranges([stored[start:stop] for start, stop in pairwise(edges)])
        return self._stored((self._sorted_run(iter(each), most_rows) for each in ranges), edges[-1])[0]

    def _sorted_run(
        self, parts: Iterator[PackedRows], size: int, observe_suffixes: SuffixObserver | None = None
    ) -> PackedRows:
        """Sort the next parts, until they hold over `size` rows or run out."""
        unsorted = GrowingArray(np.uint32, min(size, self._run_rows) + parallel.BLOCK_ROWS, (self.code.cells,))
        for part in parts:
            unsorted.append(part)
            parallel.between_blocks()
            if unsorted.size > size:
                break
        rows = unsorted.take()
        if len(rows) > parallel.BLOCK_ROWS:
            release_freed_memory()  # which the parts were in
        spare = np.empty_like(rows)
        for place in reversed(range(self.code.order)):
            self._sort_by_place(rows, place, spare)
            rows, spare = spare, rows
            if place == 1 and observe_suffixes:
                observe_suffixes(rows)
        del spare
        return self._without_repeats(rows)

    def _sort_by_place(self, rows: PackedRows, place: int, out: PackedRows) -> None:
        first_bit, bits = self.code.first_bits[place], self.code.word_bits
        _counting_sort(
            lambda block, counts: tally_words(rows[block], first_bit, bits, counts),
            lambda block, cursors: scatter_by_word(rows[block], first_bit, bits, cursors, out),
            len(rows),
            self.code.vocabulary_size,
            integer_type(len(rows)),
        )

    def _without_repeats(self, rows: PackedRows) -> PackedRows:
        is_last, first_cell = np.ones(len(rows), bool), self.code.value_cells
        parallel.run(
            lambda block: mark_changes(rows[block.start : block.stop + 1], first_cell, is_last[block].view(np.uint8)),
            blocks(len(rows)),
        )
        if is_last.all():
            return rows
        kept = rows.compress(is_last, axis=0)
        if self.sums_repeats:
            self.code.values(kept)[:] = np.diff(np.cumsum(self.code.values(rows))[is_last], prepend=0)
        return kept

    def _stored(self, runs: Iterable[PackedRows], most_rows: int) -> tuple[PackedRows, list[int]]:
        """The runs end to end, and the edges between them."""
        stored, edges = self.store.growing(np.uint32, most_rows, (self.code.cells,)), [0]
        for run in runs:
            stored.append(run)
            edges.append(stored.size)
            del run  # before the next one is made
        return stored.take(), edges

    def _ranges(self, runs: list[PackedRows]) -> Iterator[list[PackedRows]]:
        """For each range of n-grams that fits the working memory, its rows from every run, in blocks."""
        samples_per_range = _SAMPLES_PER_RANGE * max(1, len(runs))
        step = max(1, self._run_rows // (2 * samples_per_range))  # so that a range takes half of the memory
        samples = [self.code.words(_every_nth(step, run)) for run in runs]
        merged = np.concatenate([np.empty((0, self.code.order), np.int32), *samples])
        cuts = merged[np.lexsort(merged.T[::-1])][samples_per_range::samples_per_range].tolist()
        starts = [0] * len(runs)
        for cut in [*cuts, [self.code.vocabulary_size]]:
            parts: list[PackedRows] = []
            for number, (run, run_samples) in enumerate(zip(runs, samples, strict=True)):
                near = max(0, _place_of(cut, run_samples) - 1) * step
                stop = near + _place_of(cut, computed(self.code.words, run[near : near + step]))
                parts += (run[block] for block in blocks(stop, starts[number]))
                starts[number] = stop
                parallel.between_blocks()
            yield parts


def _every_nth(step: int, rows: PackedRows) -> PackedRows:
    """`rows[::step]`, read block by block."""
    parts = parallel.stream(lambda block: rows[block][-block.start % step :: step].copy(), blocks(len(rows)))
    return np.concatenate([rows[:0], *parts])


def _place_of(ngram: list[int], ngrams: Column) -> int:
    """How many of the sorted n-grams come before this one."""
    return bisect_left(cast(Sequence[Integers], ngrams), ngram, key=lambda row: row.tolist())
