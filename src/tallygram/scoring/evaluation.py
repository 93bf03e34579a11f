"""Perplexity, and the numbers behind it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from tallygram.runtime.display import DisplayTable, Report
from tallygram.scoring.scored import ScoredBlock


@dataclass(frozen=True)
class Evaluation(Report):
    """A model's fit to a text. Blank lines are not sentences."""

    perplexity: float
    perplexity_known: float  # with the unknown words left out
    perplexity_mapped: float  # with each unknown word scored as <unk> itself, as KenLM and SRILM do
    log_prob: float
    sentences: int
    tokens: int  # with one </s> for each sentence
    unknown: int  # a literal <unk> counts
    zeros: int  # tokens of probability 0, any of which makes the perplexity infinite

    def tables(self) -> list[DisplayTable]:
        return [DisplayTable("", [name.replace("_", "\n") for name in vars(self)], [list(vars(self).values())])]


def evaluate(blocks: Iterable[ScoredBlock], gain_as_unknown: Callable[[ScoredBlock], float]) -> Evaluation | None:
    """None for a text with no sentence. `gain_as_unknown` gives what `perplexity_mapped` adds to a block's sum."""
    known_sums, unknown_sums = [], []
    sentences = tokens = unknown = zeros = 0
    gain = 0.0
    for scored in blocks:
        is_unknown = scored.is_unknown()
        known_sums.append(scored.log_probs.sum(where=~is_unknown))
        unknown_sums.append(scored.log_probs[is_unknown].sum())
        block_sentences = len(scored.starts())
        sentences += block_sentences
        tokens += len(scored.ids) - block_sentences
        unknown += int(np.count_nonzero(is_unknown))
        zeros += int(np.count_nonzero(scored.log_probs == -np.inf))
        gain += gain_as_unknown(scored)
    if not sentences:
        return None
    log_prob, known_log_prob = float(np.sum(known_sums + unknown_sums)), float(np.sum(known_sums))
    perplexity, known = _perplexity(log_prob, tokens), _perplexity(known_log_prob, tokens - unknown)
    mapped = _perplexity(log_prob + gain, tokens)
    return Evaluation(perplexity, known, mapped, log_prob, sentences, tokens, unknown, zeros)


def _perplexity(log_prob: float, tokens: int) -> float:
    try:
        return math.pow(10, -log_prob / tokens)
    except OverflowError:
        return math.inf
