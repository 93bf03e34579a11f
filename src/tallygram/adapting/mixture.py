"""A weighted sum of models, worked out at each query."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import compress
from typing import Any

import numpy as np

from tallygram.adapting._mixture_scorer import MOST_PARTS, MixtureScorer
from tallygram.adapting.ranking import best_of_sum
from tallygram.adapting.words import ExtendedVocabulary
from tallygram.io.run_files import Inputs
from tallygram.ngrams.settings import ModelSettings
from tallygram.runtime.arrays import Floats, WordIds
from tallygram.runtime.errors import UsageError
from tallygram.scoring.engine import Engine
from tallygram.scoring.model import Model, engine_of
from tallygram.scoring.next_word.prediction import Predictor, Ranked, Term
from tallygram.scoring.next_word.sampling import PLAIN
from tallygram.scoring.next_word.spellings import Prefix, Spellings
from tallygram.scoring.scored import ScoredBlock
from tallygram.scoring.scorer import State
from tallygram.text.corpus import CorpusLike
from tallygram.text.options import TextOptions
from tallygram.text.tokenizing.tokenizer import Tokenizer, common_tokenizer
from tallygram.text.words.word_table import NO_WORD_ID, UNLISTED_ID, WordTable
from tallygram.transforms.mixing import check_weights, learn_weights, mixed_unknown_words, normalized_weights

_MANY_WORDS = 50_000  # a vocabulary so large takes noticeable time and memory to go through


class Mixture(Model):
    """Several models as one, with nothing merged or copied. It has the queries of a `Model`, but cannot be saved.

    Its vocabulary is that of all the parts. As in `mix`, a word that a part lacks gets nothing from that part, and is
    `<unk>` in that part's history.
    """

    __slots__ = ("models", "weights")

    def __init__(
        self,
        models: Iterable[Model],
        weights: Sequence[float] | None = None,
        *,
        dev: "CorpusLike | None" = None,
        **reading: Any,
    ) -> None:
        """
        Args:
            models: Of any kinds, orders and vocabularies, but with one tokeniser.
            weights: One for each model, summing to 1.
            dev: Held-out text to learn the weights on, if they are not given.
            reading: How to read `dev`, such as `field` or `encoding`, as for `count`.
        """
        given = _checked(models, weights, dev, reading)
        tokenizer = common_tokenizer([(model.tokenizer, model.vocabulary) for model in given], "models")
        if weights is None:
            held_out = TextOptions(tokenizer or Tokenizer(), **reading).held_out(dev)
            assert held_out
            weights = learn_weights(given, held_out)
        self.models, self.weights = tuple(given), normalized_weights(weights)
        # A model with no weight must not bring words, to which nothing would give a probability.
        used, shares = list(compress(given, self.weights)), list(filter(None, self.weights))
        vocabulary, places = _joined_words(used)
        parts = list(zip(used, shares, places, strict=True))
        settings = ModelSettings(
            tokenizer=tokenizer,
            unk=engine_of(used[0]).scorer.settings.unk,
            method={"name": "mixture", "weights": list(self.weights)},
            unknown_words=mixed_unknown_words(used, shares),
        )
        id_maps = [None if ids is None else _inverse(ids, len(vocabulary)) for ids in places]
        scorer = MixtureScorer(vocabulary, settings, [engine_of(model).scorer for model in used], id_maps, shares)
        super().__init__(
            _MixtureEngine(scorer, reduce(operator.or_, (engine_of(model).inputs for model in given)), parts)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Mixture, (self.models, self.weights)


class _MixtureEngine(Engine):
    kind = "Mixture"

    def __init__(self, scorer: MixtureScorer, inputs: Inputs, parts: list[tuple[Model, float, WordIds | None]]) -> None:
        """Each part is a model, its weight, and the mixture's ids of its words, or None if those are its own ids."""
        super().__init__(scorer, inputs)
        self._parts = parts

    def _new_predictor(self) -> Predictor:
        scorer, vocabulary = self.scorer, self.scorer.vocabulary
        assert isinstance(scorer, MixtureScorer)
        assert isinstance(vocabulary, ExtendedVocabulary)
        base = next(model for model, _, ids in self._parts if ids is None)
        return _MixturePredictor(
            scorer, Spellings(vocabulary.added, self.tokenizer, engine_of(base).predictor.spellings), self._parts
        )

    def gain_as_unknown(self, scored: ScoredBlock) -> float:
        """The parts may share `<unk>` among different numbers of words, so those places are scored again."""
        is_unlisted = scored.ids == UNLISTED_ID
        if self.scorer.settings.unknown_words == 1 or not is_unlisted.any():
            return 0
        log_probs, _ = self.score_ids(np.where(is_unlisted, np.int32(self.scorer.vocabulary.unknown_id), scored.ids))
        return float(np.sum(log_probs[is_unlisted] - scored.log_probs[is_unlisted]))


def _checked(models: Iterable[Model], weights: Sequence[float] | None, dev: object, reading: object) -> list[Model]:
    if not isinstance(models, Iterable) or isinstance(models, str) or (weights is None) == (dev is None):
        raise UsageError("Mixture takes a list of models, and either their weights or held-out text as dev")
    if reading and dev is None:
        raise UsageError(f"Mixture has no use for {reading} without held-out text")
    given = list(models)
    check_weights(weights, len(given))
    if len(given) > MOST_PARTS:
        raise UsageError(f"a Mixture takes at most {MOST_PARTS} models; merge some with tg.mix first")
    for model in given:
        require_fixed_model(model, "Mixture")
    return given


def require_fixed_model(model: object, user: str) -> None:
    """One whose probabilities sum to one, and whose words never change."""
    if not isinstance(model, Model):
        raise UsageError(f"{user} takes a model, not {model!r:.60}; open a file with tg.load")
    if engine_of(model).learns:
        raise UsageError(f"a Cache changes as it reads, so it cannot be part of a {user}; put the cache on top")
    engine_of(model).scorer.settings.unseen.require_normalized(f"make a {user}")


def _joined_words(models: list[Model]) -> tuple[ExtendedVocabulary, list[WordIds | None]]:
    """The vocabulary of all, and each one's words' ids in it; None for the model whose ids stay as they are.

    That is the first, unless another is far larger, or has only the hashes of its words.
    """
    hashed = [place for place, model in enumerate(models) if engine_of(model).word_table.holds_hashes]
    if len(hashed) > 1:
        raise UsageError("only one model of a mixture may be a KenLM file that was built without its words (-v)")
    sizes = [len(model.vocabulary) for model in models]
    base = hashed[0] if hashed else sizes.index(max(sizes)) if max(sizes) > max(_MANY_WORDS, 4 * sizes[0]) else 0
    table = WordTable(models[base].vocabulary.table)
    places = [
        None if place == base else table.add_all(model.vocabulary.text, model.vocabulary.offsets)
        for place, model in enumerate(models)
    ]
    return ExtendedVocabulary(models[base].vocabulary, table), places


def _inverse(ids: WordIds, size: int) -> WordIds:
    own = np.full(size, NO_WORD_ID, np.int32)
    own[ids] = np.arange(len(ids))
    return own


class _MixturePredictor(Predictor):
    def __init__(
        self, scorer: MixtureScorer, spellings: Spellings, parts: list[tuple[Model, float, WordIds | None]]
    ) -> None:
        super().__init__(scorer, spellings)
        self._part_states, self._parts = scorer.part_states, parts

    def distribution(self, state: State) -> Floats:
        probs = np.zeros(self.spellings.size)
        for (model, weight, ids), own_state in zip(self._parts, self._part_states(state), strict=True):
            own = engine_of(model).predictor.distribution(own_state)
            probs[slice(len(own)) if ids is None else ids] += weight * own
        return probs

    def ranked(self, state: State, k: int, prefix: Prefix) -> Ranked:
        def terms(n: int) -> Iterator[tuple[float, Ranked]]:
            for (model, weight, ids), own_state in zip(self._parts, self._part_states(state), strict=True):
                ranked = engine_of(model).predictor.ranked(own_state, n, prefix)
                yield weight, ranked if ids is None else [(prob, ids.item(word)) for prob, word in ranked]

        return best_of_sum(self._scorer, state, k, terms)

    def _terms(self, state: State) -> list[Term]:
        terms: list[Term] = []
        for (model, weight, ids), own_state in zip(self._parts, self._part_states(state), strict=True):
            if (mass := engine_of(model).predictor.known_mass(own_state)) is None:
                return []
            terms.append((weight * mass, partial(_draw_from_part, engine_of(model).predictor, own_state, ids)))
        return terms


def _draw_from_part(part: Predictor, state: State, ids: WordIds | None, random: "np.random.Generator") -> int | None:
    word = part.draw(state, PLAIN, random)
    return word if word is None or ids is None else ids.item(word)
