"""Choosing the unseen n-grams that are worth a row, for one order.

The target T is Kneser-Ney with the class models' mean Q mixed into what it backs off to:

    T(w | h) = (c - D) / c(h) + freed(h) ((1 - s) P(w | h') + s Q(w | h))

P is the target of the order below, and weight(h) is how often h comes up by the chain rule. Without a row, w would get
u = b P(w | h'), where the back-off weight b is (1 - the sum of T) / (1 - the sum of P) over the words that have one.
The row is picked if what it saves in relative entropy, which is about

    weight(h) 3 (T - u)^2 / (2 T + 4 u)

exceeds a threshold. Only the listed followers of h' are candidates, so every row's suffix is a row too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallygram.learning._loops import Picker
from tallygram.learning.class_model import ClassModel
from tallygram.learning.table import ListedOrder, Singles, unpack
from tallygram.ngrams.storage.segments import Segments, gather, history_blocks, ranges
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, WordIds

_MOST_LIFT = 20  # Q is seldom more times P than this, so less likely words need not be tried
_UNSEEN_HISTORY_WEIGHT = 10  # in thresholds: a history that was never seen is tried only above this
_CANDIDATES_A_TASK = 1 << 23  # some tens of milliseconds
ROW_BITS = 32  # a pick is one number: its history's row, and in these low bits its suffix's row


def class_share(order: int) -> float:
    """s. For bigrams, Q already holds all that the unigrams know."""
    return 1.0 if order == 2 else 0.6


@dataclass(frozen=True)
class Frontier:
    """The highest order that is finished, with what the next one needs to know of each row."""

    order: int
    listed: ListedOrder
    target: Singles
    weight: Singles
    class_rows: Sequence[Integers]  # for each class model; empty if it has no higher order


class Candidates(NamedTuple):
    """The followers of some shorter histories h', those of each by falling P. The last three have a line a model."""

    lower: Singles  # P(w | h')
    class_lower: Singles  # Q(w | h')
    share: Singles  # the word's share of its class
    slot: WordIds


class CandidateHistories(NamedTuple):
    """Histories h, with places among the `Candidates` and the `ClassRows`. The last three have a line a model."""

    weight: Singles
    freed: Singles
    first: Integers  # the followers of h' are the candidates from `first` to `stop`
    stop: Integers
    seen_starts: Integers
    seen: Integers  # the candidates that were seen after h
    class_weight: Singles  # the back-off weight of the classes of h
    class_first: Integers  # the classes seen after those are the class rows from `class_first` to `class_stop`
    class_stop: Integers


class ClassRows(NamedTuple):
    """This order's rows of all class models, end to end. A slot is a class of one of the models."""

    slot: WordIds
    prob: Singles
    slots: int


class Picking:
    def __init__(self, below: Frontier, seen: ListedOrder, models: Sequence[ClassModel], threshold: float) -> None:
        """`seen` has the order's seen n-grams, with their histories and suffixes as rows of `below`."""
        self._below, self._seen, self._models, self._threshold = below, seen, models, threshold
        self._order = order = below.order + 1
        self._least_lower = threshold / (_MOST_LIFT * class_share(order))
        self._first_slots = np.cumsum([0, *(len(model.layout.vocabulary) for model in models)]).tolist()
        sizes = [model.layout.sizes[order - 1] if order <= model.order else 0 for model in models]
        self._first_rows = np.cumsum([0, *sizes]).tolist()
        self._class_rows = ClassRows(
            np.empty(sum(sizes), np.int32), np.empty(sum(sizes), np.float32), self._first_slots[-1]
        )
        for model, first_slot, first, size in zip(models, self._first_slots, self._first_rows, sizes, strict=False):
            if size:
                rows = slice(first, first + size)
                np.add(model.layout.trie.words[order - 1][:], first_slot, out=self._class_rows.slot[rows])
                np.power(np.float32(10), model.layout.log_probs[order - 1], out=self._class_rows.prob[rows])

    def picks(self, most: int) -> Integers:
        """Sorted. If there are more than `most`, those that gain least are left out."""
        picks, gains, size = [np.empty(0, np.int64)], [np.empty(0, np.float32)], 0
        for more_picks, more_gains in parallel.stream(lambda task: self._pick(*task), self._tasks()):
            picks.append(more_picks)
            gains.append(more_gains)
            if (size := size + len(more_picks)) > 2 * most:
                best_picks, best_gains = _best(picks, gains, most)
                picks, gains, size = [best_picks], [best_gains], len(best_picks)
        return np.sort(_best(picks, gains, most)[0])

    def _tasks(self) -> Iterator[tuple[Segments, Integers]]:
        """Histories with the same h' go together, so that its followers are ranked once and stay in the cache."""
        below = self._below
        is_seen = np.diff(self._seen.starts) > 0
        rows = np.flatnonzero(below.weight > np.where(is_seen, 0, np.float32(_UNSEEN_HISTORY_WEIGHT * self._threshold)))
        keys = self._shorter(rows) << ROW_BITS | rows
        del rows, is_seen
        keys.sort()
        for shorter in history_blocks(below.listed.starts):
            first, stop = np.searchsorted(keys, np.array([shorter.histories.start, shorter.histories.stop]) << ROW_BITS)
            rows = keys[first:stop] & (1 << ROW_BITS) - 1
            sizes = shorter.sizes[(keys[first:stop] >> ROW_BITS) - shorter.histories.start]
            rows, sizes = rows[sizes > 0], sizes[sizes > 0]
            # A task ranks its candidates afresh, so it must have far more work than that.
            most = max(_CANDIDATES_A_TASK, 1000 * (shorter.rows.stop - shorter.rows.start))
            for part in parallel.blocks_by_size(np.cumsum(sizes, dtype=np.int64), most):
                yield shorter, rows[part]

    def _shorter(self, rows: Integers) -> Integers:
        if self._order == 2:
            return np.zeros(len(rows), np.int64)
        return gather(self._below.listed.suffix, rows).astype(np.int64)

    def _pick(self, shorter: Segments, rows: Integers) -> tuple[Integers, Singles]:
        lower = self._below.target[shorter.rows]
        # The bits of a positive float sort as it does.
        ranking = np.argsort((shorter.owner.astype(np.int64) << ROW_BITS) - lower.view(np.int32), kind="stable")
        place = np.empty_like(ranking)
        place[ranking] = np.arange(len(ranking))
        suffixes = ranking + shorter.rows.start
        picker = Picker(
            self._candidates(suffixes),
            self._histories(rows, place, shorter.rows.start),
            self._class_rows,
            class_share(self._order),
            self._threshold,
            self._least_lower,
        )
        room = 2 * len(ranking)
        owners, places, gains = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room, np.float32)
        history, all_picks, all_gains = 0, [], []
        while history < len(rows):
            history, size = picker.pick(history, owners, places, gains)
            all_picks.append(rows[owners[:size]] << ROW_BITS | suffixes[places[:size]])
            all_gains.append(gains[:size].copy())
            parallel.between_blocks()
        return np.concatenate(all_picks), np.concatenate(all_gains)

    def _candidates(self, rows: Integers) -> Candidates:
        listed, models = self._below.listed, self._models
        words = gather(listed.word, rows)
        return Candidates(
            gather(self._below.target, rows),
            np.exp([unpack(logs[rows]) for logs in listed.by_class]),
            np.exp([gather(model.log_share, words) for model in models]),
            np.array([gather(model.classes, words) + k for model, k in zip(models, self._first_slots, strict=False)]),
        )

    def _histories(self, rows: Integers, place: Integers, first_row: int) -> CandidateHistories:
        """`place` is that of each row from `first_row` on, among the candidates."""
        below, seen, order = self._below, self._seen, self._order
        first, stop = (gather(below.listed.starts, self._shorter(rows) + k).astype(np.int64) for k in (0, 1))
        first_seen = gather(seen.starts, rows)
        sizes = gather(seen.starts, rows + 1) - first_seen
        followers, seen_starts = ranges(first_seen, sizes), np.append(0, np.cumsum(sizes, dtype=np.int64))
        segments, count = Segments.after(seen_starts, slice(0, len(rows))), gather(seen.count, followers)
        freed = np.where(sizes > 0, segments.sum(seen.discount(count)) / np.maximum(segments.sum(count), 1), 1)
        class_weight = np.ones((len(self._models), len(rows)), np.float32)
        class_first, class_stop = np.zeros((2, *class_weight.shape), np.int64)
        for k, model in enumerate(self._models):
            if order <= model.order:
                class_rows, starts = gather(below.class_rows[k], rows), model.layout.trie.starts(order)[:]
                class_weight[k] = np.exp(model.log_weights(order, class_rows))
                # For a class row of -1, both are the start of row 0.
                class_first[k] = gather(starts, np.maximum(class_rows, 0)) + self._first_rows[k]
                class_stop[k] = gather(starts, class_rows + 1) + self._first_rows[k]
        return CandidateHistories(
            gather(below.weight, rows),
            freed.astype(np.float32),
            first - first_row,
            stop - first_row,
            seen_starts,
            place[gather(seen.suffix, followers) - first_row],
            class_weight,
            class_first,
            class_stop,
        )


def _best(picks: list[Integers], gains: list[Singles], most: int) -> tuple[Integers, Singles]:
    all_picks, all_gains = np.concatenate(picks), np.concatenate(gains)
    if len(all_picks) <= most:
        return all_picks, all_gains
    is_kept = all_gains > np.partition(all_gains, -most - 1)[-most - 1]
    return all_picks[is_kept], all_gains[is_kept]
