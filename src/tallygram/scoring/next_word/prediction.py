"""The distribution of the next word: whole, its top, its entropy, or one draw from it."""

from bisect import bisect_right
from collections.abc import Callable
from functools import cache, partial
from itertools import accumulate, chain
from typing import TypeAlias

import numpy as np

from tallygram.runtime.arrays import Floats, Integers, linear, probability
from tallygram.runtime.errors import UsageError
from tallygram.scoring.next_word.sampling import PLAIN, Sampling
from tallygram.scoring.next_word.spellings import Prefix, Spellings
from tallygram.scoring.scorer import Scorer, State
from tallygram.text.tokenizing.tokenizer import Tokenizer

Ranked: TypeAlias = list[tuple[float, int]]  # probabilities above 0 and their words' ids, the most probable first
Term: TypeAlias = tuple[float, Callable[["np.random.Generator"], int | None]]  # its mass, and a call that draws from it


class Predictor:
    """Works with any scorer, by asking it about every word."""

    def __init__(self, scorer: Scorer, spellings: Spellings) -> None:
        self._scorer, self.spellings = scorer, spellings
        self._unknown_ids = np.array([scorer.vocabulary.unknown_id], np.int32)
        self.by_token_id = cache(partial(_token_id_mapping, scorer))

    def distribution(self, state: State) -> Floats:
        return linear(self._scorer.score_each(state, np.arange(self.spellings.size, dtype=np.int32)))

    def ranked(self, state: State, k: int, prefix: Prefix) -> Ranked:
        """The k most probable words that start so."""
        spans = self.spellings.matching(prefix)
        if len(spans) == 1 and len(spans[0]) == self.spellings.size:
            return best_among(np.arange(self.spellings.size), self.distribution(state), k)
        ids = np.fromiter(chain(*spans), np.int32)
        return best_among(ids, linear(self._scorer.score_each(state, ids)), k) if len(ids) else []

    def entropy(self, state: State) -> float:
        probs = self.distribution(state)
        probs = probs[probs > 0]
        return float(-np.sum(probs * np.log2(probs))) + 0.0

    def unknown_prob(self, state: State) -> float:
        return probability(self._scorer.score_each(state, self._unknown_ids)[0])

    def known_mass(self, state: State) -> float | None:
        """The sum of the probabilities of all words but `<unk>`; None if finding that would take a look at each."""
        return sum(mass for mass, _ in terms) if (terms := self._terms(state)) else None

    def _terms(self, state: State) -> list[Term]:
        """The parts that add up to the distribution without `<unk>`; none if a draw has to look at every word."""
        return []

    def draw(self, state: State, sampling: Sampling, random: "np.random.Generator") -> int | None:
        """A word other than `<unk>`; None if no other has any probability."""
        unknown_id, limit = self._scorer.vocabulary.unknown_id, 1 if sampling.temperature == 0 else sampling.top_k
        if limit:
            best = [each for each in self.ranked(state, limit + 1, Prefix()) if each[1] != unknown_id][:limit]
            place = sampling.draw(np.array([prob for prob, _ in best]), random) if best else None
            return None if place is None else best[place][1]
        if sampling == PLAIN and (terms := self._terms(state)):
            masses = list(accumulate(mass for mass, _ in terms))
            place = bisect_right(masses, random.random() * masses[-1])
            if place < len(terms) and (word := terms[place][1](random)) is not None:
                return word
        probs = self.distribution(state)
        probs[unknown_id] = 0
        return sampling.draw(probs, random)


def best_among(ids: Integers, probs: Floats, k: int) -> Ranked:
    """Ties go to the word that comes first."""
    bar = np.partition(probs, -k)[-k] if len(probs) > 16 * k else 0
    places = np.flatnonzero(probs >= bar if bar > 0 else probs > 0)
    places = places[np.argsort(-probs[places], kind="stable")[:k]]
    return list(zip(probs[places].tolist(), ids[places].tolist(), strict=True))


def _token_id_mapping(
    scorer: Scorer, tokenizer: Tokenizer, size: int, eos_id: int | None
) -> Callable[[Floats], Floats]:
    """From a distribution over the vocabulary to one over token ids."""
    if size < 1 or eos_id not in (None, *range(size)):
        raise UsageError(f"the number of ids must be 1 or more, and eos_id one of them, not {size} and {eos_id}")
    vocabulary = scorer.vocabulary
    spelt = min(size, len(subwords.pieces)) if (subwords := tokenizer.subwords) else size
    words = np.array([vocabulary.id(tokenizer.token(number)) for number in range(spelt)] + [-1] * (size - spelt))
    is_unlisted = words < 0
    words[is_unlisted] = vocabulary.unknown_id
    factors = np.where(is_unlisted, 1 / scorer.settings.unknown_words, 1)

    def mapped(probs: Floats) -> Floats:
        result: Floats = probs[words] * factors
        if eos_id is not None and words[eos_id] != vocabulary.end_id:
            result[eos_id] += probs[vocabulary.end_id]
        # The model does not know how many unseen ids there are, and may have words that are no id, such as </s>.
        if (total := result.sum()) > 0:
            result /= total
        return result

    return mapped
