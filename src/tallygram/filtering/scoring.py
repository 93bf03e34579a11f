"""Scoring documents for a data filter. Lower is better, and junk cannot win through `<unk>`."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from tallygram.filtering.ccnet import PipelineScorer
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Floats
from tallygram.runtime.errors import UsageError, option
from tallygram.scoring.model import Model, engine_of
from tallygram.text.blocks import Block, batches, column_names, column_values, plain_value
from tallygram.text.tokenizing.tokenizer import common_tokenizer
from tallygram.text.unknown_rate import UnknownRate

UNKNOWN_PENALTY = 7.0  # as if a word were one of ten million

Batch = TypeVar("Batch")


class _ScoredBatch(NamedTuple):
    scores: Floats
    words: int
    unlisted: int  # the words that the model lacks
    unlisted_in_general: int = 0  # the other words that the general model lacks


class DocumentScorer:
    """A document's perplexity or, `against` a general model, its cross-entropy difference in bits (Moore-Lewis).

    An unknown word costs `penalty` in log10, whatever `<unk>` would get. With two models, a word is known only if
    both have it, and any other adds the penalty to the difference. A document with no word scores NaN.

    `like` is "ccnet" or "datatrove", to normalise and score just as that pipeline does. A model that you train
    for this needs the same `like`.
    """

    def __init__(
        self, model: Model, against: Model | None = None, penalty: float | None = None, *, like: str | None = None
    ) -> None:
        if like and (against is not None or penalty is not None):
            raise UsageError(
                f"{option('like', like)} uses one model and its own <unk>, "
                f"so it takes neither {option('against')} nor {option('penalty')}"
            )
        penalty = UNKNOWN_PENALTY if penalty is None else penalty
        if not 0 <= penalty < math.inf:
            raise UsageError(f"the penalty must be 0 or more, not {penalty!r}")
        models = [model] if against is None else [model, against]
        for each in models:
            if not isinstance(each, Model):
                raise UsageError(f"DocumentScorer takes a model, not {each!r:.60}; open a file with tg.load")
            engine_of(each).scorer.settings.unseen.require_normalized("filter by perplexity")
        self._model, self._against, self._penalty = model, against, penalty
        tokenizer = common_tokenizer([(each.tokenizer, each.vocabulary) for each in models], "models")
        self._tokenizer = replace(tokenizer, is_for_queries=True) if tokenizer else engine_of(model).tokenizer
        self._other_ids = against.vocabulary.ids_of(model.vocabulary) if against else None
        self.name = "cross_entropy_difference" if against else "perplexity"
        self._like, self._pipeline = like, PipelineScorer(model, like) if like else None

    @property
    def settings(self) -> tuple[object, ...]:
        """All that decides the scores, apart from the models' files."""
        from hashlib import sha256

        tokenizer = self._tokenizer.description, sha256(self._tokenizer.source).hexdigest()
        return tokenizer, engine_of(self._model).scorer.settings.unk, self._penalty, self._like

    def score(self, documents: Iterable[str], *, threads: int | None = None) -> Floats:
        """The score of each document, as a NumPy array.

        Args:
            documents: Strings, in which each line is a sentence. A missing value is an empty document.
            threads: How many to use. The default is one for each core.
        """
        if column_names(documents) is not None:
            raise UsageError("score takes one column of a table, such as table['text']")
        if isinstance(documents, str):
            raise UsageError("score takes an iterable of documents; put a single one in a list")
        with parallel.threads(threads):
            scored = self.score_batches(batches(map(plain_value, column_values(documents))), lambda batch: batch)
            return np.concatenate([[], *(scores for _, scores in scored)])

    def score_batches(
        self, batches: Iterable[Batch], texts_of: Callable[[Batch], Sequence[str]]
    ) -> Iterator[tuple[Batch, Floats]]:
        """Yield each batch with its documents' scores. After the last, warn if too many words were unknown."""
        rate, general_rate = UnknownRate(), UnknownRate(model_name="the general model")

        def score(batch: Batch) -> tuple[Batch, Sequence[str], _ScoredBatch]:
            texts = texts_of(batch)
            return batch, texts, self._score(texts)

        for batch, texts, scored in parallel.stream(score, batches):
            rate.add(texts, scored.words, scored.unlisted)
            general_rate.add(texts, scored.words, scored.unlisted_in_general)
            yield batch, scored.scores
        engine_of(self._model).check_unknown_rate(rate)
        if self._against:
            engine_of(self._against).check_unknown_rate(general_rate)

    def _score(self, documents: Sequence[str]) -> _ScoredBatch:
        if not documents:
            return _ScoredBatch(np.empty(0), 0, 0)
        for document in documents:
            if not isinstance(document, str):
                raise UsageError(f"a document is a string, not {document!r:.60}")
        if self._pipeline:
            return _ScoredBatch(*self._pipeline.score_block(documents))
        block, vocabulary = Block.of_documents(documents), self._model.vocabulary
        ids, _, unlisted = block.encode(engine_of(self._model).word_table, self._tokenizer, keep_blank=True)
        unlisted_in_general = 0
        if self._other_ids is not None:
            is_lacking = self._other_ids.take(ids) < 0
            ids[is_lacking], unlisted_in_general = vocabulary.unknown_id, int(np.count_nonzero(is_lacking))
        log_probs, _ = engine_of(self._model).scorer.score_ids(ids)
        with np.errstate(invalid="ignore", over="ignore"):
            if self._against and self._other_ids is not None:
                log_probs -= engine_of(self._against).scorer.score_ids(self._other_ids.take(ids))[0]
            log_probs[(ids == vocabulary.unknown_id) | ~np.isfinite(log_probs)] = -self._penalty
            starts = np.flatnonzero(ids == vocabulary.start_id)
            tokens = np.diff(starts, append=len(ids)) - 1
            is_filled = tokens > 1  # a blank line has only its </s>
            sums = block.by_document(np.add.reduceat(log_probs, starts) * is_filled)
            entropy: Floats = -sums / block.by_document(tokens * is_filled)
            scores = entropy * math.log2(10) if self._against else 10**entropy
        return _ScoredBatch(scores, len(ids) - 2 * len(starts), unlisted, unlisted_in_general)
