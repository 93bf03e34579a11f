"""What the training counts say about each token of a held-out text. Gathered once; tuning needs no more."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from tallygram.ngrams.storage.scattered import gather_block
from tallygram.ngrams.storage.segments import Segments, history_blocks, ranges
from tallygram.ngrams.storage.store import Store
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
class HeldOutCounts:
    orders: list[Observed]
    longest: Integers  # for each token, the highest order that fits into its sentence
    vocabulary_size: int
    has_floor: bool  # whether the unigrams are interpolated with the uniform distribution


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
    text: HeldOutText,
    trie: Trie,
    levels: Sequence[Level],
    start_id: int,
    smoother: Smoother,
    summarize: Summarize,
    store: Store,
) -> HeldOutCounts:
    ids, method, vocabulary_size = text.ids, smoother.method, smoother.vocabulary_size
    places, longest = tokens_to_tune_on(ids, start_id, trie.order, smoother, levels[0].count)
    histories: Integers = np.zeros_like(places)
    orders, cache = [], {} if text.observations is None else text.observations
    for level, rows in zip(levels, trie.rows_along(ids, store), strict=True):
        lower = levels[level.order - 2] if level.order > 1 and method.backoff else None
        counts_are_raw = (level.raw is None or level.order == trie.order, lower and lower.raw is None)
        key = (level.order, counts_are_raw, len(places), summarize)
        if (observed := cache.get(key)) is None:
            observed = observe_level(level, lower, histories, rows[places], summarize, vocabulary_size, store)
            cache[key] = observed
        histories = rows[places - 1]
        orders.append(without_itself(observed, rows[places]) if text.is_counted else observed)
    return HeldOutCounts(orders, longest, vocabulary_size, smoother.has_floor)


def observe_level(
    level: Level,
    lower: Level | None,
    histories: Integers,
    rows: Integers,
    summarize: Summarize,
    vocabulary_size: int,
    store: Store,
) -> Observed:
    met, history = np.unique(np.append([-1], histories), return_inverse=True)
    first_rows = np.append([0], gather_block(level.starts, met[1:], store))
    sizes = np.append([0], gather_block(level.starts, met[1:] + 1, store)) - first_rows
    own = None if level.history_count is None else np.append([0], gather_block(level.history_count, met[1:], store))

    def summarized(source: Level, block: Segments) -> tuple[Floats, Floats]:
        """Of some histories, from the counts of their followers or, for the lower level, of those rows' suffixes."""
        rows = ranges(first_rows[block.histories], block.sizes)
        rows = rows if source is level else gather_block(level.suffix, rows, store)
        part = replace(
            source,
            count=gather_block(source.count, rows, store),
            raw=None if source.raw is None else gather_block(source.raw, rows, store),
            history_count=None if own is None else own[block.histories],
        )
        starts = np.append([0], np.cumsum(block.sizes))
        histories = Histories(part, Segments.after(starts, slice(0, len(block.sizes))), vocabulary_size)
        return histories.total, summarize(histories)

    def all_summarized(source: Level) -> Iterator[Floats]:
        parts = parallel.stream(partial(summarized, source), history_blocks(np.append([0], np.cumsum(sizes))))
        return map(np.concatenate, zip(*parts, strict=True))

    def at_rows(column: Integers) -> Floats:
        values = np.zeros(len(rows))
        values[rows >= 0] = gather_block(column, rows[rows >= 0], store)
        return values

    total, summary = all_summarized(level)
    _, suffix_summary = all_summarized(lower) if lower else (None, None)
    count = at_rows(level.count)
    raw = count if level.raw is None else at_rows(level.raw)
    return Observed(history[1:], count, raw, total, summary, suffix_summary)


def without_itself(observed: Observed, rows: Integers) -> Observed:
    """As if the text had not been counted, which spares counting twice. Valid for raw counts and totals."""
    _, row, occurrences = np.unique(rows, return_inverse=True, return_counts=True)
    count = np.maximum(observed.count - occurrences[row], 0)
    total = np.maximum(observed.total - np.bincount(observed.history, minlength=len(observed.total)), 0)
    return replace(observed, count=count, raw=count, total=total)


def warn_if_trained_on(held_out: HeldOutCounts, top: CountsOfCounts, training_tokens: float) -> None:
    """New text has about as large a share of unseen n-grams as the training text has of singletons."""
    tokens = len(held_out.longest)
    all_seen = all((order.count > 0)[held_out.longest >= k].all() for k, order in enumerate(held_out.orders, 1))
    if all_seen and (tokens == training_tokens or tokens * top[1] / training_tokens > 5):
        warn(
            "the held-out text seems to be part of the training text, since all its n-grams were seen; "
            "tuning on it puts all weight on the top order, so give text that was not trained on"
        )
