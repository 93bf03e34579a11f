"""Setting a cache's nine parameters on held-out text, by a pattern search on their logarithms."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise, product

import numpy as np

from tallygram.adapting.memory import CacheParameters
from tallygram.adapting.new_words import NewWords, SentenceOptions
from tallygram.runtime import progress
from tallygram.runtime.arrays import Floats, WordIds
from tallygram.scoring.model import Model, engine_of
from tallygram.smoothing.tuning.pattern_search import pattern_search
from tallygram.text.corpus import Corpus
from tallygram.text.unknown_rate import UnknownRate
from tallygram.text.words.word_table import UNLISTED_ID

_MOST_TOKENS = 250_000  # from the start of the text; far more than nine parameters need
_FACTORS = (2, 1.4, 1.15)  # each parameter is scaled by these in turn, for as long as that helps
_BOUNDS = {"spans": (10, 10_000), "weights": (1e-3, 0.9), "priors": (1e-3, 1e3)}


def tuned(model: Model, dev: Corpus, start: CacheParameters, names: Iterable[str]) -> CacheParameters:
    """`start`, with the parameters of these names tuned."""
    rate = UnknownRate("the held-out text")
    texts = list(_scored_documents(model, dev, rate))
    engine_of(model).check_unknown_rate(rate)
    if not texts:
        raise dev.empty_error("held-out text")

    def log_prob(parameters: CacheParameters) -> float:
        scorer, total = parameters.scorer(model), 0.0
        for ids, model_log_probs in texts:
            log_probs = model_log_probs.copy()
            scorer.remember(ids[:0])
            scorer.read(ids.copy(), log_probs, np.zeros(len(ids), np.uint8))
            total += log_probs.sum(where=model_log_probs > -np.inf)  # no parameter can mend a probability of 0
        return total

    steps = list(product(_FACTORS, names, range(3)))
    with progress.stage("Tuning the cache", len(steps)) as advance:

        def patterns() -> Iterator[Callable[[CacheParameters], list[CacheParameters]]]:
            for factor, name, level in steps:
                yield partial(_neighbours, name, level, factor)
                advance(1)

        return pattern_search(lambda parameters: -log_prob(parameters), [start], patterns())


def _neighbours(name: str, level: int, factor: float, centre: CacheParameters) -> list[CacheParameters]:
    return [_scaled(centre, name, level, factor), _scaled(centre, name, level, 1 / factor)]


def _scaled(parameters: CacheParameters, name: str, level: int, factor: float) -> CacheParameters:
    values = list(getattr(parameters, name))
    values[level] = float(f"{np.clip(values[level] * factor, *_BOUNDS[name]):.3g}")
    return replace(parameters, **{name: tuple(values)})


def _scored_documents(model: Model, dev: Corpus, rate: UnknownRate) -> Iterator[tuple[WordIds, Floats]]:
    """For each file or record, its ids with the words that the model lacks numbered, and the model's scores."""
    words, left = NewWords(model, model.vocabulary), _MOST_TOKENS
    for document in dev.each_file() if dev.paths else [dev]:
        lines: list[WordIds] = []
        for block in document.blocks(engine_of(model).tokenizer):
            ids, edges = words.encode(block, SentenceOptions())
            sentences = int(np.count_nonzero(ids == model.vocabulary.start_id))
            is_unlisted = (ids >= len(model.vocabulary)) | (ids == UNLISTED_ID)
            rate.add(block, len(ids) - 2 * sentences, int(np.count_nonzero(is_unlisted)))
            records, left = [ids[first:stop] for first, stop in pairwise(edges)], left - len(ids)
            yield from ((each, words.model_scores(each)[0]) for each in records if len(each))
            lines += [] if edges else [ids]
            if left <= 0:
                break
        if lines and len(ids := np.concatenate(lines)):
            yield ids, words.model_scores(ids)[0]
        if left <= 0:
            return
