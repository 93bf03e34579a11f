"""Count cut-offs, with KenLM's meaning.

An n-gram seen no more often than its order's cut-off is dropped. Discounts and totals come from all the
counts, and what a dropped n-gram would have kept goes to its history's back-off weight.
"""

from collections.abc import Sequence

import numpy as np

from tallygram.arrays import Integers, Mask
from tallygram.counting.counts import Counts
from tallygram.errors import UsageError
from tallygram.smoothing.method import Method
from tallygram.text.vocabulary import Vocabulary
from tallygram.trie.select import add_prefixes_and_suffixes


def cutoffs_for(
    prune: int | Sequence[int] | None, max_ngrams: int | None, order: int, method: Method
) -> tuple[int, ...]:
    """One for each order, the last given standing for the higher ones; or none, if all are 0."""
    given = [] if prune is None else list(prune) if isinstance(prune, (Sequence, np.ndarray)) else [prune]
    if not all(isinstance(each, (int, np.integer)) and each >= 0 for each in given) or given != sorted(given):
        raise UsageError(f"--prune takes whole numbers from 0 that never decrease, such as 0,0,1, not {prune!r}")
    if len(given) > order:
        raise UsageError(f"--prune has {len(given)} cut-offs, but the order is {order}")
    check_max_ngrams(max_ngrams)
    if max_ngrams is not None:
        method.unseen_rule.require_normalized("prune to a size")
        if any(given):
            raise UsageError("give either --prune or --max-ngrams, not both")
    if not any(given):
        return ()
    if method.unseen_rule.factor == 0:
        raise UsageError(f"{method.name} has no back-off weight to take the mass that --prune frees")
    return tuple(int(each) for each in given + given[-1:] * (order - len(given)))


def kept_words(vocabulary: Vocabulary, raw: Integers, cutoffs: tuple[int, ...]) -> Mask:
    kept = raw > cutoffs[0] if cutoffs and cutoffs[0] else np.ones(len(raw), bool)
    kept[[vocabulary.start_id, vocabulary.end_id, vocabulary.unknown_id]] = True
    return kept


def kept_rows(counts: Counts, cutoffs: tuple[int, ...]) -> list[Mask]:
    keeps = [kept_words(counts.vocabulary, counts.columns[0], cutoffs)]
    keeps += [raw > cutoff for raw, cutoff in zip(counts.columns[1:], cutoffs[1:], strict=True)]
    add_prefixes_and_suffixes(counts.trie, counts.suffixes, keeps)  # only a table's counts can lack them
    return keeps


def check_max_ngrams(max_ngrams: int | None) -> None:
    if max_ngrams is not None and not (isinstance(max_ngrams, (int, np.integer)) and max_ngrams >= 1):
        raise UsageError(f"--max-ngrams must be a whole number from 1, not {max_ngrams!r}")


def too_few_ngrams(max_ngrams: int, words: int) -> UsageError:
    return UsageError(
        f"--max-ngrams {max_ngrams:,} is fewer than the model's {words:,} words; limit the vocabulary too"
    )
