"""A stable counting sort by word id. One pass for each word, last word first, sorts n-grams."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from tallygram.arrays import Integers, WordIds, integer_type
from tallygram.parallel import Workers, blocks
from tallygram.trie import _segments, _sort


class WordSort:
    """Reuses its buffer of keys from pass to pass."""

    def __init__(self, capacity: int, vocabulary_size: int, workers: Workers) -> None:
        self._keys = np.empty(capacity, np.int32)
        self._vocabulary_size = vocabulary_size
        self._workers = workers

    def sort(
        self,
        words: WordIds,
        places: Integers,
        columns: Sequence[Integers],
        out: Sequence[Integers],
        *,
        shift: int = 0,
        last_word: int | None = None,
    ) -> Integers:
        """Write one or two columns to `out` in the order of `words[places + shift]`.

        Items of `last_word` go after all others. Returns how many items each word has.
        """
        size, keys = len(places), self._keys
        # Each lane has its own counter for every word, so more lanes than this would cost more than they gain.
        lane_count = max(1, min(self._workers.threads, size // (4 * self._vocabulary_size)))
        edges = [size * lane // lane_count for lane in range(lane_count + 1)]
        lanes = [blocks(stop, start) for start, stop in pairwise(edges)]
        tallies = np.zeros((lane_count, self._vocabulary_size), places.dtype)

        def read_keys(lane: int, block: slice) -> None:
            _segments.gather(words, places[block], keys[block], shift)
            _segments.tally(keys[block], tallies[lane])

        self._workers.run_lanes(read_keys, lanes)

        sizes: Integers = tallies.sum(axis=0, dtype=places.dtype)
        starts = np.cumsum(sizes, dtype=places.dtype) - sizes
        if last_word is not None:
            starts[last_word:] -= sizes[last_word]
            starts[last_word] = size - sizes[last_word]
        cursors = starts + np.cumsum(tallies, axis=0, dtype=places.dtype) - tallies

        def move(lane: int, block: slice) -> None:
            if len(columns) == 1:
                _sort.scatter(keys[block], cursors[lane], columns[0][block], out[0])
            else:
                _sort.scatter_pairs(keys[block], cursors[lane], columns[0][block], columns[1][block], *out)

        self._workers.run_lanes(move, lanes)
        return sizes

    def rankings(self, ngrams: Sequence[WordIds]) -> Iterator[tuple[int, Integers]]:
        """For each place from the last, the order that sorts the n-grams by their words from that place on."""
        ranking: Integers = np.arange(len(ngrams[0]), dtype=integer_type(len(ngrams[0])))
        spare = np.empty_like(ranking)
        for place in reversed(range(len(ngrams))):
            self.sort(ngrams[place], ranking, [ranking], [spare])
            ranking, spare = spare, ranking
            yield place, ranking
