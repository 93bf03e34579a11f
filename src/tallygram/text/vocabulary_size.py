"""Estimating what a vocabulary would cost, in a small and fixed amount of memory."""

from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Bytes
from tallygram.runtime.budget import vocabulary_bytes
from tallygram.runtime.parallel import blocks_by_size
from tallygram.text.vocabulary import unpack

_SAMPLE_WORDS = 1 << 15  # the relative standard error is at most 1 / sqrt(this), or 0.6%
_BLOCK_BYTES = 1 << 17  # of text, whose words become Python objects together


class VocabularySize:
    """The cost of the distinct words among all those added, by priority sampling (Duffield, Lund and Thorup, 2007).

    A word's rank is its hash, as a number from 0 to 1, divided by its cost. The sample is the words of lowest rank,
    so it depends on neither repeats nor order. If t is the lowest rank left out, a word is in the sample with
    probability min(1, cost * t), and so stands for max(cost, 1 / t) bytes.
    """

    def __init__(self) -> None:
        self._ranks, self._costs = np.empty(0), np.empty(0, np.int64)

    def add(self, text: Bytes, offsets: NDArray[np.int64]) -> None:
        """Take packed words."""
        for block in blocks_by_size(offsets[1:], _BLOCK_BYTES):
            edges = offsets[block.start : block.stop + 1]
            words = unpack(text[edges[0] : edges[-1]], edges - edges[0])
            costs = vocabulary_bytes(1, np.diff(edges))
            ranks = _uniform_hashes(words) / costs
            is_low = ranks < self._threshold
            ranks, first = np.unique(np.append(self._ranks, ranks[is_low]), return_index=True)
            self._ranks = ranks[: _SAMPLE_WORDS + 1]
            self._costs = np.append(self._costs, costs[is_low])[first[: _SAMPLE_WORDS + 1]]

    @property
    def bytes(self) -> int:
        """As `vocabulary_bytes` would give. Exact while the sample holds every word."""
        return int(np.maximum(self._costs[:_SAMPLE_WORDS], 1 / self._threshold).sum())

    @property
    def _threshold(self) -> float:
        return float(self._ranks[_SAMPLE_WORDS]) if len(self._ranks) > _SAMPLE_WORDS else np.inf


def _uniform_hashes(words: list[bytes]) -> NDArray[np.float64]:
    """From 0 to 1. A CRC is linear, so its bits are mixed lest similar words get related values."""
    bits = np.fromiter(map(crc32, words), np.uint64, len(words)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xC2B2AE3D27D4EB4F)
    hashes: NDArray[np.float64] = bits / 2.0**64
    return hashes
