"""What a cache has read, with the words that it has learnt, and the parameters that weigh it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from numbers import Real

import numpy as np

from tallygram.adapting._cache_scorer import CacheScorer
from tallygram.adapting.new_words import NewWords, SentenceOptions
from tallygram.adapting.words import ExtendedVocabulary
from tallygram.runtime.arrays import WordIds
from tallygram.runtime.errors import UsageError
from tallygram.scoring.model import Model, engine_of
from tallygram.scoring.scored import ScoredBlock
from tallygram.text.blocks import Block
from tallygram.text.words.vocabulary import pack, unpack
from tallygram.text.words.word_table import UNLISTED_ID

_LONGEST_SPAN = 100_000  # the memory then takes up to 1 GB


@dataclass(frozen=True)
class CacheParameters:
    """Each is for the histories of 0, 1 and 2 words."""

    spans: tuple[float, ...] = (200, 1000, 1000)  # the tokens after which an occurrence weighs 1 / e
    weights: tuple[float, ...] = (0.15, 0.22, 0.16)  # the most of the probability that the cache takes
    priors: tuple[float, ...] = (7.4, 0.6, 0.02)  # the count of a history at which it takes half of that

    def __post_init__(self) -> None:
        for name, low, high in (("spans", 1, _LONGEST_SPAN), ("weights", 0, 0.999), ("priors", 1e-6, 1e9)):
            values = getattr(self, name)
            is_three = isinstance(values, (Sequence, np.ndarray)) and len(values) == 3
            if not (is_three and all(isinstance(each, Real) and low <= float(each) <= high for each in values)):
                raise UsageError(f"a cache's {name} are three numbers from {low:g} to {high:g}, not {values!r:.60}")
            object.__setattr__(self, name, tuple(map(float, values)))

    def scorer(self, model: Model) -> CacheScorer:
        settings = replace(engine_of(model).scorer.settings, method={"name": "cache", **asdict(self)})
        return CacheScorer(engine_of(model).scorer, settings, self.spans, self.weights, self.priors)


class CacheMemory:
    def __init__(self, model: Model, parameters: CacheParameters) -> None:
        self._model, self.scorer = model, parameters.scorer(model)
        self.restore([], np.empty(0, np.int32))

    def restore(self, words: Sequence[bytes], ids: WordIds) -> None:
        """Forget all else. In `ids`, the words that the model lacks come after its own, in the order given."""
        self.scorer.remember(ids)
        self._use(ExtendedVocabulary.with_words(self._model.vocabulary, *pack(words)))

    def contents(self) -> tuple[list[bytes], WordIds]:
        """What `restore` takes, with only the words that it still remembers."""
        ids, size, words = (
            self.scorer.remembered(),
            len(self._model.vocabulary),
            unpack(*self.vocabulary.table.columns()),
        )
        used, places = np.unique(ids[ids >= size], return_inverse=True)
        ids[ids >= size] = size + places
        return [words[each] for each in used - size], ids

    def read(self, block: Block, framing: SentenceOptions, afresh: "CacheMemory | None" = None) -> ScoredBlock:
        """Score a block, learning as it goes. With `afresh`, each of its records starts from what that memory holds."""
        start = None
        if afresh and block.document_starts is not None:
            self.restore(*afresh.contents())
            start = self.scorer.remembered()
        words = self._new_words
        ids, edges = words.encode(block, framing)
        log_probs, orders = words.model_scores(ids)
        for first, stop in pairwise((0, len(ids)) if start is None else edges):
            if start is not None:
                self.scorer.remember(start)
            self.scorer.read(ids[first:stop], log_probs[first:stop], orders[first:stop])
        if words.table.size:
            self._use(self.vocabulary.extended(*words.table.columns()))
            if self.vocabulary.table.size > self.scorer.most_text:
                self.drop_forgotten_words()
        unlisted = int(np.count_nonzero(ids == UNLISTED_ID))
        return ScoredBlock(
            block, engine_of(self._model).tokenizer, self._model.vocabulary, ids, log_probs, orders, unlisted
        )

    def drop_forgotten_words(self) -> None:
        if self.scorer.learnt_words != self.vocabulary.table.size:
            self.restore(*self.contents())

    def _use(self, vocabulary: ExtendedVocabulary) -> None:
        self.vocabulary, self._new_words = vocabulary, NewWords(self._model, vocabulary)
        self.scorer.use_vocabulary(vocabulary)
