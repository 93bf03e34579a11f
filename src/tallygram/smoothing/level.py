"""One order's counts as smoothing sees them, with no words and no trie."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.storage.loops import tally, tally_small
from tallygram.ngrams.storage.scattered import scatter
from tallygram.ngrams.storage.segments import Segments
from tallygram.ngrams.storage.store import Store
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Floats, Integers, Mask
from tallygram.runtime.lazy import cached_property
from tallygram.runtime.parallel import blocks

# For r from 1 to 8, n[r] rows of one order have the count r; n[9] have more.
CountsOfCounts: TypeAlias = NDArray[np.int64]
_HIGHEST_COUNT = 9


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
    """A block of histories of one order, with all the words seen after them: their followers.

    Each array has one item for each history, or one for each follower. `sum` and `spread` go between the two.
    """

    level: Level
    segments: Segments
    vocabulary_size: int  # the words that can be predicted

    @property
    def order(self) -> int:
        return self.level.order

    @property
    def count(self) -> NDArray[Any]:
        """For each follower, its count after its history: a raw or a continuation count, as the method asks."""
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


def levels_of(
    counts: CountTrie, store: Store, *, continuation: bool, keep_raw: bool = False, own_totals: bool = False
) -> list[Level]:
    """`continuation` puts continuation counts below the top order, and `keep_raw` keeps the raw ones beside them.

    With `own_totals`, a history's total is its own count wherever its followers add up to less.
    """
    trie, start_id = counts.trie, counts.vocabulary.start_id
    raw = [counts.columns[0].copy(), *counts.columns[1:]]
    raw[0][start_id] = 0  # never predicted
    suffixes = counts.suffixes(store)

    def level(order: int) -> Level:
        count = raw[order - 1]
        if continuation and order < trie.order:
            count, opening = store.zeros(len(count), count.dtype), trie.starting_with(start_id, order)
            fill_continuation_counts(count, raw[order - 1], opening, suffixes[order], raw[order], store)
        return Level(
            order,
            count,
            trie.starts(order)[:],
            suffixes[order - 1] if order > 1 else trie.words[0][:],
            trie.starting_with(start_id, order - 1) if order > 1 else slice(0, 0),
            raw[order - 1] if keep_raw else None,
            counts.columns[order - 2] if own_totals and order > 1 else None,
        )

    orders = range(trie.order, 0, -1)  # the longest work first
    if store.has_files or not store.can_keep(sum(column.nbytes for column in raw)):
        return list(map(level, orders))[::-1]  # each may need all of the working memory
    return parallel.run(level, orders)[::-1]


def fill_continuation_counts(
    count: Integers, raw: Integers, opening: slice, suffixes_above: Integers, raw_above: Integers, store: Store
) -> None:
    """Add to each row's `count` the distinct words seen before it: the rows seen one order up that end in it.

    Nothing comes before <s>, so the `opening` rows, which start with it, get their raw counts.
    """

    def count_seen(suffixes: Integers, seen: Integers, column: Integers) -> None:
        tally(suffixes if seen.all() else suffixes[seen > 0], column)

    scatter(count_seen, count, [suffixes_above, raw_above], store)
    for block in blocks(opening.stop, opening.start):
        count[block] = raw[block]
        parallel.between_blocks()


def repeats(count: NDArray[Any], raw: NDArray[Any]) -> Floats:
    """c ln(raw / c): how much more often an n-gram was seen than its continuation count c says."""
    result: Floats = count * np.log(np.maximum(raw, 1) / np.maximum(count, 1))
    return result


def counts_of_counts(count: Integers) -> CountsOfCounts:
    def of_block(block: slice) -> CountsOfCounts:
        n = np.zeros(_HIGHEST_COUNT + 1, np.int64)
        tally_small(count[block], n)
        return n

    return sum(parallel.stream(of_block, blocks(len(count))), of_block(slice(0)))
