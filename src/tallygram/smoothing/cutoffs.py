"""Count cut-offs, with KenLM's meaning.

An n-gram seen no more often than its order's cut-off is dropped. Discounts and totals come from all the
counts, and what a dropped n-gram would have kept goes to its history's back-off weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tallygram.runtime.arrays import Integers, Mask, WordIds
from tallygram.runtime.checks import is_whole_number, whole_number
from tallygram.runtime.errors import UsageError, either, option
from tallygram.smoothing.level import Level
from tallygram.smoothing.method import Method
from tallygram.smoothing.methods.learned import Learned
from tallygram.text.words.vocabulary import Vocabulary


@dataclass(frozen=True)
class Cutoffs:
    counts: tuple[int, ...]  # for each order
    words: Vocabulary | None = None  # n-grams with any other word are dropped too

    @property
    def asked_by(self) -> str:
        """What asked for them, for messages."""
        return option("prune") if any(self.counts) else either("--limit_vocab_file", "keep_words=")

    def kept_words(self, vocabulary: Vocabulary, raw: Integers) -> Mask:
        kept = raw > self.counts[0] if self.counts[0] else np.ones(len(raw), bool)
        if self.words is not None:
            kept &= self.words.ids_of(vocabulary) >= 0
        kept[[vocabulary.start_id, vocabulary.end_id, vocabulary.unknown_id]] = True
        return kept

    def kept_rows(self, level: Level, raw: Integers, words: WordIds, kept_histories: Mask, kept_words: Mask) -> Mask:
        """For an order from 2 up. Only a list of words can drop the history or the word of a frequent row."""
        keep: Mask = raw > self.counts[level.order - 1]
        if self.words is not None:
            keep &= np.repeat(kept_histories, np.diff(level.starts)) & kept_words[words]
        return keep


def cutoffs_for(
    prune: int | Sequence[int] | None,
    max_ngrams: int | None,
    order: int,
    method: Method,
    words: Vocabulary | None = None,
) -> Cutoffs | None:
    """The last count given stands for the higher orders too. None if nothing is to be dropped."""
    given = [] if prune is None else list(prune) if isinstance(prune, (Sequence, np.ndarray)) else [prune]
    if not all(is_whole_number(each) and each >= 0 for each in given) or given != sorted(given):
        raise UsageError(
            f"{option('prune')} takes whole numbers from 0 that never decrease, such as 0,0,1, not {prune!r}"
        )
    if len(given) > order:
        raise UsageError(f"{option('prune')} has {len(given)} cut-offs, but the order is {order}")
    check_max_ngrams(max_ngrams)
    given += [given[-1] if given else 0] * (order - len(given))
    cutoffs = Cutoffs(tuple(map(int, given)), words) if any(given) or words else None
    if max_ngrams is not None:
        method.unseen_rule.require_normalized("prune to a size")
        if cutoffs:
            raise UsageError(f"give either {cutoffs.asked_by} or {option('max_ngrams')}, not both")
    if cutoffs and isinstance(method, Learned):
        raise UsageError(
            f"{method.name} also lists n-grams that have no count, so {cutoffs.asked_by} does not suit it; "
            f"give {option('max_ngrams')}, or limit the vocabulary"
        )
    if cutoffs and method.unseen_rule.factor == 0:
        raise UsageError(f"{method.name} has no back-off weight to take the mass that {cutoffs.asked_by} frees")
    return cutoffs


def check_max_ngrams(max_ngrams: int | None) -> None:
    if max_ngrams is not None:
        whole_number(max_ngrams, option("max_ngrams"))


def too_few_ngrams(max_ngrams: int, words: int) -> UsageError:
    return UsageError(
        f"{option('max_ngrams', max_ngrams)} is fewer than the model's {words:,} words; limit the vocabulary too"
    )
