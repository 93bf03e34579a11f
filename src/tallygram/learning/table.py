"""The list of n-grams, with what the text says about each. The features are worked out from it, block by block.

Its logarithms are natural ones in 16-bit fixed point, since a model may have a hundred million rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.learning._loops import add_spaced
from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.storage.store import Store
from tallygram.ngrams.trie import Trie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Floats, Integers, WordIds
from tallygram.runtime.lazy import cached_property
from tallygram.runtime.parallel import blocks
from tallygram.smoothing.level import counts_of_counts, levels_of
from tallygram.smoothing.methods.modified_kneser_ney import FALLBACK, closed_form

Singles: TypeAlias = NDArray[np.float32]
PackedLogs: TypeAlias = NDArray[np.int16]

_LOG_STEP = np.float32(1 / 512)
_LOG_LIMIT = 63  # 16 bits hold just over this many units of 512 steps
_BURST_TOKENS = 1000  # an occurrence this far after the last one counts a half


def pack(logs: NDArray[Any]) -> PackedLogs:
    packed: PackedLogs = np.rint(np.clip(logs, -_LOG_LIMIT, _LOG_LIMIT) / _LOG_STEP).astype(np.int16)
    return packed


def unpack(logs: PackedLogs) -> Singles:
    return np.multiply(logs, _LOG_STEP, dtype=np.float32)


@dataclass(frozen=True)
class ListedOrder:
    """The n-grams of one order. For one that was never seen, `count`, `repeats` and `spacing` are 0."""

    word: WordIds
    starts: Integers  # where each history's rows start
    suffix: Integers  # each row's place in the order below; a unigram's is its word
    discounts: Floats  # modified Kneser-Ney's D, for the counts 0, 1, 2, and 3 or more
    count: Integers  # c, the count that Kneser-Ney smooths
    repeats: PackedLogs  # ln(raw count / c)
    spacing: PackedLogs  # ln(F / raw count), where F counts an occurrence less the sooner it follows the last one
    # Growing fills in these two.
    kneser_ney: PackedLogs = field(default_factory=lambda: np.empty(0, np.int16))  # ln P(w | h), below the top order
    by_class: Sequence[PackedLogs] = ()  # ln Q(w | h), for each class model

    def discount(self, count: Integers) -> Floats:
        return self.discounts.take(count, mode="clip")


@dataclass(frozen=True)
class NgramList:
    orders: list[ListedOrder]  # from the unigrams up
    frequency: Integers  # each word's raw count
    uniform: Floats  # the order below the unigrams
    unseen_mass: float | None = None  # for the words that were never seen; None for that in `kneser_ney_unigrams`

    @property
    def trie(self) -> Trie:
        return Trie(tuple(each.word for each in self.orders), tuple(each.starts for each in self.orders[1:]))

    @cached_property
    def kneser_ney_unigrams(self) -> Floats:
        count = self.orders[0].count
        discount = self.orders[0].discount(count)
        probs: Floats = (count - discount + discount.sum() * self.uniform) / count.sum(dtype=np.int64)
        return probs


def seen_ngrams(counts: CountTrie, text: WordIds) -> Iterator[ListedOrder]:
    """Each order of the counts of this text."""
    levels, rows = levels_of(counts, Store(), continuation=True, keep_raw=True), text
    for level, words in zip(levels, counts.trie.words, strict=True):
        if level.order > 1:
            rows = _rows_after(counts.trie, level.order, rows, text)
        raw, spaced = counts.columns[level.order - 1], _spaced_counts(rows, len(words))
        discounts = np.array([0, *(closed_form(counts_of_counts(level.count)) or FALLBACK)])
        repeats, spacing = _log_ratio(raw, level.count), _log_ratio(spaced, raw)
        yield ListedOrder(words[:], level.starts, level.suffix, discounts, level.count, repeats, spacing)


def _rows_after(trie: Trie, order: int, shorter: Integers, text: WordIds) -> Integers:
    """One step of `Trie.rows_along`, on all threads."""
    parts = parallel.run(lambda part: trie.follow(order, shorter[part], text[1:][part]), blocks(len(text) - 1))
    return np.concatenate([np.full(1, -1, parts[0].dtype), *parts])


def _spaced_counts(rows: Integers, size: int) -> Singles:
    last, spaced = np.zeros(size, np.int64), np.zeros(size, np.float32)
    for block in blocks(len(rows), 1):  # the text's first id only marks its start
        add_spaced(rows[block], block.start, _BURST_TOKENS, last, spaced)
    return spaced


def _log_ratio(top: NDArray[Any], bottom: NDArray[Any]) -> PackedLogs:
    result = np.empty(len(top), np.int16)

    def fill(block: slice) -> None:
        result[block] = pack(np.log(np.maximum(top[block], 1) / np.maximum(bottom[block], 1), dtype=np.float32))

    parallel.run(fill, blocks(len(top)))
    return result
