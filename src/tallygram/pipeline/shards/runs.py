"""Smoothing a shard into sorted runs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.storage.store import Store
from tallygram.pipeline.shards.counting import SHARED, ShardOrder, orders_in, shared_places
from tallygram.pipeline.shards.keys import Keys, find, joined
from tallygram.pipeline.shards.plan import ShardPlan
from tallygram.runtime.arrays import Floats, Integers, Logs, Mask, WordIds
from tallygram.runtime.pages import release_pages
from tallygram.smoothing.cutoffs import Cutoffs
from tallygram.smoothing.method import Method
from tallygram.smoothing.smoother import Smoother


@dataclass(frozen=True)
class Run:
    """Scratch record: the finished rows of one order of a shard, under their histories in sorted order."""

    keys: Keys
    starts: Integers
    log_backoff: Logs  # for each history
    word: WordIds
    value: NDArray[Any]  # for each row, its log probability or its raw count
    samples: Keys  # of evenly spaced rows, for cutting ranges

    @classmethod
    def read(cls, plan: ShardPlan, shard: int, order: int) -> "Run":
        """Where all the rows stay, the file leaves `keys`, `starts` and `word` empty, since the counts have them."""
        run = plan.scratch.read(cls, shard, order)
        if len(run.starts):
            return run
        rows = plan.scratch.read(ShardOrder, shard, order)
        return cls(rows.keys, rows.starts, run.log_backoff, rows.word, run.value, run.samples)


@dataclass(frozen=True)
class SharedProbs:
    """Scratch record: the probabilities of one order of the shared shard, which the other shards build on."""

    probs: Floats


@dataclass(frozen=True)
class WordFacts:
    """Scratch record: what smoothing needs to know of each word. It is too large to send with every task."""

    uniform: Floats
    is_kept: Mask


@dataclass(frozen=True)
class RunWriter:
    plan: ShardPlan
    method: Method | None  # None leaves the raw counts as the rows' values
    has_floor: bool
    cutoffs: Cutoffs | None
    sample_step: int  # a run keeps one sample for every so many rows
    count_type: type[np.signedinteger[Any]]  # one that holds any count of this text

    def is_written(self, shard: int) -> bool:
        return all(self.plan.scratch.has(Run, shard, order) for order in orders_in(self.plan, shard))

    def write_runs(self, shard: int) -> None:
        """The shared shard must go first."""
        words = self.plan.scratch.read(WordFacts)
        lower = words.uniform if shard == SHARED or not self.method else self.plan.scratch.read(SharedProbs, 1).probs
        for order in orders_in(self.plan, shard):
            lower = self._write_run(shard, order, words, lower)

    def _write_run(self, shard: int, order: int, words: WordFacts, lower: Floats) -> Floats:
        """Takes the probabilities of the order below, and returns those of this one."""
        plan, scratch = self.plan, self.plan.scratch
        rows = scratch.read(ShardOrder, shard, order)
        level, raw = rows.level(order), rows.count if rows.raw is None else rows.raw
        keep_history, keep = np.ones(len(rows.keys), bool), np.ones(len(raw), bool)
        if self.cutoffs and order == 1:
            level = replace(level, keep=(keep := words.is_kept))
        elif self.cutoffs and len(raw):
            keep_history = _kept_histories(plan, order, rows, raw, self.cutoffs, words.is_kept)
            keep = self.cutoffs.kept_rows(level, raw, rows.word, keep_history, words.is_kept)
            level = replace(level, keep=keep)

        log_backoff = np.zeros(len(rows.keys), np.float32)
        value: NDArray[Any] = np.empty(len(raw), np.float32) if self.method else raw.astype(self.count_type)
        if order == 1 and not self.method:  # no shard has a token <s>, but each sentence has one
            value[plan.start_id] = value[plan.end_id]
        if self.method:
            smoother = Smoother(self.method, words.uniform, self.has_floor)
            probs = smoother.probs_for(len(raw) * (order < plan.order or shard == SHARED), store := Store())
            smoother.smooth_level(level, lower, probs, store, lambda block: block.write_into(value, log_backoff))
            lower = probs
        if shard == SHARED:
            scratch.write(SharedProbs(lower), order)
        else:
            here, there = shared_places(plan, shard, order)
            if self.method and order < plan.order:
                lower[here] = scratch.read(SharedProbs, order).probs[there]
            histories = find(rows.keys, plan.shared_histories(order))
            keep[here], keep_history[histories[histories >= 0]] = False, False

        keys, starts, word = rows.keys, rows.starts, rows.word
        if not keep.all():
            starts = np.append([0], np.cumsum(keep, dtype=starts.dtype))[starts[np.append(keep_history, True)]]
            keys, log_backoff, word, value = keys[keep_history], log_backoff[keep_history], word[keep], value[keep]
            release_pages(raw)
        first_mark = np.random.default_rng([shard - SHARED, order]).integers(self.sample_step)  # so none is favoured
        marks = np.arange(first_mark, len(word), self.sample_step, dtype=starts.dtype)
        samples = plan.code.pack([word[marks]])
        if order > 1:
            samples = joined(keys[starts.searchsorted(marks, "right") - 1], samples)
        if keep.all():
            keys, starts, word = keys[:0], starts[:0], word[:0]
        scratch.write(Run(keys, starts, log_backoff, word, value, samples), shard, order)
        return lower


def _kept_histories(
    plan: ShardPlan, order: int, rows: ShardOrder, raw: Integers, cutoffs: Cutoffs, kept_words: Mask
) -> Mask:
    """The histories whose own rows stay. Those rows lie in other shards, but their counts are the followers' sums."""
    keep = np.ones(len(rows.keys), bool)
    if order > 2:
        keep = np.add.reduceat(raw, rows.starts[:-1], dtype=np.int64) > cutoffs.counts[order - 2]
    for place in () if kept_words.all() else range(order - 1):
        keep &= kept_words[plan.code.words_at(rows.keys, place)]
    return keep
