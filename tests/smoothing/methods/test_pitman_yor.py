"""The Pitman-Yor sampler, against Kneser-Ney and against exact posteriors."""

import itertools
import math

import numpy as np
import pytest

import tallygram as tg
from tests.helpers import (
    saved,
    zipf_sentences,
)


def test_pitman_yor_with_one_table_and_no_strength_is_kneser_ney():
    counts = tg.count(zipf_sentences(300), 3)
    sampled, plain = (tg.estimate(counts, m) for m in (tg.PitmanYor(0.7, 0, sweeps=0), tg.KneserNey(0.7)))
    assert sampled.score_batch(zipf_sentences(50, seed=1)) == pytest.approx(
        plain.score_batch(zipf_sentences(50, seed=1))
    )


@pytest.mark.kernels
def test_pitman_yor_follows_its_seed():
    counts = tg.count(zipf_sentences(200), 3)
    first, again, other = (tg.estimate(counts, tg.PitmanYor(sweeps=6, seed=seed)) for seed in (1, 1, 2))
    assert saved(first) == saved(again)
    assert first.score("w0 w1") != other.score("w0 w1")


def test_pitman_yor_samples_the_exact_posterior():
    """Small enough to list every seating of both levels with its probability."""
    d, s, table = 0.5, 1.0, {("a", "a"): 4, ("a", "b"): 2, ("b", "a"): 3}

    def seatings(customers, tables):  # generalised Stirling numbers
        if not customers or not tables:
            return customers == tables
        return seatings(customers - 1, tables - 1) + (customers - 1 - d * tables) * seatings(customers - 1, tables)

    def restaurant(*dishes):
        opened = math.prod(s + d * i for i in range(sum(t for _, t in dishes)))
        return (
            opened
            / math.prod(s + i for i in range(sum(c for c, _ in dishes)))
            * math.prod(seatings(*x) for x in dishes)
        )

    states, weights = [], []
    for aa, ab, ba in itertools.product(range(1, 5), range(1, 3), range(1, 4)):
        for a, b in itertools.product(range(1, aa + ba + 1), range(1, ab + 1)):
            states.append((aa, ab, ba, a, b))
            upper = restaurant((4, aa), (2, ab)) * restaurant((3, ba))
            weights.append(upper * restaurant((aa + ba, a), (ab, b)) / 4 ** (a + b))  # a, b, <unk> and </s>
    aa, ab, ba, a, b = np.average(states, axis=0, weights=weights)
    unigram = (ab - d * b + (s + d * (a + b)) / 4) / (s + aa + ab + ba)

    model = tg.estimate(tg.Counts.from_table(table), tg.PitmanYor(d, s, sweeps=10_000))
    assert model.prob("b") == pytest.approx(unigram, rel=0.02)
    assert model.prob("b", after="b") == pytest.approx((s + d * ba) * unigram / (s + 3), rel=0.02)
    assert model.prob("b", after="a") == pytest.approx((2 - d * ab + (s + d * (aa + ab)) * unigram) / (s + 6), rel=0.02)


def test_pitman_yor_recovers_the_discount_of_its_own_process():
    generator, d, s, sizes = np.random.default_rng(0), 0.6, 2.0, np.zeros(20_000)
    tables = 0
    for _ in sizes:
        weights = np.append(sizes[:tables] - d, s + d * tables)
        table = int(np.cumsum(weights).searchsorted(generator.random() * weights.sum()))
        sizes[table], tables = sizes[table] + 1, max(tables, table + 1)
    seen = {f"w{number}": int(size) for number, size in enumerate(sizes[:tables])}
    # With so many words a table hardly ever draws a word again, as in the process above.
    counts = tg.Counts.from_table(seen).with_vocabulary([f"w{number}" for number in range(200_000)])
    assert tg.estimate(counts, "pitman-yor").method["discount"][0] == pytest.approx(d, abs=0.04)
