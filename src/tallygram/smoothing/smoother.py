"""Joining a method's shares with the order below, into probabilities and back-off weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tallygram.ngrams.storage.loops import interpolate
from tallygram.ngrams.storage.scattered import gather_column
from tallygram.ngrams.storage.segments import Segments, history_blocks
from tallygram.ngrams.storage.store import Store
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, Floats, Logs, Mask
from tallygram.runtime.errors import UsageError
from tallygram.runtime.lazy import cached_property
from tallygram.runtime.progress import Advance
from tallygram.smoothing._logs import fill_log10
from tallygram.smoothing.level import Histories, Level
from tallygram.smoothing.method import Method, Shares
from tallygram.text.words.vocabulary import Vocabulary

NOTHING_LEFT = 1e-12  # less mass than this, for the words that do not follow a history, is rounding


class Smoothed(NamedTuple):
    """A block of histories, and the rows that follow them."""

    rows: slice
    log_probs: Logs
    histories: slice
    log_backoffs: Logs

    def write_into(self, log_probs: Logs, log_backoffs: Logs) -> None:
        log_probs[self.rows], log_backoffs[self.histories] = self.log_probs, self.log_backoffs


@dataclass(frozen=True)
class Smoother:
    method: Method
    uniform: Floats  # the order below the unigrams
    has_floor: bool  # whether some word was never seen, and so needs the uniform distribution

    @classmethod
    def of(cls, method: Method, vocabulary: Vocabulary, closed: bool, is_seen: Mask) -> "Smoother":
        """A closed vocabulary has no <unk>, and no </s> either if the counts are a table without markers."""
        predicted = np.ones(len(vocabulary), bool)
        predicted[vocabulary.start_id] = False
        if closed:
            predicted[vocabulary.unknown_id], predicted[vocabulary.end_id] = False, is_seen[vocabulary.end_id]
        return cls(method, _uniform(method, predicted), not (closed and is_seen[predicted].all()))

    def over(self, kept_words: Mask) -> "Smoother":
        """With the uniform distribution only over the words that cut-offs leave."""
        predicted = (self.uniform > 0) & kept_words
        return replace(self, uniform=_uniform(self.method, predicted))

    @property
    def smooths_unigrams(self) -> bool:
        """A method that leans on the uniform distribution at every order does so even where no word needs it."""
        return self.has_floor or self.method.unseen_rule.is_uniform

    @cached_property
    def vocabulary_size(self) -> int:
        return self.method.vocabulary_size or int(np.count_nonzero(self.uniform))

    def probs_for(self, rows: int, store: Store) -> Floats:
        """Room for the probabilities that the next order needs."""
        # Only a back-off form subtracts these from one, and so needs more precision than the model stores.
        return store.zeros(rows, np.float64 if self.method.backoff else np.float32)

    def smooth_level(
        self,
        level: Level,
        lower: Floats,
        probs: Floats,
        store: Store,
        deliver: Callable[[Smoothed], None],
        advance: Advance | None = None,
    ) -> None:
        """Smooth all the histories of one order, in blocks and on all threads.

        Args:
            level: The counts of this order.
            lower: The probability of each row of the order below.
            probs: Receives the probability of each row of this order, unless it is empty.
            store: Holds any long temporary arrays.
            deliver: Is called with the result of each block, by the thread that made it.
            advance: Is told how many rows each block had.
        """
        of_suffixes = gather_column(lower, level.suffix, store)

        def smooth_block(segments: Segments) -> int:
            block_probs, weight = self.smooth(level, segments, of_suffixes)
            if len(probs):
                probs[segments.rows] = block_probs
            deliver(Smoothed(segments.rows, _log10(block_probs), segments.histories, _log10(weight)))
            return len(block_probs)

        for rows in parallel.stream(smooth_block, history_blocks(level.starts)):
            if advance:
                advance(rows)

    def smooth(self, level: Level, segments: Segments, of_suffixes: Column) -> tuple[Floats, Floats]:
        """The probability of each follower in a block, and the back-off weight of each history.

        `of_suffixes` has, for each row of the level, the probability of its suffix.
        """
        histories, rule = Histories(level, segments, self.vocabulary_size), self.method.unseen_rule
        with np.errstate(divide="ignore", invalid="ignore"):
            own, weight = self.shares(histories)
            if level.keep is not None:
                own, weight = self._cut_off(histories, own, weight, level.keep[segments.rows])
            if rule.is_uniform and level.order > 1:
                lower = np.full(len(own), 1 / self.vocabulary_size)
            else:
                lower = of_suffixes[segments.rows]
            if self.method.backoff and level.order > 1:
                own, weight = _back_off(histories, own, weight, lower)
            elif rule.is_normalized:
                return interpolate(own, weight, segments.owner, lower), weight
            return np.minimum(np.where(own > 0, own, histories.spread(weight) * lower), 1), weight

    def shares(self, histories: Histories) -> Shares:
        """The method's shares, with the conventions that all methods have in common."""
        method, total = self.method, histories.total
        if histories.order == 1 and not self.smooths_unigrams:
            return Shares(histories.count / total, np.zeros(1))
        own, weight = method.shares(histories)
        if not histories.count.all():  # rows that are only there as another's prefix, or unseen words
            own[histories.spread(total) == 0] = 0
        if histories.level.history_count is not None and method.unseen_rule.is_normalized:
            weight = np.maximum(1 - histories.sum(own), weight)  # with the mass of the followers cut off
        weight[total == 0] = method.unseen_rule.factor
        return Shares(own, weight)

    def _cut_off(self, histories: Histories, own: Floats, weight: Floats, is_kept: Mask) -> Shares:
        kept = own * is_kept
        if self.method.unseen_rule.is_normalized:
            weight = np.where(histories.sum(kept) > 0, weight + histories.sum(own - kept), 1)
        return Shares(kept, weight)


def _log10(values: Floats) -> Logs:
    fill_log10(values, logs := np.empty(len(values), np.float32))
    return logs


def _uniform(method: Method, predicted: Mask) -> Floats:
    words = int(np.count_nonzero(predicted))
    if (size := method.vocabulary_size or words) < words:
        raise UsageError(f"{method.name}: the vocabulary size is {size:,}, but the counts have {words:,} words")
    return predicted / size


def _back_off(histories: Histories, own: Floats, freed: Floats, lower: Floats) -> Shares:
    """The freed mass goes to the words that keep nothing, in proportion to the lower order."""
    left_below = 1 - histories.sum(lower * (own > 0))
    weight = freed / left_below
    if (is_full := left_below < NOTHING_LEFT).any():  # every word follows, so they share the freed mass too
        own = own / histories.spread(np.where(is_full, 1 - freed, 1))
        weight[is_full] = 1
    return Shares(own, weight)
