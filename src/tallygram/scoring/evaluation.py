"""Perplexity, and the numbers behind it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from tallygram.runtime.display import DisplayTable, Report
from tallygram.runtime.public import shows_only
from tallygram.scoring.scored import ScoredBlock


@shows_only(
    "perplexity", "perplexity_known", "perplexity_mapped", "log_prob", "sentences", "tokens", "unknown", "zeros"
)
@dataclass(frozen=True)
class Evaluation(Report):
    """How well a model predicts a text, as `Model.evaluate` returns it. It prints as a table.

    Perplexity is `10 ** (-log_prob / tokens)`, the inverse of the tokens' geometric mean probability. Lower is better.

    Attributes:
        perplexity: The perplexity of all the tokens. A word outside the vocabulary gets the probability of `<unk>`
            divided by `Model.unknown_words`.
        perplexity_known: The perplexity with the unknown tokens left out.
        perplexity_mapped: The perplexity with each unknown word scored as `<unk>` itself, as KenLM and SRILM do.
        log_prob: The log10 probability of the whole text.
        sentences: The number of sentences. Blank lines are not sentences.
        tokens: The number of tokens, including one `</s>` for each sentence.
        unknown: The number of tokens that are outside the vocabulary or are a literal `<unk>`.
        zeros: The number of tokens with probability 0. One is enough to make the perplexity infinite.

    Example:
        >>> import tallygram as tg
        >>> model = tg.train(["the cat sat", "the dog sat"], order=2, method="witten-bell")
        >>> result = model.evaluate(["the cat sat"])
        >>> round(result.perplexity, 2), result.tokens, result.unknown
        (1.75, 4, 0)
    """

    perplexity: float
    perplexity_known: float
    perplexity_mapped: float
    log_prob: float
    sentences: int
    tokens: int
    unknown: int
    zeros: int

    def tables(self) -> list[DisplayTable]:
        """Return the table that printing shows, with one column for each field."""
        return [DisplayTable("", [name.replace("_", "\n") for name in vars(self)], [list(vars(self).values())])]


def evaluate(blocks: Iterable[ScoredBlock], gain_as_unknown: Callable[[ScoredBlock], float]) -> Evaluation | None:
    """Add up the scored blocks of a text, and return its Evaluation, or None if the text has no sentence.

    `gain_as_unknown` returns how much a block's log probability rises when its unknown words are scored as `<unk>`
    itself, which `perplexity_mapped` needs.
    """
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
    log_prob = float(np.sum(known_sums + unknown_sums))
    return Evaluation(
        perplexity=_perplexity(log_prob, tokens),
        perplexity_known=_perplexity(float(np.sum(known_sums)), tokens - unknown),
        perplexity_mapped=_perplexity(log_prob + gain, tokens),
        log_prob=log_prob,
        sentences=sentences,
        tokens=tokens,
        unknown=unknown,
        zeros=zeros,
    )


def _perplexity(log_prob: float, tokens: int) -> float:
    """Return the perplexity of tokens with this total log10 probability, or infinity if a float cannot hold it."""
    try:
        return math.pow(10, -log_prob / tokens)
    except OverflowError:
        return math.inf
