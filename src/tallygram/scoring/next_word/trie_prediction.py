"""Prediction for a scorer that can list the followers of a history, so that most words need no look at all."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from itertools import chain, pairwise, zip_longest
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.compact.compact_layout import CompactLayout
from tallygram.ngrams.layout import Layout
from tallygram.runtime.arrays import Column, Floats, Logs, WordIds, linear, probability
from tallygram.scoring.next_word._followers import FEW_FOLLOWERS, MOST_BEST, FollowerRows, stray_word_error
from tallygram.scoring.next_word.prediction import Predictor, Ranked
from tallygram.scoring.next_word.sampling import Sampling, Tempered
from tallygram.scoring.next_word.spellings import Prefix, Spellings
from tallygram.scoring.scorer import State
from tallygram.scoring.trie_scorer import TrieScorer

# For each history that counts, shortest first: the level and rows of its followers, and the log of the
# back-off weights above it. The level after the top order stands for the uniform distribution.
Followers: TypeAlias = list[tuple[int, int, int, float]]
RowReader: TypeAlias = Callable[[int, int, int], tuple[WordIds, Logs]]  # the words and log probabilities of such rows
_MOST_DECODED = 4096  # frequent histories of a compact model whose followers are kept, at eight bytes each
_MOST_DRAWS = 30  # for a word within `top_p`; if that is so small, going through the whole distribution is quicker
_MOST_RANGES = 8  # of ids; for more, asking about each word is quicker than ranking each range


class FollowerPredictor(Predictor):
    def __init__(self, scorer: TrieScorer, spellings: Spellings) -> None:
        super().__init__(scorer, spellings)
        self._followers: Callable[[State], Followers] = scorer.followers
        layout = scorer.stored
        words, log_probs = list(layout.trie.words), list(layout.log_probs)
        words[0], log_probs[0] = words[0][:], log_probs[0][:]
        if scorer.settings.unseen.is_uniform:
            words.append(words[0])
            log_probs.append(np.where(log_probs[0][:] > -np.inf, 0, -np.inf).astype(np.float32))
        self._rows_of = _row_reader(layout, words, log_probs)
        self._lowest = cache(partial(_linear_column, log_probs))
        # The cache holds at most four bytes for each follower of a frequent history.
        self._rows = FollowerRows(words, log_probs, self._rows_of, cache(partial(_ranking, self._rows_of)))
        self._tempering: _Tempering | None = None  # for the latest temperature

    def distribution(self, state: State) -> Floats:
        (lowest, _, _, log_weight), *longer = self._followers(state)
        probs: Floats = self._lowest(lowest) * probability(log_weight)
        for level, start, stop, log_weight in longer:
            words, log_probs = self._rows_of(level, start, stop)
            if not 0 <= words.min(initial=0) <= words.max(initial=0) < len(probs):
                raise stray_word_error()
            probs[words] = linear(log_probs) * probability(log_weight)
        return probs

    def ranked(self, state: State, k: int, prefix: Prefix) -> Ranked:
        spans = self.spellings.matching(prefix)
        if k > MOST_BEST or len(spans) > _MOST_RANGES:
            return super().ranked(state, k, prefix)
        followers = self._followers(state)
        found = [self._rows.best(followers, span.start, span.stop, k) for span in spans]
        return found[0] if len(found) == 1 else sorted(chain(*found), key=lambda each: -each[0])[:k]

    def entropy(self, state: State) -> float:
        return self._rows.mass_and_entropy(self._followers(state))[1]

    def known_mass(self, state: State) -> float:
        return max(0, self._rows.mass_and_entropy(self._followers(state))[0] - self.unknown_prob(state))

    def draw(self, state: State, sampling: Sampling, random: "np.random.Generator") -> int | None:
        """With `top_p`, a word that lies outside that share is drawn again."""
        if sampling.top_k or not sampling.temperature:
            return super().draw(state, sampling, random)
        tempering, unknown_id = self._tempering, self._scorer.vocabulary.unknown_id
        if not tempering or tempering.power != 1 / sampling.temperature:
            tempering = self._tempering = _Tempering(self._rows, self._rows_of, 1 / sampling.temperature, unknown_id)
        followers, terms = self._followers(state), None
        for _ in range(_MOST_DRAWS):
            if not (drawn := self._rows.draw(followers, tempering.power, unknown_id, random.random, tempering.sums)):
                break
            if (
                sampling.top_p is None
                or tempering.share_before(terms := terms or tempering.terms(followers), *drawn) < sampling.top_p
            ):
                return drawn[0]
        return super().draw(state, sampling, random)


class _Tempering:
    """The followers of histories at one temperature. Those of frequent histories are kept, at 8 bytes each.

    With `top_p` that is up to 40.
    """

    def __init__(self, rows: FollowerRows, rows_of: RowReader, power: float, left_out: int) -> None:
        self._rows, self._rows_of, self.power, self._left_out = rows, rows_of, power, left_out
        self._kept: dict[tuple[int, int, bool], Tempered] = {}
        self.sums: dict[object, bytearray] = {}  # which `FollowerRows.draw` keeps

    def own(self, level: int, start: int, stop: int, below: tuple[int, int, int, float] | None = None) -> "Tempered":
        """These followers with their own probabilities, or with those that the history `below` gives them."""
        if (table := self._kept.get(key := (level, start, bool(below)))) is None:
            words, logs = self._rows_of(level, start, stop)
            if below:
                logs = self._rows.logs_below((level, start, stop, 0), below)
            table = Tempered(words, logs, self.power, self._left_out)
            if stop - start > FEW_FOLLOWERS:
                self._kept[key] = table
        return table

    def terms(self, followers: Followers) -> list[tuple[float, "Tempered", "Tempered | None"]]:
        """For each history: its log weight, its followers, and those of them that a longer history has too."""
        longer = [self.own(*above[:3], below) for below, above in pairwise(followers)]
        return [(each[3], self.own(*each[:3]), taken) for each, taken in zip_longest(followers, longer)]

    def share_before(
        self, terms: list[tuple[float, "Tempered", "Tempered | None"]], word: int, place: int, log_prob: float
    ) -> float:
        """The share of the mass in the words that rank before this one, which follows the history at that place."""
        top = max(log_weight + own.highest for log_weight, own, _ in terms)
        before = total = 0.0
        for log_weight, *tables in terms:
            bar = log_prob + (terms[place][0] - log_weight)
            for sign, table in zip((1, -1), tables, strict=True):
                if table and (scale := sign * probability((log_weight + table.highest - top) * self.power)):
                    before, total = before + scale * table.before(bar, word), total + scale * table.total
        return before / total if total > 0 else 1


def _linear_column(log_probs: list[Column], level: int) -> Floats:
    return linear(log_probs[level][:])


def _ranking(rows_of: RowReader, level: int, start: int, stop: int) -> NDArray[np.int32]:
    return np.argsort(-rows_of(level, start, stop)[1], kind="stable").astype(np.int32)


def _row_reader(layout: Layout, words: list[Column], log_probs: list[Column]) -> RowReader:
    def in_place(level: int, start: int, stop: int) -> tuple[WordIds, Logs]:
        return words[level][start:stop], log_probs[level][start:stop]

    if not isinstance(layout, CompactLayout):
        return in_place
    readers = layout.readers

    def decode(level: int, start: int, stop: int) -> tuple[WordIds, Logs]:
        is_array = isinstance(words[level], np.ndarray)
        return in_place(level, start, stop) if is_array else readers[level].words_and_log_probs(slice(start, stop))

    kept = lru_cache(_MOST_DECODED)(decode)
    return lambda level, start, stop: (kept if stop - start > FEW_FOLLOWERS else decode)(level, start, stop)
