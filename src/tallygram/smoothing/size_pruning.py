"""Pruning Kneser-Ney to a size while its counts are at hand (after Siivola, Hirsimäki and Virpioja, 2007).

From the top order down, an n-gram is dropped if its gain is below a threshold:

    gain = (raw count - discount) ln(P before / P after)

Its count a stays in its history's total and goes wholly to the back-off weight, and a - 1 is added to its
suffix, so the lower orders become what they would have been without it. P after uses the suffix's probability p
with that count moved: (p S + a - 1) / (S + a - 1), for the suffix's history total S.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.storage.scattered import add_to, gather_block, mark, scatter_block
from tallygram.ngrams.storage.segments import Segments, history_blocks
from tallygram.ngrams.storage.store import Store
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Floats, Integers, Mask, integer_type
from tallygram.runtime.parallel import blocks
from tallygram.smoothing.level import Histories, Level, counts_of_counts, levels_of
from tallygram.smoothing.method import Method, SampledMethod
from tallygram.smoothing.smoother import Smoother

_GROWTH = 1.3  # of the threshold with each order, as a longer n-gram's gain holds up less well on new text
_MOST_TRIALS = 20
_NEAR_ENOUGH = 0.997


@dataclass
class _PrunedLevel:
    level: Level  # with the counts before any were moved
    raw: Integers
    moved: Integers  # the counts in the present trial
    keep: Mask
    lower_prob: NDArray[np.float32]  # for each row, p
    lower_total: NDArray[np.float32]  # for each history, S


def prunes_from_counts(method: Method) -> bool:
    """Whether the counts of what is dropped can be moved, as they can in the interpolated Kneser-Neys."""
    return method.counts != "raw" and not method.backoff and not isinstance(method, SampledMethod)


class SizePruner:
    def __init__(self, counts: CountTrie, store: Store, smoother: Smoother) -> None:
        self._counts, self._trie, self._store = counts, counts.trie, store
        levels = levels_of(counts, store, continuation=True)
        self.statistics = [counts_of_counts(level.count) for level in levels]
        self.method = smoother.method.fit(self.statistics)
        self._smoother = replace(smoother, method=self.method)
        self._orders: list[_PrunedLevel] = []
        probs, totals = smoother.uniform, np.ones(1)
        for level, raw in zip(levels, counts.columns, strict=True):
            rows, histories = len(raw), len(level.starts) - 1
            moved = store.zeros(rows, level.count.dtype) if level.order < counts.order else level.count
            kinds = ((rows, bool), (rows, np.float32), (histories, np.float32))
            self._orders.append(_PrunedLevel(level, raw, moved, *(store.zeros(*kind) for kind in kinds)))
            shorter = counts.suffixes(store)[level.order - 2] if level.order > 1 else np.zeros(1, np.int32)
            probs, totals = self._smooth(self._orders[-1], probs, totals, shorter)

    def _copy(self, source: NDArray[np.generic], target: NDArray[np.generic]) -> None:
        parallel.run(lambda block: np.copyto(target[block], source[block]), blocks(len(source)))

    def _smooth(
        self, this: _PrunedLevel, lower: Floats, lower_totals: Floats, shorter: Integers
    ) -> tuple[Floats, Floats]:
        """The unpruned probabilities and totals. Notes those of the order below beside the rows."""
        store, level, is_top = self._store, this.level, this.level.order == self._trie.order
        probs, totals = store.zeros(0 if is_top else len(this.raw), np.float32), store.zeros(len(shorter), np.float32)

        def smooth_block(block: Segments) -> None:
            this.lower_prob[block.rows] = gather_block(lower, level.suffix[block.rows], store)
            this.lower_total[block.histories] = gather_block(lower_totals, shorter[block.histories], store)
            if not is_top:
                histories, own, weight = self._shares(level, block)
                probs[block.rows], totals[block.histories] = own + weight * this.lower_prob[block.rows], histories.total

        parallel.run(smooth_block, history_blocks(level.starts))
        return probs, totals

    def _shares(self, level: Level, block: Segments) -> tuple[Histories, Floats, Floats]:
        """For each row, what it keeps and its history's weight."""
        histories = Histories(level, block, self._smoother.vocabulary_size)
        with np.errstate(divide="ignore", invalid="ignore"):
            own, weight = self._smoother.shares(histories)
        return histories, own, block.spread(weight)

    def prune(self, max_ngrams: int) -> tuple[CountTrie, list[Level]]:
        """Search for the threshold that keeps nearly so many rows, and no more."""
        words = self._trie.sizes[0]
        wanted = max_ngrams - words
        low, high, at, rows = -math.inf, math.inf, 0.0, 0  # logs of thresholds that keep too many, and few enough
        tried: list[tuple[float, float]] = []
        with progress.stage("Pruning", None) as advance:
            while wanted and len(tried) < _MOST_TRIALS:
                rows = self._trial(math.exp(at))
                low, high = (at, high) if rows > wanted else (low, at)
                if _NEAR_ENOUGH * wanted <= rows <= wanted:
                    break
                tried.append((at, math.log(rows + 1) - math.log((1 + _NEAR_ENOUGH) / 2 * wanted + 1)))
                at = _next_guess(tried, low, high)
                advance(1)
            else:
                self._trial(math.exp(high))
        return self._result()

    def _trial(self, threshold: float) -> int:
        """Returns how many rows above the unigrams stay."""
        for each in self._orders:
            self._copy(np.broadcast_to(each.level.order == 1, len(each.keep)), each.keep)
            if each.moved is not each.level.count:
                self._copy(each.level.count, each.moved)
        kept = 0
        for this, below in zip(self._orders[:0:-1], self._orders[-2::-1], strict=True):
            work = partial(self._decide, this, threshold * _GROWTH ** (this.level.order - 2))
            for needed, suffixes, amounts in parallel.stream(work, history_blocks(this.level.starts)):
                scatter_block(mark, below.keep, [needed], self._store)
                scatter_block(add_to, below.moved, [suffixes, amounts], self._store)
                kept += len(needed) // 2
        return kept

    def _decide(self, this: _PrunedLevel, threshold: float, block: Segments) -> tuple[Integers, Integers, Integers]:
        """The prefixes and suffixes of the rows kept, and the suffixes of the others with what each gets."""
        histories, own, weight = self._shares(replace(this.level, count=this.moved), block)
        count, lower = histories.count, this.lower_prob[block.rows]
        total = block.spread(this.lower_total[block.histories])
        moving = np.maximum(count - 1, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            after = (weight + own) * (lower * total + moving) / (total + moving)
            discount = count - own * block.spread(histories.total)
            gain = (this.raw[block.rows] - discount) * np.log((own + weight * lower) / after)
        keep, suffixes = this.keep[block.rows], this.level.suffix[block.rows]
        keep |= gain > threshold
        prefixes, gives = block.histories.start + block.owner[keep].astype(np.int64), ~keep & (moving > 0)
        return np.concatenate([prefixes, suffixes[keep]]), suffixes[gives], moving[gives]

    def _result(self) -> tuple[CountTrie, list[Level]]:
        """The kept rows in memory. A history's own count includes its dropped followers."""
        trie, levels = Trie.of_unigrams(self._trie.sizes[0]), list[Level]()
        below = np.zeros(1, np.int64)  # the old rows that were kept in the order below
        for this, words in zip(self._orders, self._trie.words, strict=True):

            def kept_in(block: Segments, this: _PrunedLevel = this, words: Integers = words[:]) -> list[Integers]:
                keep, order = this.keep[block.rows], this.level.order
                is_kept = self._orders[order - 2].keep[block.histories] if order > 1 else [0]
                columns = (words, this.moved, this.raw, this.level.suffix)
                totals = block.sum(this.moved[block.rows])[is_kept].astype(np.int64)
                return [block.rows.start + np.flatnonzero(keep), totals, *(each[block.rows][keep] for each in columns)]

            parts = parallel.run(kept_in, history_blocks(this.level.starts)) or [[np.empty(0, np.int32)] * 6]
            rows, totals, kept_words, count, raw, suffix = map(np.concatenate, zip(*parts, strict=True))
            order = this.level.order
            if order > 1:
                starts = rows.searchsorted(np.append(gather_block(this.level.starts, below, self._store), [len(words)]))
                trie = trie.extended(kept_words, starts.astype(integer_type(len(rows))))
                suffix = below.searchsorted(suffix)
            levels.append(
                Level(order, count, trie.starts(order)[:], suffix, slice(0, 0), raw, totals if order > 1 else None)
            )
            below = rows
        columns = [level.count if level.raw is None else level.raw for level in levels]
        return replace(
            self._counts, trie=trie, columns=columns, known_suffixes=[level.suffix for level in levels]
        ), levels


def _next_guess(tried: list[tuple[float, float]], low: float, high: float) -> float:
    """A secant step on the log of the rows kept, or halving where that leaves the bracket."""
    at, miss = tried[-1]
    slope = (miss - tried[-2][1]) / (at - tried[-2][0]) if len(tried) > 1 and at != tried[-2][0] else -1
    guess = at - max(-3, min(3, miss / min(slope, -0.05)))
    return guess if low < guess < high else (low + high) / 2
