"""What the training counts say about each token of a held-out text. Gathered once; tuning needs no more."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from tallygram.ngrams.segments import gather, history_blocks, ranges
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Floats, Integers, WordIds
from tallygram.runtime.errors import InputError, warn
from tallygram.smoothing.level import CountsOfCounts, Histories, Level
from tallygram.smoothing.smoother import Smoother
from tallygram.smoothing.tuning.held_out_text import HeldOutText

Summarize: TypeAlias = Callable[[Histories], Floats]


@dataclass(frozen=True)
class Observed:
    """One order. The histories that the tokens meet are numbered from 1; number 0 stands for any unseen one."""

    history: Integers  # for each token
    count: Floats  # for each token
    raw: Floats  # for each token
    total: Floats  # for each history
    summary: Floats  # for each history, from TunableMethod.summarize
    suffix_summary: Floats | None  # for a back-off form: the same over its followers' rows one order down

    @property
    def relative_frequency(self) -> Floats:
        return self.count / np.maximum(self.total, 1)[self.history]


@dataclass(frozen=True)
class HeldOut:
    orders: list[Observed]
    longest: Integers  # for each token, the highest order that fits into its sentence
    vocabulary_size: int
    has_floor: bool  # whether the unigrams are interpolated with the uniform distribution


def tuning_bytes(tokens: int, order: int) -> int:
    """The most memory that observing and tuning take, as measured.

    For each token and order, there are some 14 doubles of observations, and as much again in probabilities and slopes.
    """
    return 230 * tokens * order


def tokens_to_tune_on(
    ids: WordIds, start_id: int, order: int, smoother: Smoother, unigrams: Integers
) -> tuple[Integers, Integers]:
    """Their places, and the highest order that fits at each. No parameter can help a word with no probability."""
    can_be_predicted = smoother.uniform if smoother.smooths_unigrams else unigrams
    is_token, places = can_be_predicted[ids] > 0, np.arange(len(ids))
    if not is_token.any():
        raise InputError("the held-out text has no word of the vocabulary")
    longest = np.minimum(places - np.maximum.accumulate(places * (ids == start_id)) + 1, order)
    return places[is_token], longest[is_token]


def observe(
    text: HeldOutText, trie: Trie, levels: Sequence[Level], start_id: int, smoother: Smoother, summarize: Summarize
) -> HeldOut:
    ids, method, vocabulary_size = text.ids, smoother.method, smoother.vocabulary_size
    places, longest = tokens_to_tune_on(ids, start_id, trie.order, smoother, levels[0].count)
    histories: Integers = np.zeros_like(places)
    orders, cache = [], {} if text.observations is None else text.observations
    for level, rows in zip(levels, trie.rows_along(ids), strict=True):
        lower = levels[level.order - 2] if level.order > 1 and method.backoff else None
        counts_are_raw = (level.raw is None or level.order == trie.order, lower and lower.raw is None)
        key = (level.order, counts_are_raw, len(places), summarize)
        if (observed := cache.get(key)) is None:
            observed = observe_level(level, lower, histories, rows[places], summarize, vocabulary_size)
            cache[key] = observed
        histories = rows[places - 1]
        orders.append(without_itself(observed, rows[places]) if text.is_counted else observed)
    return HeldOut(orders, longest, vocabulary_size, smoother.has_floor)


def observe_level(
    level: Level,
    lower: Level | None,
    histories: Integers,
    rows: Integers,
    summarize: Summarize,
    vocabulary_size: int,
) -> Observed:
    met, history = np.unique(np.append([-1], histories), return_inverse=True)
    first_rows = level.starts[met[1:]]
    sizes = level.starts[met[1:] + 1] - first_rows
    starts = np.concatenate([[0, 0], np.cumsum(sizes)])
    followers = ranges(first_rows, sizes)
    own = None if level.history_count is None else np.append([0], level.history_count[met[1:]])

    def summarized(source: Level, source_rows: Integers) -> tuple[Floats, Floats]:
        raw = None if source.raw is None else gather(source.raw, source_rows)
        part = replace(source, count=gather(source.count, source_rows), raw=raw, history_count=own)
        blocks = (Histories(part, segments, vocabulary_size) for segments in history_blocks(starts))
        totals, summaries = zip(*parallel.stream(lambda block: (block.total, summarize(block)), blocks), strict=True)
        return np.concatenate(totals), np.concatenate(summaries)

    def at_rows(column: Integers) -> Floats:
        values = np.zeros(len(rows))
        values[rows >= 0] = column[rows[rows >= 0]]
        return values

    total, summary = summarized(level, followers)
    suffix_summary = summarized(lower, gather(level.suffix, followers))[1] if lower else None
    count = at_rows(level.count)
    raw = count if level.raw is None else at_rows(level.raw)
    return Observed(history[1:], count, raw, total, summary, suffix_summary)


def without_itself(observed: Observed, rows: Integers) -> Observed:
    """As if the text had not been counted, which spares counting twice. Valid for raw counts and totals."""
    _, row, occurrences = np.unique(rows, return_inverse=True, return_counts=True)
    count = np.maximum(observed.count - occurrences[row], 0)
    total = np.maximum(observed.total - np.bincount(observed.history, minlength=len(observed.total)), 0)
    return replace(observed, count=count, raw=count, total=total)


def warn_if_trained_on(held_out: HeldOut, top: CountsOfCounts, training_tokens: float) -> None:
    """New text has about as large a share of unseen n-grams as the training text has of singletons."""
    tokens = len(held_out.longest)
    all_seen = all((order.count > 0)[held_out.longest >= k].all() for k, order in enumerate(held_out.orders, 1))
    if all_seen and (tokens == training_tokens or tokens * top[1] / training_tokens > 5):
        warn(
            "the held-out text seems to be part of the training text, since all its n-grams were seen; "
            "tuning on it puts all weight on the top order, so give text that was not trained on"
        )
