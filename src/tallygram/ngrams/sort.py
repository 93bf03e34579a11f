"""A stable counting sort by word id. One pass for each word, last word first, sorts n-grams.

An item's words move with it, since fetching them from a fixed place would miss the cache on every pass.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams._sort import scatter
from tallygram.ngrams.loops import tally
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, NarrowIds, WordIds
from tallygram.runtime.parallel import blocks


class Items(NamedTuple):
    words: NDArray[Any]  # one row of ids for each item
    values: Integers


def sort_by_word(
    keys: NarrowIds, items: Items, out: Items, vocabulary_size: int, last_word: int | None = None
) -> Integers:
    """Returns how many items each word has. Those of `last_word` go after all others."""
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
    cursors = starts + np.cumsum(tallies, axis=0, dtype=kind) - tallies
    parallel.run_lanes(
        lambda lane, block: scatter(keys[block], cursors[lane], items.words[block], items.values[block], *out), lanes
    )
    return sizes


def sorting_passes(ngrams: WordIds, values: Integers, vocabulary_size: int) -> Iterator[tuple[int, Items]]:
    """For each place from the last, the n-grams sorted by their words from that place on. Overwrites both arrays."""
    items, spare = Items(ngrams, values), Items(np.empty_like(ngrams), np.empty_like(values))
    for place in reversed(range(ngrams.shape[1])):
        sort_by_word(items.words[:, place], items, spare, vocabulary_size)
        items, spare = spare, items
        yield place, items
