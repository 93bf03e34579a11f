"""The beam search, compared with a search through every path."""

from functools import cache
from itertools import groupby, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tests.decoding.helpers import train

pytestmark = pytest.mark.kernels

WIDE = 10**6

SCHEMES = {
    "letters": ["<pad>", "|", "a", "b"],
    "sentencepiece": ["<pad>", "▁", "▁a", "b", "ab"],
    "wordpiece": ["[PAD]", "a", "ba", "##a", "##b"],
    "unspaced": ["<pad>", "山", "水"],
}


@cache
def all_readings(scheme, frames):
    """For each sequence of words, each path that spells it, with its words' first and last frames."""
    labels, readings = SCHEMES[scheme], {}
    for path in product(range(len(labels)), repeat=frames):
        runs = [(labels[column], list(run)) for column, run in groupby(range(frames), path.__getitem__) if column]
        if scheme == "unspaced":
            choices = product([True, False], repeat=len(runs))
        else:
            choices = [[name[0] != "#" if scheme == "wordpiece" else name[0] in "|▁" for name, _ in runs]]
        for starts in choices:
            words = [[]]
            for (name, run), is_start in zip(runs, starts, strict=True):
                words += [[]] * is_start
                if letters := name.lstrip("|▁#"):
                    words[-1] = [*words[-1], (letters, run)]
            timed = [("".join(text for text, _ in word), word[0][1][0], word[-1][1][-1]) for word in words if word]
            readings.setdefault(tuple(word for word, _, _ in timed), []).append((path, timed))
    return readings


def brute_force(model, scheme, logits, lm_weight, word_bonus, letter_cost):
    log_probs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    ranked = []
    for words, paths in all_readings(scheme, len(logits)).items():
        scores = log_probs[np.arange(len(logits)), [path for path, _ in paths]].sum(axis=1)
        lm_score = model.score(list(words))
        cost = letter_cost * sum(len(word) for word in words if word not in model.vocabulary)
        score = scores.max() + lm_weight * (lm_score - cost) + word_bonus * len(words)
        ranked.append((score, scores.max(), lm_score, paths[scores.argmax()][1]))
    return sorted(ranked, reverse=True)


def assert_as_brute_force(found, expected):
    assert [each.score for each in found] == pytest.approx([each[0] for each in expected[: len(found)]], abs=1e-4)
    by_words = {tuple(word for word, _, _ in each[3]): each for each in expected}  # as equal scores come in any order
    for each in found:
        *scores, words = by_words.pop(tuple(each.text.split()))
        assert [each.score, each.acoustic_score, each.lm_score] == pytest.approx(scores, abs=1e-4)
        assert list(each.words) == words


corpora = st.lists(st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=4), min_size=1, max_size=5)
weights = st.tuples(st.sampled_from([0, 0.7, 2.5]), st.sampled_from([-2, 0, 3]), st.sampled_from([0, 0.4, 5]))


@pytest.mark.parametrize("scheme", SCHEMES)
@settings(max_examples=30)
@given(corpora, st.integers(1, 3), st.sampled_from([1, 3, 4, 5]), weights, st.integers(0, 10**6))
def test_a_wide_beam_finds_the_best_paths(scheme, corpus, order, frames, weights, seed):
    if scheme == "unspaced":
        corpus = [[word.replace("a", "山").replace("b", "水") for word in line] for line in corpus]
    model, labels = train(corpus, order), SCHEMES[scheme]
    logits = np.random.default_rng(seed).normal(0, 3, (frames, len(labels)))
    decoder = tg.Decoder(model, labels, WIDE, *weights[:2], letter_cost=weights[2])
    expected = brute_force(model, scheme, logits, *weights)
    assert_as_brute_force([decoder.decode(logits)], expected)
    assert_as_brute_force(ten := decoder.nbest(logits, 10), expected)
    assert len(ten) == min(10, len(expected))


@pytest.mark.parametrize("scheme", ["letters", "sentencepiece"])
@settings(max_examples=20)
@given(corpora, corpora, weights, st.integers(0, 10**6))
def test_phrases_are_searched_as_their_mixture(scheme, corpus, phrases, weights, seed):
    model, labels = train(corpus), SCHEMES[scheme]
    mixture = tg.Mixture([model, train(phrases, 3, closed_vocab=True)], [0.8, 0.2])
    logits = np.random.default_rng(seed).normal(0, 3, (5, len(labels)))
    expected = brute_force(mixture, scheme, logits, *weights)
    decoder = tg.Decoder(model, labels, WIDE, *weights[:2], letter_cost=weights[2], phrase_weight=0.2)
    assert_as_brute_force(decoder.nbest(logits, 5, phrases=map(" ".join, phrases)), expected)
    direct = tg.Decoder(mixture, labels, WIDE, *weights[:2], letter_cost=weights[2])
    assert_as_brute_force(direct.nbest(logits, 5), expected)
