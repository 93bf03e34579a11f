"""Mixing models into one back-off model.

It holds the n-grams of them all, each with the weighted sum of the probabilities that the models give it. A
word that a model lacks gets nothing from that model, whose `<unk>` keeps its own probability. In a history,
such a word is `<unk>` to that model, as it would be in a query.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import compress

import numpy as np

from tallygram.ngrams.plain import PlainLayout, records_of
from tallygram.ngrams.segments import Segments, gather
from tallygram.ngrams.settings import ModelSettings
from tallygram.ngrams.trie import Trie
from tallygram.ngrams.union import union
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Integers, integer_type, linear, probability
from tallygram.runtime.errors import InputError, UsageError
from tallygram.runtime.parallel import blocks
from tallygram.scoring.model import Model
from tallygram.smoothing.tuning.optimize import rounded
from tallygram.text.encode import KeptText
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import Vocabulary
from tallygram.text.word_table import UNLISTED_ID
from tallygram.transforms.normalize import normalize

_MOST_STEPS = 2000


def mix_layouts(models: Sequence[PlainLayout], weights: Sequence[float], tokenizer: Tokenizer | None) -> PlainLayout:
    method = {"name": "mixture", "weights": list(weights)}
    # A model with no weight must not bring words, to which nothing would give a probability.
    models, weights = list(compress(models, weights)), list(filter(None, weights))
    vocabulary, word_maps = Vocabulary.union([model.vocabulary for model in models])
    trie = union([model.trie for model in models], word_maps, len(vocabulary))[0]
    settings = ModelSettings(
        tokenizer=tokenizer,
        unk=models[0].settings.unk,
        method=method,
        unknown_words=mixed_unknown_words(list(map(Model, models)), weights),
    )
    suffixes, records = trie.suffixes(), list(map(records_of, trie.order_rows()))
    del trie  # the records hold the same
    mixture = PlainLayout(vocabulary, settings, records)
    _fill_probabilities(mixture, suffixes, [_Part(*each, vocabulary) for each in zip(models, weights, strict=True)])
    return normalize(mixture, suffixes)


def check_weights(weights: Sequence[float] | None, models: int) -> None:
    if models < 2:
        raise UsageError("mixing takes at least two models")
    if weights is not None and len(weights) != models:
        raise UsageError(f"give one weight for each of the {models} models, not {len(weights)}")
    if weights is not None and not (min(weights) >= 0 and math.isclose(sum(weights), 1, abs_tol=1e-3)):
        raise UsageError(f"the weights must be 0 or more and sum to 1, which {list(weights)} do not")


def normalized_weights(weights: Sequence[float]) -> tuple[float, ...]:
    """Weights that sum to one but for rounding stay as they are, so that doing this twice changes nothing."""
    total = 1 if math.isclose(sum(weights), 1, abs_tol=1e-12) else sum(weights)
    return tuple(float(weight / total) for weight in weights)


def mixed_unknown_words(models: Sequence[Model], weights: Sequence[float]) -> float:
    """The number that gives an unknown word the weighted sum of its shares in the models, where no history counts."""
    unknown = (model.score_ids(np.array([model.vocabulary.unknown_id], np.int32))[0][0] for model in models)
    masses = np.array(weights) * list(map(probability, unknown))
    shares = masses / [model.unknown_words for model in models]
    return float(f"{masses.sum() / shares.sum():.10g}") if shares.any() else 1


class _Part:
    """One model's answers for the rows of the mixture's latest order."""

    def __init__(self, model: PlainLayout, weight: float, vocabulary: Vocabulary) -> None:
        self.weight, self._model = weight, model
        own_ids = model.vocabulary.ids_of(vocabulary)
        self._lacks = own_ids < 0
        self._own_ids = np.where(self._lacks, np.int32(model.vocabulary.unknown_id), own_ids)
        self._rows: Integers = self._own_ids  # of each n-gram in the model, with <unk> for the words it lacks; or -1
        self.log_probs = np.where(self._lacks, np.float32(-np.inf), model.log_probs[0][self._own_ids])
        self.log_backoffs = np.zeros(len(own_ids), np.float32)
        if model.order > 1:
            self.log_backoffs = model.log_backoffs[0][self._own_ids]

    def go_to_order(self, order: int, mixture: Trie, suffixes: Integers) -> None:
        model, words = self._model, mixture.words[order - 1]
        log_probs, log_backoffs = np.empty(len(words), np.float32), np.zeros(len(words), np.float32)
        has_more = order < model.order
        own_rows = np.empty(len(words) * has_more, integer_type(max(model.sizes)))

        def answer(block: slice) -> None:
            segments = Segments.around(mixture.starts(order), block)
            lower = gather(self.log_probs, suffixes[block])
            log_probs[block] = segments.spread(self.log_backoffs[segments.histories]) + lower
            if order > model.order:
                return
            histories = segments.spread(self._rows[segments.histories])
            rows = model.trie.follow(order, histories, gather(self._own_ids, words[block]))
            found = np.flatnonzero(rows >= 0)
            listed = gather(model.log_probs[order - 1], rows[found])
            log_probs[block][found] = np.where(self._lacks[words[block][found]], -np.inf, listed)
            if has_more:
                own_rows[block] = rows
                log_backoffs[block][found] = gather(model.log_backoffs[order - 1], rows[found])

        parallel.run(answer, blocks(len(words)))
        self._rows, self.log_probs, self.log_backoffs = own_rows, log_probs, log_backoffs


def _fill_probabilities(mixture: PlainLayout, suffixes: Sequence[Integers], parts: list[_Part]) -> None:
    def add_up(order: int, block: slice) -> None:
        probs = sum(part.weight * linear(part.log_probs[block]) for part in parts)
        with np.errstate(divide="ignore"):
            mixture.log_probs[order - 1][block] = np.log10(np.minimum(probs, 1))
        if order < mixture.order:  # only a hint for `normalize`
            mixture.log_backoffs[order - 1][block] = np.max([part.log_backoffs[block] for part in parts], axis=0)

    with progress.stage("Mixing", mixture.order) as advance:
        for order, size in enumerate(mixture.sizes, 1):
            for part in parts if order > 1 else ():
                part.go_to_order(order, mixture.trie, suffixes[order - 1])
            parallel.run(partial(add_up, order), blocks(size))
            advance(1)


def learn_weights(models: Sequence[Model], dev: KeptText) -> tuple[float, ...]:
    """By EM. A model scores a word that only others have as 0, as it does in the mixture."""
    ids = [dev.query_ids(model.word_table) for model in models]
    is_listed = np.array(ids) != UNLISTED_ID
    probs = np.array([10 ** model.score_ids(each)[0] for model, each in zip(models, ids, strict=True)])
    probs *= is_listed | ~is_listed.any(axis=0)
    probs = probs[:, (ids[0] != models[0].vocabulary.start_id) & probs.any(axis=0)]
    if not probs.size:
        raise InputError("the held-out text has no token to which any of the models gives a probability")
    weights = np.full(len(models), 1 / len(models))
    for _ in range(_MOST_STEPS):
        before, weights = weights, weights * (probs @ (1 / (weights @ probs))) / probs.shape[1]
        if np.abs(weights - before).max() < 1e-6:
            break
    return rounded(np.maximum(weights, 1e-6))
