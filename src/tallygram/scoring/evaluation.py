"""Perplexity, and a diagnosis of text that does not fit the model."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from tallygram.runtime.display import Report, Table
from tallygram.runtime.errors import option, warn
from tallygram.scoring.scored import ScoredBlock
from tallygram.text.blocks import Block
from tallygram.text.tokenizer import TOKENIZERS, Tokenizer

_SUSPICIOUS_UNKNOWN_RATE = 0.1
_SAMPLE_TOKENS = 20_000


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

    def tables(self) -> list[Table]:
        return [Table("", [name.replace("_", "\n") for name in vars(self)], [list(vars(self).values())])]


def evaluate(blocks: Iterable[ScoredBlock], gain_as_unknown: Callable[[ScoredBlock], float]) -> Evaluation | None:
    """None for a text with no sentence. `gain_as_unknown` gives what `perplexity_mapped` adds to a block's sum."""
    known_sums, unknown_sums = [], []
    sentences = tokens = unknown = zeros = unlisted = 0
    gain = 0.0
    worst: ScoredBlock | None = None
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
        unlisted += scored.unlisted_words
        if worst is None or scored.unlisted_words > worst.unlisted_words:
            worst = scored
    if worst is None or not sentences:
        return None
    if (rate := unlisted / (tokens - sentences)) > _SUSPICIOUS_UNKNOWN_RATE:
        warn(f"{rate:.1%} of the words are unknown to the model; {_likely_cause(worst)}")
    log_prob, known_log_prob = float(np.sum(known_sums + unknown_sums)), float(np.sum(known_sums))
    perplexity, known = _perplexity(log_prob, tokens), _perplexity(known_log_prob, tokens - unknown)
    mapped = _perplexity(log_prob + gain, tokens)
    return Evaluation(perplexity, known, mapped, log_prob, sentences, tokens, unknown, zeros)


def _perplexity(log_prob: float, tokens: int) -> float:
    try:
        return math.pow(10, -log_prob / tokens)
    except OverflowError:
        return math.inf


def _likely_cause(scored: ScoredBlock) -> str:
    """Try the other tokenisers on a sample, and name the least change that halves the unknown words."""
    data = scored.block.data
    sample = scored.block if scored.block.listed else Block(data[:100_000].decode(errors="ignore").encode() + b"\n")

    def unknown_rate(tokenizer: Tokenizer, upper: bool = False) -> float:
        tokens = [token.decode() for token in islice(chain(*sample.tokens(tokenizer)), _SAMPLE_TOKENS)]
        tokens = [token.upper() if upper else tokenizer.normalize(token) for token in tokens]
        tokens = [token for token in tokens if any(map(str.isalnum, token))]  # words, not punctuation
        return sum(token not in scored.vocabulary for token in tokens) / max(1, len(tokens))

    used = scored.tokenizer
    goal = unknown_rate(used) / 2
    if unknown_rate(replace(used, lowercase=True)) < goal:
        return f"its words seem to be in lower case, so try {option('lowercase', True)}"
    if unknown_rate(used, upper=True) < goal:
        return "its words seem to be in upper case, unlike the text's"
    # Any vocabulary has most single letters, so that `chars` fits says something only if it has little else.
    is_of_characters = np.mean([len(word) == 1 for word in islice(scored.vocabulary, 1000)]) > 0.5
    for name in TOKENIZERS:
        for lowercase in (used.lowercase, True):
            if (name == "chars") == is_of_characters and unknown_rate(Tokenizer(name, lowercase)) < goal:
                flags = " ".join([option("tokenize", name), *Tokenizer(lowercase=lowercase).options])
                return f"it seems to come from another tokeniser, so try {flags}"
    return "the text may differ from the training text in case, tokeniser, language or subject"
