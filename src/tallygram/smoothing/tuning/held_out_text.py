"""Choosing the sentences to tune on, in a way that depends on their content alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.ngrams.storage.segments import gather, ranges
from tallygram.runtime.arrays import Integers, WordIds
from tallygram.text.encode import KeptText
from tallygram.text.unknown_rate import UnknownRate
from tallygram.text.words.vocabulary import Vocabulary

MOST_TOKENS = 250_000  # far more than a few dozen parameters need; fewer above order 5, to bound the memory
_SET_ASIDE_SHARE = 0.1


@dataclass(frozen=True)
class HeldOutText:
    ids: WordIds  # sentences with their markers
    is_counted: bool = False  # set aside from the training text, so its own counts must be taken out
    observations: dict[object, Any] | None = None  # a cache, for tuning many methods on the same counts
    unknown_rate: UnknownRate | None = None  # of the whole text, if the user gave it

    @classmethod
    def of(cls, text: KeptText, vocabulary: Vocabulary, order: int) -> "HeldOutText":
        """As much of a held-out text as tuning needs."""
        ids = Sampler.of(vocabulary, order).sample(text.ids(vocabulary))
        return cls(ids, unknown_rate=text.unknown_rate(vocabulary))


@dataclass(frozen=True)
class Sampler:
    """Picks about `tokens` tokens: the sentences with the lowest hashes, so copies of one stay together."""

    word_hashes: WordIds
    start_id: int
    tokens: int

    @classmethod
    def of(cls, vocabulary: Vocabulary, order: int, training_tokens: int | None = None) -> "Sampler":
        """For a held-out text or, given its size, for a training text to set some aside from."""
        tokens = cls.most_tokens(order)
        if training_tokens is not None:
            tokens = min(tokens, int(_SET_ASIDE_SHARE * training_tokens))
        bits = vocabulary.table.heads() * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xC2B2AE3D27D4EB4F)
        return cls((bits >> np.uint64(32)).astype(np.uint32).view(np.int32), vocabulary.start_id, tokens)

    @staticmethod
    def most_tokens(order: int) -> int:
        return MOST_TOKENS * 5 // max(5, order)

    def sample(self, blocks: Iterable[WordIds]) -> WordIds:
        """From blocks of whole sentences, however they are cut. A sample of samples is the sample of the whole."""
        chosen: WordIds = np.empty(0, np.int32)
        waiting: list[WordIds] = []
        for block in blocks:
            waiting.append(block)
            if sum(map(len, waiting)) > 4 * self.tokens:
                chosen, waiting = self._lowest(np.concatenate([chosen, *waiting])), []
        return self._lowest(np.concatenate([chosen, *waiting]))

    def hashes(self, ids: WordIds, starts: Integers) -> WordIds:
        """One for each sentence, given where they start."""
        hashes: WordIds = np.add.reduceat(gather(self.word_hashes, ids), starts, dtype=np.int32)
        return hashes

    def _lowest(self, ids: WordIds) -> WordIds:
        starts: Integers = np.flatnonzero(ids == self.start_id)
        if not len(starts):
            return ids
        lengths = np.diff(starts, append=len(ids))
        hashes = self.hashes(ids, starts)
        ranking = np.argsort(hashes)
        last = min(int(np.searchsorted(np.cumsum(lengths[ranking]), self.tokens)), len(starts) - 1)
        kept = np.flatnonzero(hashes <= hashes[ranking[last]])
        kept = kept[np.argsort(hashes[kept], kind="stable")]
        limit = max(2 * self.tokens, 1000)  # against one huge line, or countless copies of one
        kept = kept[: int(np.searchsorted(np.cumsum(lengths[kept]), limit)) + 1]
        return gather(ids, ranges(starts[kept], np.minimum(lengths[kept], limit))[:limit])
