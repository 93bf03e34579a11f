"""The second shuffle: from the runs of all shards to a trie's rows, one range of n-grams at a time.

A cut is an n-gram of the top order, and it cuts each lower order at its own prefix. So a range holds whole branches of
the trie, apart from those along its two cuts. Going up from the unigrams, each order's rows then say in what sequence
the next order's histories come, and the plan says which run has each.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.index import indexed_spans
from tallygram.ngrams.rows import TrieRows
from tallygram.pipeline.shards._merge import link_rows, take_followers
from tallygram.pipeline.shards.counting import SHARED, orders_in
from tallygram.pipeline.shards.keys import SPARE_KEYS, Keys, as_bytes
from tallygram.pipeline.shards.plan import ShardPlan
from tallygram.pipeline.shards.runs import Run
from tallygram.runtime import parallel
from tallygram.runtime.arrays import GrowingArray, Integers, Logs, WordIds


@dataclass(frozen=True)
class NgramRange:
    cuts: WordIds  # the n-gram that it starts at, and the one that it stops before
    starts: list[int]  # for each order, its first row
    stops: list[int]


@dataclass(frozen=True)
class MergedOrder:
    rows: TrieRows  # with the ids of the plan's vocabulary
    spans: Integers  # the `indexed_spans` that they are in, which may reach into other ranges


def choose_cuts(plan: ShardPlan, samples_per_range: int) -> WordIds:
    """No order has more than so many samples between two. The first is before all n-grams, and the last after them."""
    size = plan.code.width * plan.order  # a shorter n-gram gets word 0 for the rest
    samples, found = list[Keys](), [np.zeros(1, f"S{size}")]
    for order in range(1, plan.order + 1):
        runs = (plan.scratch.read(Run, shard, order) for shard in _shards_with(plan, order))
        samples.append(np.sort(np.concatenate([run.samples.astype(f"S{size}") for run in runs])))

    def end_of_range(keys: Keys) -> Keys:
        """Empty if all the rest of this order fits."""
        return keys[keys.searchsorted(found[-1], "right")[0] + samples_per_range - 1 :][:1]

    while len(ends := np.concatenate(list(map(end_of_range, samples)))):
        found.append(np.sort(ends)[:1])
    keys = np.concatenate(found)[1:]
    cuts = np.zeros((len(keys) + 2, plan.order), np.int32)
    for place in range(plan.order):
        cuts[1:-1, place] = plan.code.words_at(keys, place)
    cuts[-1] = plan.vocabulary_size - 1
    cuts[-1, -1] += 1
    return cuts


def measure_runs(plan: ShardPlan, cuts: WordIds, shard: int) -> tuple[Integers, Integers, Integers]:
    """For each order of one shard: the rows before each cut, the rows that the index holds, and the largest count.

    The last is 0 where the values are probabilities.
    """
    before, (indexed, largest) = np.zeros((len(cuts), plan.order), np.int64), np.zeros((2, plan.order), np.int64)
    for order in orders_in(plan, shard):
        run = Run.read(plan, shard, order)
        before[:, order - 1] = _Cuts(plan, cuts, order).places_in(run, "left")[1]
        before[-1, order - 1] = len(run.word)  # with any that are a prefix of the last cut
        indexed[order - 1] = np.diff(indexed_spans(run.starts)).sum()
        largest[order - 1] = run.value.max(initial=0) if run.value.dtype.kind == "i" else 0
    return before, indexed, largest


def ranges_between(cuts: WordIds, before: Integers) -> list[NgramRange]:
    """`before` is the sum of what `measure_runs` says."""
    return [NgramRange(cuts[number : number + 2], *rows) for number, rows in enumerate(pairwise(before.tolist()))]


def merge_range(plan: ShardPlan, log_unseen: float, part: NgramRange) -> Iterator[MergedOrder]:
    """From the unigrams up. `log_unseen` is the weight of a row that is no history."""
    here, histories, spans = _RunParts.read(plan, part, 1), np.zeros(1, np.int32), np.empty((0, 2), np.int64)
    first_splitter = plan.first_splitters()
    for order, (start, stop) in enumerate(zip(part.starts, part.stops, strict=True), 1):
        word, value, owners = np.empty_like(here.word), np.empty_like(here.value), np.empty_like(here.word)
        take_followers(histories, here.starts, here.word, here.value, word, value, owners)
        own = slice(stop - start)
        columns = {"log_prob" if value.dtype == np.float32 else "count": value[own]}
        if order == plan.order:
            yield MergedOrder(TrieRows(word[own], **columns, start=start), spans)
            return
        keys, here = as_bytes(here.keys), _RunParts.read(plan, part, order + 1)
        children, weights = np.empty(len(word) + 1, np.int64), np.empty(len(word), np.float32)
        histories, cursors = np.empty(here.edges[-1], np.int32), here.edges[:-1].copy()
        rows = (word, owners, keys, plan.code.width, plan.splitters, first_splitter)
        above = (as_bytes(here.keys), here.starts, here.log_backoff, cursors, here.edges[1:])
        if link_rows(*rows, *above, part.starts[order], log_unseen, children, weights, histories) < len(histories):
            raise AssertionError(f"a history of the {order + 1}-grams is not among the {order}-grams")
        children[0] -= here.rows_before
        children[-1] += here.rows_after
        columns |= {"log_backoff": weights[own]} if "log_prob" in columns else {}
        yield MergedOrder(TrieRows(word[own], children[own], **columns, start=start), spans)
        spans = indexed_spans(children)
        parallel.between_blocks()


def _shards_with(plan: ShardPlan, order: int) -> range:
    return range(SHARED, plan.shards if order > 1 else 0)


class _Cuts:
    """The prefixes of some cuts that are n-grams of one order."""

    def __init__(self, plan: ShardPlan, cuts: WordIds, order: int) -> None:
        self._keys = plan.code.pack(cuts.T[: order - 1]) if order > 1 else np.zeros(len(cuts), "S1")
        self._words = cuts[:, order - 1]

    def places_in(self, run: Run, side: Literal["left", "right"]) -> tuple[Integers, Integers]:
        """How many histories and rows come before each. From the right, that includes it and its history."""
        before, up_to = run.keys.searchsorted(self._keys), run.keys.searchsorted(self._keys, "right")
        rows = run.starts[before].astype(np.int64)
        for cut in (before < up_to).nonzero()[0]:
            rows[cut] += run.word[rows[cut] : run.starts[up_to[cut]]].searchsorted(self._words[cut], side)
        return before if side == "left" else up_to, rows


@dataclass(frozen=True)
class _RunParts:
    """What each run of one order has of a range, end to end.

    A row that is a prefix of the second cut belongs to the next range, but some of its followers belong to this one. So
    it is read too, and comes last in the merge.
    """

    keys: Keys  # and SPARE_KEYS more
    starts: Integers
    log_backoff: Logs
    word: WordIds
    value: NDArray[Any]
    edges: Integers  # between the histories of one run and the next
    rows_before: int  # the followers of the first history that lie before the range
    rows_after: int  # those of the last history that lie after it

    @classmethod
    def read(cls, plan: ShardPlan, part: NgramRange, order: int) -> "_RunParts":
        most_histories, most_rows = [1, *(np.subtract(part.stops, part.starts) + 1)][order - 1 : order + 1]
        shared = Run.read(plan, SHARED, order)
        keys, weights = (
            GrowingArray(shared.keys.dtype, most_histories + SPARE_KEYS),
            GrowingArray(np.float32, most_histories),
        )
        word, value = GrowingArray(np.int32, most_rows), GrowingArray(shared.value.dtype, most_rows)
        starts, edges, rows_before, rows_after = GrowingArray(np.int32, most_histories + 1), [0], 0, 0
        starts.append(np.zeros(1, np.int32))
        low, high = _Cuts(plan, part.cuts[:1], order), _Cuts(plan, part.cuts[1:], order)
        for shard in _shards_with(plan, order):
            run = Run.read(plan, shard, order)
            ([first_history], [first]), ([end_history], [end]) = (
                low.places_in(run, "left"),
                high.places_in(run, "right"),
            )
            histories, first, end = slice(first_history, end_history), int(first), int(end)
            rows_before += first - int(run.starts[histories.start])
            rows_after += int(run.starts[histories.stop]) - end
            starts.append(np.minimum(run.starts[1:][histories], end) + (word.size - first))
            keys.append(run.keys[histories])
            weights.append(run.log_backoff[histories])
            word.append(run.word[first:end])
            value.append(run.value[first:end])
            edges.append(keys.size)
        keys.append(np.zeros(SPARE_KEYS, shared.keys.dtype))
        columns = (keys.take(), starts.take(), weights.take(), word.take(), value.take())
        return cls(*columns, np.array(edges, np.int32), rows_before, rows_after)
