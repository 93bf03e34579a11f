"""Mixing models into one back-off model.

It holds the n-grams of them all, each with the weighted sum of the probabilities that the models give it. A
word that a model lacks gets nothing from that model, whose `<unk>` keeps its own probability. In a history,
such a word is `<unk>` to that model, as it would be in a query.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, compress

import numpy as np

from tallygram.ngrams.plain import PlainLayout, records_of
from tallygram.ngrams.settings import ModelSettings
from tallygram.ngrams.storage.columns import computed, spread
from tallygram.ngrams.storage.scattered import gather_column, mark, scatter
from tallygram.ngrams.storage.segments import gather
from tallygram.ngrams.storage.store import Store
from tallygram.ngrams.trie import Trie
from tallygram.ngrams.union import union
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Floats, Integers, Logs, WordIds, linear
from tallygram.runtime.errors import InputError, UsageError
from tallygram.runtime.memory_costs import mixture_weights_bytes
from tallygram.runtime.pages import is_in_memory
from tallygram.runtime.parallel import blocks
from tallygram.scoring.model import Model, engine_of
from tallygram.smoothing.tuning.optimize import rounded
from tallygram.text.encode import KeptText
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.unknown_rate import UnknownRate
from tallygram.text.words.vocabulary import UNKNOWN, Vocabulary
from tallygram.text.words.word_table import NO_WORD_ID, UNLISTED_ID
from tallygram.transforms.normalize import normalize

_MOST_STEPS = 2000
_TYPICAL_HISTORIES = 500
_TYPICAL_ERROR = 1.3  # the factor by which listed histories were seen to mislead about those of new text


def mix_layouts(
    models: Sequence[PlainLayout], weights: Sequence[float], tokenizer: Tokenizer | None, store: Store
) -> PlainLayout:
    method = {"name": "mixture", "weights": list(weights)}
    # A model with no weight must not bring words, to which nothing would give a probability.
    models, weights = list(compress(models, weights)), list(filter(None, weights))
    vocabulary, word_maps = Vocabulary.union([model.vocabulary for model in models])
    trie = union([model.trie for model in models], word_maps, len(vocabulary), store)[0]
    settings = ModelSettings(
        tokenizer=tokenizer,
        unk=models[0].settings.unk,
        method=method,
        unknown_words=_merged_unknown_words(models, weights, store),
    )
    records = [records_of(rows, store) for rows in trie.order_rows()]
    del trie  # the records hold the same
    mixture = PlainLayout(vocabulary, settings, records).indexed(store)
    suffixes = mixture.trie.suffixes(store)
    _fill_probabilities(
        mixture, suffixes, [_MixedModel(*each, vocabulary, store) for each in zip(models, weights, strict=True)]
    )
    return normalize(mixture, store, suffixes)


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


def mixed_unknown_words(
    models: Sequence[Model],
    weights: Sequence[float],
    histories: Iterable[list[str]] = ([],),
    store: Store | None = None,
) -> float:
    """The number U for which P(<unk>) / U is the weighted sum of an unknown word's shares in the models.

    That depends on the history, unless the models have the same U. This is the geometric mean over the given ones.
    """
    if len(numbers := {model.unknown_words for model in models}) == 1:
        return numbers.pop()
    queries = [[None, *history, UNKNOWN] for history in histories]
    ends, masses = np.cumsum(list(map(len, queries))) - 1, []
    for model, weight in zip(models, weights, strict=True):
        vocabulary = model.vocabulary
        ids = [
            NO_WORD_ID if word is None else vocabulary.id(word if word in vocabulary else UNKNOWN)
            for word in chain(*queries)
        ]
        masses.append(weight * 10 ** np.minimum(_log_probs(model, np.array(ids, np.int32), store)[ends], 0))
    shares = np.array([1 / model.unknown_words for model in models]) @ masses
    ratios = np.sum(masses, axis=0)[shares > 0] / shares[shares > 0]
    return float(f"{np.exp(np.log(ratios).mean()):.10g}") if len(ratios) else 1


def _merged_unknown_words(models: Sequence[PlainLayout], weights: Sequence[float], store: Store) -> float:
    """The number that is exact for the empty history, unless typical histories clearly need another."""
    parts = list(map(Model, models))
    exact = mixed_unknown_words(parts, weights)
    typical = mixed_unknown_words(parts, weights, _typical_histories(models, weights), store)
    return exact if 1 / _TYPICAL_ERROR < typical / exact < _TYPICAL_ERROR else typical


def _typical_histories(models: Sequence[PlainLayout], weights: Sequence[float]) -> Iterator[list[str]]:
    """Those of evenly spaced n-grams of each model's highest order. A model with more weight gives more."""
    for model, weight in zip(models, weights, strict=True):
        order = int(np.count_nonzero(model.sizes))
        for row in np.linspace(0, model.sizes[order - 1] - 1, round(weight * _TYPICAL_HISTORIES), dtype=int).tolist():
            yield [model.vocabulary[word] for word in model.trie.ngrams(order, slice(row, row + 1))[:-1, 0]]
            parallel.between_blocks()


class _MixedModel:
    """One model's answers for the rows of the mixture's latest order."""

    def __init__(self, model: PlainLayout, weight: float, vocabulary: Vocabulary, store: Store) -> None:
        self.weight, self._model, self._store = weight, model, store
        own_ids = model.vocabulary.ids_of(vocabulary)
        self._lacks = own_ids < 0
        self._own_ids = np.where(self._lacks, np.int32(model.vocabulary.unknown_id), own_ids)
        self._rows: Integers = self._own_ids  # of each n-gram in the model, with <unk> for the words it lacks; or -1
        self.log_probs: Logs = np.where(self._lacks, np.float32(-np.inf), model.log_probs[0][self._own_ids])
        self.log_backoffs = _no_backoffs(len(own_ids))
        if model.order > 1:
            self.log_backoffs = model.log_backoffs[0][self._own_ids]

    def go_to_order(self, order: int, mixture: Trie, suffixes: Integers) -> None:
        model, store, starts, words = self._model, self._store, mixture.starts(order), mixture.words[order - 1]
        log_probs = computed(np.add, spread(starts, self.log_backoffs), gather_column(self.log_probs, suffixes, store))
        if order > model.order or not model.sizes[order - 1]:
            self.log_probs, self.log_backoffs = store.copy(log_probs, np.float32), _no_backoffs(len(words))
            return
        own_words = computed(partial(gather, self._own_ids), words)
        self._rows = model.trie.follow_column(order, spread(starts, self._rows), own_words, store)
        rows = computed(partial(np.maximum, 0), self._rows)  # what is read for a row that the model lacks is not used

        def listed_or_backed_off(own_rows: Integers, words: WordIds, listed: Logs, backed_off: Logs) -> Logs:
            listed = np.where(self._lacks.take(words), np.float32(-np.inf), listed)
            return np.where(own_rows < 0, backed_off, listed)

        listed = gather_column(model.log_probs[order - 1], rows, store)
        self.log_probs = store.copy(computed(listed_or_backed_off, self._rows, words, listed, log_probs), np.float32)
        self.log_backoffs = _no_backoffs(len(words))
        del listed, log_probs
        if order < model.order:
            listed = gather_column(model.log_backoffs[order - 1], rows, store)
            weights = computed(lambda own_rows, listed: np.where(own_rows < 0, 0, listed), self._rows, listed)
            self.log_backoffs = store.copy(weights, np.float32)


def _no_backoffs(size: int) -> Logs:
    return np.broadcast_to(np.float32(0), size)


def _fill_probabilities(mixture: PlainLayout, suffixes: Sequence[Integers], parts: list[_MixedModel]) -> None:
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


def learn_weights(models: Sequence[Model], dev: KeptText, store: Store | None = None) -> tuple[float, ...]:
    """By EM. A model scores a word that only others have as 0, as it does in the mixture."""
    ids = [dev.query_ids(engine_of(model).word_table) for model in models]
    is_listed = np.array(ids) != UNLISTED_ID
    sentences = int(np.count_nonzero(ids[0] == models[0].vocabulary.start_id))
    rate = UnknownRate("the held-out text")
    rate.add(dev.first_block, len(ids[0]) - 2 * sentences, int(np.count_nonzero(~is_listed.any(axis=0))))
    engine_of(models[0]).check_unknown_rate(rate)
    probs = np.array([10 ** _log_probs(model, each, store) for model, each in zip(models, ids, strict=True)])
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


def learning_bytes(dev: KeptText, models: int) -> int:
    """Return the memory that `learn_weights` takes, with the text itself."""
    return mixture_weights_bytes(dev.size, models) + dev.longest_line_bytes


def _log_probs(model: Model, ids: WordIds, store: Store | None) -> Floats:
    """A scorer reaches all over a model. So if that is too large for memory, it gets only the rows that it needs."""
    if not store or store.can_keep(
        sum(each.nbytes for each in engine_of(model).layout.held_arrays if not is_in_memory(each))
    ):
        return engine_of(model).score_ids(ids)[0]
    layout = engine_of(model).layout
    keeps = [np.ones(layout.sizes[0], bool), *(store.zeros(size, bool) for size in layout.sizes[1:])]
    found = layout.trie.rows_along(np.where(ids == UNLISTED_ID, layout.vocabulary.unknown_id, ids), store)
    for keep, rows in zip(keeps, found, strict=True):
        scatter(mark, keep, [rows[rows >= 0]], store)
    return engine_of(Model(PlainLayout.of(layout, store).selected(keeps, Store()).indexed())).score_ids(ids)[0]
