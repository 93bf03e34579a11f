"""What the training counts say about each token of a held-out text. Gathered once; tuning needs no more."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tallygram.arrays import Floats, Integers, WordIds
from tallygram.errors import InputError, warn
from tallygram.parallel import Workers
from tallygram.smoothing.level import Histories, Level
from tallygram.smoothing.method import CountsOfCounts, Method
from tallygram.text.vocabulary import Vocabulary
from tallygram.trie.segments import gather, history_blocks
from tallygram.trie.trie import Trie

MOST_TOKENS = 250_000  # far more than a few dozen parameters need
_SET_ASIDE_SHARE = 0.1


@dataclass(frozen=True)
class HeldOutText:
    ids: WordIds  # sentences with their markers
    is_counted: bool = False  # set aside from the training text, so its own counts must be taken out

    @classmethod
    def given(cls, ids: WordIds, vocabulary: Vocabulary) -> "HeldOutText":
        return cls(ids if len(ids) <= MOST_TOKENS else _sample(ids, vocabulary, MOST_TOKENS))

    @classmethod
    def set_aside(cls, ids: WordIds, vocabulary: Vocabulary) -> "HeldOutText":
        return cls(_sample(ids, vocabulary, min(MOST_TOKENS, int(_SET_ASIDE_SHARE * len(ids)))), is_counted=True)


def _sample(ids: WordIds, vocabulary: Vocabulary, tokens: int) -> WordIds:
    """About this many tokens: the sentences with the lowest hashes, so copies of one stay together."""
    starts = np.flatnonzero(ids == vocabulary.start_id)
    lengths = np.diff(starts, append=len(ids))
    word_hashes = vocabulary.table.heads() * np.uint64(0x9E3779B97F4A7C15)
    word_hashes = (((word_hashes ^ word_hashes >> np.uint64(32)) * np.uint64(0xC2B2AE3D27D4EB4F)) >> 32).astype("u4")
    hashes = np.add.reduceat(gather(word_hashes.view(np.int32), ids), starts, dtype=np.int32)
    ranking = np.argsort(hashes)
    last = min(int(np.searchsorted(np.cumsum(lengths[ranking]), tokens)), len(starts) - 1)
    return ids.compress(np.repeat(hashes <= hashes[ranking[last]], lengths))


@dataclass(frozen=True)
class Observed:
    """One order. The histories that the tokens meet are numbered from 1; number 0 stands for any unseen one."""

    history: Integers  # for each token
    count: Floats  # for each token
    raw: Floats  # for each token
    total: Floats  # for each history
    summary: Floats  # for each history, from Method.summarize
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


def observe(
    text: HeldOutText,
    trie: Trie,
    levels: Sequence[Level],
    start_id: int,
    uniform: Floats,
    has_floor: bool,
    method: Method,
    workers: Workers,
) -> HeldOut:
    ids, vocabulary_size = text.ids, int(np.count_nonzero(uniform))
    places = np.arange(len(ids))
    longest = np.minimum(places - np.maximum.accumulate(places * (ids == start_id)) + 1, trie.order)
    # No parameter can help a word that the vocabulary gives no probability.
    is_token = (uniform if has_floor or method.discounts_unigrams else levels[0].count)[ids] > 0
    if not is_token.any():
        raise InputError("the held-out text has no word of the vocabulary")
    rows: Integers = ids
    histories: Integers = np.zeros_like(ids)
    orders = []
    for level in levels:
        if level.order > 1:
            histories = np.append(-1, rows[:-1])
            rows = trie.follow(level.order, histories, ids)
        lower = levels[level.order - 2] if level.order > 1 and method.backs_off else None
        observed = _observe(level, lower, histories[is_token], rows[is_token], method, vocabulary_size, workers)
        orders.append(_without_itself(observed, rows[is_token]) if text.is_counted else observed)
    return HeldOut(orders, longest[is_token], vocabulary_size, has_floor)


def _observe(
    level: Level,
    lower: Level | None,
    histories: Integers,
    rows: Integers,
    method: Method,
    vocabulary_size: int,
    workers: Workers,
) -> Observed:
    met, history = np.unique(np.append(-1, histories), return_inverse=True)
    first_rows = level.starts[met[1:]]
    sizes = level.starts[met[1:] + 1] - first_rows
    starts = np.concatenate([[0, 0], np.cumsum(sizes)])
    followers = np.repeat(first_rows - starts[1:-1], sizes) + np.arange(starts[-1])
    own = None if level.history_count is None else np.append(0, level.history_count[met[1:]])

    def summarized(source: Level, source_rows: Integers) -> tuple[Floats, Floats]:
        raw = None if source.raw is None else gather(source.raw, source_rows, workers)
        part = replace(source, count=gather(source.count, source_rows, workers), raw=raw, history_count=own)
        blocks = (Histories(part, segments, vocabulary_size) for segments in history_blocks(starts))
        totals, summaries = zip(*workers.map(lambda block: (block.total, method.summarize(block)), blocks), strict=True)
        return np.concatenate(totals), np.concatenate(summaries)

    def at_rows(column: Integers) -> Floats:
        values = np.zeros(len(rows))
        values[rows >= 0] = column[rows[rows >= 0]]
        return values

    total, summary = summarized(level, followers)
    suffix_summary = summarized(lower, gather(level.suffix, followers, workers))[1] if lower else None
    count = at_rows(level.count)
    raw = count if level.raw is None else at_rows(level.raw)
    return Observed(history[1:], count, raw, total, summary, suffix_summary)


def _without_itself(observed: Observed, rows: Integers) -> Observed:
    """As if the text had not been counted, which spares counting twice. Valid for raw counts and totals."""
    _, row, repeats = np.unique(rows, return_inverse=True, return_counts=True)
    count = np.maximum(observed.count - repeats[row], 0)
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
