"""How many distinct n-grams a text has, from a small sample of them, before any memory goes into counting them."""

import math

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime import parallel
from tallygram.text.encode import Encoder
from tallygram.text.held_ids import HeldBlock
from tallygram.text.words.vocabulary import START
from tallygram.text.words.word_table import word_hashes

_SAMPLE_SIZE = 1 << 16  # for each order, if no two n-grams are alike
_STANDARD_ERRORS = 5
_FACTOR = np.uint64(0x9E3779B97F4A7C15)


def most_ngrams(encoder: Encoder, order: int) -> list[int]:
    """For each order, a bound on the distinct n-grams of up to that order in the text that the encoder holds.

    An n-gram is in the sample if its hash is low, however often it occurs. One that would reach back past the start
    of its sentence has the hash of the shorter one that stops there.
    """
    tables = {key: (word_hashes(*table.columns()), table.id(START.encode())) for key, table in encoder.tables.items()}
    share = min(1, _SAMPLE_SIZE / max(1, sum(len(block) for _, block in encoder.held)))
    limit = np.uint64(int(share * (2**64 - 2**12)))

    def sample(held: tuple[int, HeldBlock]) -> list[NDArray[np.uint64]]:
        (of_words, start_id), ids = tables[held[0]], held[1].ids()
        words, factors = of_words.take(ids), np.where(ids == start_id, np.uint64(0), _FACTOR)
        hashes, before, samples = words.copy(), np.zeros_like(words), []
        for _ in range(order):
            samples.append(np.unique(hashes[np.flatnonzero(hashes <= limit)]))
            np.multiply(hashes[:-1], factors[1:], out=before[1:])
            np.add(before, words, out=hashes)
        return samples

    samples, found, bounds = parallel.run(sample, encoder.held), np.empty(0, np.uint64), []
    for k in range(order):
        found = np.unique(np.concatenate([found, *(each[k] for each in samples)]))
        margin = _STANDARD_ERRORS * (math.sqrt(len(found)) + _STANDARD_ERRORS) if share < 1 else 0
        bounds.append(math.ceil((len(found) + margin) / share))
    return bounds
