"""The distribution of the next word, whole or only its top."""

from collections.abc import Callable
from functools import cache, partial
from itertools import chain
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Column, Floats, Integers, linear, probability
from tallygram.runtime.errors import UsageError
from tallygram.scoring._ranking import MOST_BEST, Ranker, stray_word_error
from tallygram.scoring.scorer import Scorer, State
from tallygram.scoring.spellings import Prefix, Spellings
from tallygram.scoring.trie_scorer import TrieScorer
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import Vocabulary

# For each history that counts, shortest first: the level and rows of its followers, and the log of the
# back-off weights above it. The level after the top order stands for the uniform distribution.
Followers: TypeAlias = list[tuple[int, int, int, float]]


Ranked: TypeAlias = list[tuple[float, int]]  # probabilities above 0 and their words' ids, the most probable first

_MOST_RANGES = 8  # of ids; for more, asking about each word is quicker than ranking each range


class Predictor:
    """Works with any scorer, by asking it about every word."""

    def __init__(self, scorer: Scorer, spellings: Spellings) -> None:
        self._scorer, self.spellings = scorer, spellings
        self.by_token_id = cache(partial(_token_id_mapping, scorer.vocabulary))

    def distribution(self, state: State) -> Floats:
        probs: Floats = 10 ** self._scorer.score_each(state, np.arange(self.spellings.size, dtype=np.int32))
        return probs

    def ranked(self, state: State, k: int, prefix: Prefix) -> Ranked:
        """The k most probable words that start so."""
        spans = self.spellings.matching(prefix)
        if len(spans) == 1 and len(spans[0]) == self.spellings.size:
            return best_among(np.arange(self.spellings.size), self.distribution(state), k)
        ids = np.fromiter(chain(*spans), np.int32)
        return best_among(ids, 10 ** self._scorer.score_each(state, ids), k) if len(ids) else []


class FollowerPredictor(Predictor):
    """For a scorer that can list the followers of a history, so that most words need no search."""

    def __init__(self, scorer: TrieScorer, spellings: Spellings) -> None:
        super().__init__(scorer, spellings)
        self._followers: Callable[[State], Followers] = scorer.followers
        self._words, self._log_probs = list(scorer.stored.trie.words), list(scorer.stored.log_probs)
        if scorer.settings.unseen.is_uniform:
            self._words.append(self._words[0])
            self._log_probs.append(np.where(self._log_probs[0][:] > -np.inf, 0, -np.inf).astype(np.float32))
        self._lowest = cache(partial(_linear_column, self._log_probs))
        # The cache holds at most four bytes for each follower of a frequent history.
        self._ranker = Ranker(self._words, self._log_probs, cache(partial(_ranking, self._log_probs)))

    def distribution(self, state: State) -> Floats:
        (lowest, _, _, log_weight), *longer = self._followers(state)
        probs: Floats = self._lowest(lowest) * probability(log_weight)
        for level, start, stop, log_weight in longer:
            words = self._words[level][start:stop]
            if not 0 <= words.min(initial=0) <= words.max(initial=0) < len(probs):
                raise stray_word_error()
            probs[words] = linear(self._log_probs[level][start:stop]) * probability(log_weight)
        return probs

    def ranked(self, state: State, k: int, prefix: Prefix) -> Ranked:
        spans = self.spellings.matching(prefix)
        if k > MOST_BEST or len(spans) > _MOST_RANGES:
            return super().ranked(state, k, prefix)
        followers = self._followers(state)
        found = [self._ranker.best(followers, span.start, span.stop, k) for span in spans]
        return found[0] if len(found) == 1 else sorted(chain(*found), key=lambda each: -each[0])[:k]


def best_among(ids: Integers, probs: Floats, k: int) -> Ranked:
    """Ties go to the word that comes first."""
    bar = np.partition(probs, -k)[-k] if len(probs) > 16 * k else 0
    places = np.flatnonzero(probs >= bar if bar > 0 else probs > 0)
    places = places[np.argsort(-probs[places], kind="stable")[:k]]
    return list(zip(probs[places].tolist(), ids[places].tolist(), strict=True))


def _token_id_mapping(
    vocabulary: Vocabulary, tokenizer: Tokenizer, size: int, eos_id: int | None
) -> Callable[[Floats], Floats]:
    """From a distribution over the vocabulary to one over token ids."""
    if size < 1 or eos_id not in (None, *range(size)):
        raise UsageError(f"the number of ids must be 1 or more, and eos_id one of them, not {size} and {eos_id}")
    spelt = min(size, len(subwords.pieces)) if (subwords := tokenizer.subwords) else size
    words = np.array([vocabulary.id(tokenizer.token(number)) for number in range(spelt)] + [-1] * (size - spelt))
    words[words < 0] = vocabulary.unknown_id
    shares = 1 / np.bincount(words)[words]

    def mapped(probs: Floats) -> Floats:
        result: Floats = probs[words] * shares
        if eos_id is not None and words[eos_id] != vocabulary.end_id:
            result[eos_id] += probs[vocabulary.end_id]
        return result

    return mapped


def _linear_column(log_probs: list[Column], level: int) -> Floats:
    return linear(log_probs[level][:])


def _ranking(log_probs: list[Column], level: int, start: int, stop: int) -> NDArray[np.int32]:
    return np.argsort(-log_probs[level][start:stop], kind="stable").astype(np.int32)
