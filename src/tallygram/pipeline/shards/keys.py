"""N-grams as byte strings that sort as their word ids do, so that NumPy can merge and search them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Integers, WordIds

Keys: TypeAlias = NDArray[np.bytes_]

SPARE_KEYS = 8  # the kernels move eight bytes at a time, so the arrays that they get must go on past their last key


@dataclass(frozen=True)
class KeyCode:
    vocabulary_size: int

    @property
    def width(self) -> int:
        """Bytes for each word."""
        return max(1, ((self.vocabulary_size - 1).bit_length() + 7) // 8)

    def pack(self, ngrams: Sequence[Integers] | Integers) -> Keys:
        """From one array of words for each place."""
        data = np.empty((len(ngrams[0]), len(ngrams) * self.width), np.uint8)
        for place, words in enumerate(ngrams):
            for byte in range(self.width):
                data[:, place * self.width + byte] = words >> 8 * (self.width - 1 - byte)
        return _as_keys(data)

    def words_at(self, keys: Keys, place: int) -> WordIds:
        data = as_bytes(keys)[:, place * self.width :]
        words = np.zeros(len(keys), np.int32)
        for byte in range(self.width):
            words = words << 8 | data[:, byte]
        return words

    def prefixes(self, keys: Keys) -> Keys:
        return keys.astype(f"S{keys.itemsize - self.width}")

    def suffixes(self, keys: Keys) -> Keys:
        return _as_keys(np.ascontiguousarray(as_bytes(keys)[:, self.width :]))


def joined(first: Keys, rest: Keys) -> Keys:
    pairs = np.empty(len(first), [("first", first.dtype), ("rest", rest.dtype)])
    pairs["first"], pairs["rest"] = first, rest
    return pairs.view(f"S{pairs.itemsize}")


def find(keys: Keys, wanted: Keys) -> Integers:
    """The place of each wanted key among sorted ones, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    places = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, places, -1)


def as_bytes(keys: Keys) -> NDArray[np.uint8]:
    return keys.view(np.uint8).reshape(len(keys), keys.itemsize)


def _as_keys(data: NDArray[np.uint8]) -> Keys:
    return data.view(f"S{data.shape[1]}").reshape(len(data))
