"""Mixing models into one back-off model.

It holds the n-grams of them all, each with the weighted sum of the probabilities that the models give it. A
word that a model lacks gets nothing from that model, whose `<unk>` keeps its own probability. In a history,
such a word is `<unk>` to that model, as it would be in a query.
"""

from collections.abc import Sequence
from itertools import compress, zip_longest

import numpy as np

from tallygram.ngrams.layout import TOP_RECORD, ModelColumns, Records, new_records, rows_of
from tallygram.ngrams.segments import Segments, gather
from tallygram.ngrams.union import union
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Floats, Integers, WordIds, integer_type, linear, probability
from tallygram.runtime.errors import InputError
from tallygram.runtime.parallel import blocks
from tallygram.scoring.model import Model
from tallygram.smoothing.tuning.optimize import rounded
from tallygram.text.encode import KeptText
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import Vocabulary
from tallygram.text.word_table import NO_WORD_ID, UNLISTED_ID
from tallygram.transforms.normalize import normalize

_MOST_STEPS = 2000


def mixed(models: Sequence[ModelColumns], weights: Sequence[float], tokenizer: Tokenizer | None) -> ModelColumns:
    method = {"name": "mixture", "weights": list(weights)}
    # A model with no weight must not bring words, to which nothing would give a probability.
    models, weights = list(compress(models, weights)), list(filter(None, weights))
    vocabulary, word_maps = Vocabulary.union([model.vocabulary for model in models])
    trie = union([model.trie for model in models], word_maps, len(vocabulary))[0]
    suffixes = trie.all_suffixes()
    shapes = list(zip_longest(trie.words, trie.children))
    del trie
    records: list[Records] = []
    parts = [_Part(model, weight, vocabulary) for model, weight in zip(models, weights, strict=True)]
    with progress.stage("Mixing", len(shapes) + 1) as advance:
        while shapes:
            records.append(new_records(*shapes.pop(0)))
            _mix_order(parts, records, suffixes[len(records) - 1])
            advance(1)
        del parts
        normalize(records, suffixes)
    settings = {"tokenizer": tokenizer, "unk": models[0].unk, "unknown_words": _unknown_words(models, weights)}
    return ModelColumns.indexed(vocabulary, records, method=method, **settings)


def _unknown_words(models: Sequence[ModelColumns], weights: Sequence[float]) -> float:
    """The number that gives an unknown word the weighted sum of its shares in the models, where no history counts."""
    masses = np.array(weights) * [probability(model.log_probs[0][model.vocabulary.unknown_id]) for model in models]
    shares = masses / [model.unknown_words for model in models]
    return float(f"{masses.sum() / shares.sum():.10g}") if shares.any() else 1


class _Part:
    """One model's answers for the rows of the mixture's latest order."""

    def __init__(self, model: ModelColumns, weight: float, vocabulary: Vocabulary) -> None:
        self.weight, self._model = weight, model
        own_ids = model.vocabulary.ids_of(vocabulary)
        self._lacks = own_ids < 0
        self._own_ids = np.where(self._lacks, np.int32(model.vocabulary.unknown_id), own_ids)
        self._rows: Integers = self._own_ids  # of each n-gram in the model, with <unk> for the words it lacks; or -1
        self.log_probs = np.where(self._lacks, np.float32(-np.inf), model.log_probs[0][self._own_ids])
        self.log_backoffs = np.zeros(len(own_ids), np.float32)
        if model.order > 1:
            self.log_backoffs = model.log_backoffs[0][self._own_ids]

    def next_order(self, records: list[Records], suffixes: Integers) -> None:
        model, order, words = self._model, len(records), rows_of(records[-1])["word"]
        log_probs, log_backoffs = np.empty(len(words), np.float32), np.zeros(len(words), np.float32)
        has_more = order < model.order
        own_rows = np.empty(len(words) * has_more, integer_type(max(model.trie.sizes)))

        def answer(block: slice) -> None:
            segments = Segments.around(records[-2]["children"], block)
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


def _mix_order(parts: list[_Part], records: list[Records], suffixes: Integers) -> None:
    rows = rows_of(records[-1])
    for part in parts if len(records) > 1 else ():
        part.next_order(records, suffixes)

    def add_up(block: slice) -> None:
        with np.errstate(divide="ignore"):
            rows["log_prob"][block] = np.log10(np.minimum(sum(p.weight * linear(p.log_probs[block]) for p in parts), 1))
            if rows.dtype != TOP_RECORD:  # only a hint
                rows["log_backoff"][block] = np.max([part.log_backoffs[block] for part in parts], axis=0)

    parallel.run(add_up, blocks(len(rows)))


def learn_weights(models: Sequence[Model], dev: KeptText) -> tuple[float, ...]:
    """By EM. A model scores a word that only others have as 0, as it does in the mixture."""
    vocabulary, _ = Vocabulary.union([model.vocabulary for model in models])
    ids = dev.query_ids(vocabulary.table)
    probs = np.array([_token_probs(model, vocabulary, ids) for model in models])
    probs = probs[:, (ids != vocabulary.start_id) & probs.any(axis=0)]
    if not probs.size:
        raise InputError("the held-out text has no token to which any of the models gives a probability")
    weights = np.full(len(models), 1 / len(models))
    for _ in range(_MOST_STEPS):
        before, weights = weights, weights * (probs @ (1 / (weights @ probs))) / probs.shape[1]
        if np.abs(weights - before).max() < 1e-6:
            break
    return rounded(np.maximum(weights, 1e-6))


def _token_probs(model: Model, vocabulary: Vocabulary, ids: WordIds) -> Floats:
    own_ids = np.where(ids == UNLISTED_ID, UNLISTED_ID, model.vocabulary.ids_of(vocabulary)[ids])
    only_others_have = own_ids == NO_WORD_ID
    log_probs, _ = model._score_ids(np.where(only_others_have, UNLISTED_ID, own_ids).astype(np.int32))
    return np.where(only_others_have, 0, 10**log_probs)
