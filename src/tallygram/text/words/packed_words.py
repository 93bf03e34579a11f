"""Distinct words in three arrays, which take a fraction of the memory of a table or of Python's strings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Bytes, Integers
from tallygram.text.words._packed import SORT_STEP, copy_words, fill_short_hashes, fill_sort_keys


@dataclass(frozen=True)
class PackedWords:
    """None is empty."""

    text: Bytes
    offsets: NDArray[np.int64]  # between the words, which need not start where the text does
    counts: Integers  # how often each was seen; empty where that is not needed

    @classmethod
    def joined(cls, parts: Sequence["PackedWords"]) -> "PackedWords":
        text = np.concatenate([part.text[part.offsets[0] : part.offsets[-1]] for part in parts])
        lengths = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
        return cls(text, np.cumsum(lengths, dtype=np.int64), np.concatenate([part.counts for part in parts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def select(self, ids: Integers) -> "PackedWords":
        """The words with these ids, in this order."""
        ids, offsets = ids.astype(np.int64, copy=False), np.zeros(len(ids) + 1, np.int64)
        np.cumsum(self.offsets[1:][ids] - self.offsets[ids], out=offsets[1:])
        copy_words(self.text, self.offsets, ids, text := np.empty(offsets[-1], np.uint8))
        return PackedWords(text, offsets, self.counts[ids] if len(self.counts) else self.counts)

    def short_hashes(self) -> NDArray[np.uint16]:
        fill_short_hashes(self.text, self.offsets, hashes := np.empty(len(self), np.uint16))
        return hashes

    def sort_keys(self, ids: Integers, skipped: int = 0) -> NDArray[np.uint64]:
        """Numbers that sort as these words do from their byte `skipped` on, but that are equal if a few bytes are."""
        fill_sort_keys(self.text, self.offsets, ids, skipped, keys := np.empty(len(ids), np.uint64))
        return keys

    def in_byte_order(self, ids: Integers) -> Integers:
        """Sorts a few bytes at a time, and goes on only with the words that are tied so far."""
        keys = self.sort_keys(ids)
        ranking = np.argsort(keys)
        ids, keys = ids[ranking], keys[ranking]
        places, is_new, skipped = np.arange(len(ids)), np.append(True, keys[1:] != keys[:-1]), 0
        while len(tied := np.flatnonzero(~(is_new & np.append(is_new[1:], True)))):
            places, is_new, skipped = places[tied], is_new[tied], skipped + SORT_STEP
            keys = self.sort_keys(ids[places], skipped)
            ranking = np.argsort(keys)
            ranking = ranking[np.argsort(np.cumsum(is_new)[ranking] * len(ranking) + np.arange(len(ranking)))]
            ids[places], keys = ids[places[ranking]], keys[ranking]
            is_new[1:] |= keys[1:] != keys[:-1]
        return ids

    def most_frequent(self, size: int) -> "PackedWords":
        """Ties go to the word that sorts first. If any word is left out, the one that only just stays comes last."""
        if len(self) <= size:
            return self
        least = np.partition(self.counts, -size)[-size]
        above, tied = np.flatnonzero(self.counts > least), self.in_byte_order(np.flatnonzero(self.counts == least))
        return self.select(np.concatenate([above, tied[: size - len(above)]]))


NO_COUNTS = np.empty(0, np.int64)
NO_WORDS = PackedWords(np.empty(0, np.uint8), np.zeros(1, np.int64), NO_COUNTS)
