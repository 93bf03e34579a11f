"""The distribution of the next word, whole or only its top."""

from collections.abc import Callable
from functools import cache, partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Column, Floats, linear, probability
from tallygram.runtime.errors import InputError, UsageError
from tallygram.scoring._ranking import MOST_BEST, Ranker
from tallygram.scoring.scorer import Scorer, State
from tallygram.scoring.trie_scorer import TrieScorer
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import Vocabulary

# For each history that counts, shortest first: the level and rows of its followers, and the log of the
# back-off weights above it. The level after the top order stands for the uniform distribution.
Followers: TypeAlias = list[tuple[int, int, int, float]]


class Predictor:
    """Works with any scorer, by asking it about every word."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._vocabulary = scorer, scorer.vocabulary
        self.by_token_id = cache(partial(_token_id_mapping, scorer.vocabulary))

    def distribution(self, state: State) -> Floats:
        probs: Floats = 10 ** self._scorer.score_each(state, np.arange(len(self._vocabulary), dtype=np.int32))
        return probs

    def best(self, state: State, k: int, prefix: str, left_out: int) -> list[tuple[str, float]]:
        """The k most probable words that start with the prefix, but for one id."""
        probs, words = self.distribution(state), self._vocabulary.words
        ids = np.flatnonzero([word.startswith(prefix) for word in words]) if prefix else np.arange(len(words))
        ranked = ids[np.argsort(-probs[ids], kind="stable")]
        ranked = ranked[(probs[ranked] > 0) & (ranked != left_out)][:k]
        return [(words[word], float(probs[word])) for word in ranked]


class FollowerPredictor(Predictor):
    """For a scorer that can list the followers of a history, so that most words need no search."""

    def __init__(self, scorer: TrieScorer) -> None:
        super().__init__(scorer)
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
            self._check(words.min(initial=0), words.max(initial=0))
            probs[words] = linear(self._log_probs[level][start:stop]) * probability(log_weight)
        return probs

    def best(self, state: State, k: int, prefix: str, left_out: int) -> list[tuple[str, float]]:
        if k > MOST_BEST:
            return super().best(state, k, prefix, left_out)
        ids = self._vocabulary.starting_with(prefix) if prefix else range(len(self._vocabulary))
        best = self._ranker.best(self._followers(state), ids.start, ids.stop, left_out, k)
        self._check(*(word for _, word in best))
        return [(self._vocabulary.words[word], probability(log_prob)) for log_prob, word in best]

    def _check(self, *ids: int) -> None:
        if ids and not 0 <= min(ids) <= max(ids) < len(self._vocabulary):
            raise InputError("the model is damaged: it has a word outside its vocabulary. Copy or build it again")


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
