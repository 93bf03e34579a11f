"""Mixing models into one back-off model.

It holds the n-grams of them all, each with the weighted sum of the probabilities that the models give it. A
word that a model lacks gets nothing from that model, whose `<unk>` keeps its own probability.
"""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from tallygram import progress
from tallygram.arrays import Floats, Integers, WordIds, linear
from tallygram.errors import InputError
from tallygram.formats.columns import TOP_RECORD, ModelColumns, Records, new_records, rows_of
from tallygram.model.model import Model
from tallygram.parallel import Workers, blocks
from tallygram.smoothing.optimize import rounded
from tallygram.text.encode import KeptText
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import Vocabulary
from tallygram.transforms.normalize import normalize
from tallygram.trie.segments import Segments, gather
from tallygram.trie.union import union

_MOST_STEPS = 2000


def mixed(
    models: Sequence[ModelColumns], weights: Sequence[float], tokenizer: Tokenizer | None, workers: Workers
) -> ModelColumns:
    vocabulary, word_maps = Vocabulary.union([model.vocabulary for model in models])
    trie, places = union([model.trie for model in models], word_maps, len(vocabulary), workers)
    suffixes = trie.all_suffixes(workers)
    shapes = list(zip_longest(trie.words, trie.children))
    del trie
    records: list[Records] = []
    parts = [_Part(model, weight, rows) for model, weight, rows in zip(models, weights, places, strict=True)]
    with progress.stage("Mixing", len(shapes) + 1) as advance:
        while shapes:
            records.append(new_records(*shapes.pop(0), workers))
            _mix_order(parts, records, suffixes[len(records) - 1], workers)
            advance(1)
        del parts
        normalize(records, suffixes, workers)
    method = {"name": "mixture", "weights": list(weights)}
    return ModelColumns.indexed(vocabulary, records, workers, tokenizer=tokenizer, unk=models[0].unk, method=method)


class _Part:
    """One model's logarithms for the rows of the mixture's latest order."""

    def __init__(self, model: ModelColumns, weight: float, places: list[Integers]) -> None:
        self.weight = weight
        self._columns = list(zip_longest(places, model.log_probs, model.log_backoffs))
        places.clear()
        self.log_probs = self.log_backoffs = np.empty(0, np.float32)

    def next_order(self, records: list[Records], suffixes: Integers, workers: Workers) -> None:
        size = len(rows_of(records[-1]))
        log_probs = np.full(size, -np.inf, np.float32)

        def back_off(block: slice) -> None:
            segments = Segments.around(records[-2]["children"], block)
            lower = gather(self.log_probs, suffixes[block])
            log_probs[block] = segments.spread(self.log_backoffs[segments.histories]) + lower

        def place_own(block: slice) -> None:
            log_probs[places[block]] = own_log_probs[block]
            if own_log_backoffs is not None:
                self.log_backoffs[places[block]] = own_log_backoffs[block]

        if len(records) > 1:
            workers.run(back_off, blocks(size))
        self.log_probs, self.log_backoffs = log_probs, np.zeros(size, np.float32)
        if self._columns:
            places, own_log_probs, own_log_backoffs = self._columns.pop(0)
            workers.run(place_own, blocks(len(places)))


def _mix_order(parts: list[_Part], records: list[Records], suffixes: Integers, workers: Workers) -> None:
    rows = rows_of(records[-1])
    for part in parts:
        part.next_order(records, suffixes, workers)

    def add_up(block: slice) -> None:
        with np.errstate(divide="ignore"):
            rows["log_prob"][block] = np.log10(np.minimum(sum(p.weight * linear(p.log_probs[block]) for p in parts), 1))
            if rows.dtype != TOP_RECORD:  # only a hint
                rows["log_backoff"][block] = np.max([part.log_backoffs[block] for part in parts], axis=0)

    workers.run(add_up, blocks(len(rows)))


def learn_weights(models: Sequence[Model], dev: KeptText) -> tuple[float, ...]:
    """By EM. A model scores a word that only others have as 0, as it does in the mixture."""
    vocabulary, _ = Vocabulary.union([model.vocabulary for model in models])
    ids = np.concatenate(list(dev.ids(vocabulary)))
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
    own_ids = model.vocabulary.ids_of(vocabulary)[ids]
    log_probs, _ = model._score_ids(np.where(own_ids < 0, model.vocabulary.unknown_id, own_ids).astype(np.int32))
    return np.where(own_ids < 0, 0, 10**log_probs)
