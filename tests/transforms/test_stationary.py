"""The probabilities of n-grams in a model's own text, on which pruning relies."""

import itertools

import numpy as np
import pytest

import tallygram as tg
from tallygram.ngrams.storage.store import Store
from tallygram.scoring.model import engine_of
from tallygram.transforms import stationary
from tests.helpers import (
    quietly,
)

pytestmark = pytest.mark.kernels


def test_history_probabilities_are_those_of_the_models_own_text(monkeypatch):
    """Against the exact stationary distribution of the chain over all pairs of words."""
    monkeypatch.setattr(stationary, "_ITERATIONS", 60)
    model = quietly(tg.train, ["a b a", "b b c a", "c", "a b c"], 3, closed_vocab=True)
    states = [("<s>",), *itertools.product(["<s>", *"abc"], "abc")]
    moves = np.zeros((len(states), len(states)))
    for (row, state), word in itertools.product(enumerate(states), [*"abc", "</s>"]):
        moves[row, 0 if word == "</s>" else states.index((state[-1], word))] += model.prob(word, list(state))
    exact = dict(zip(states, np.linalg.matrix_power(moves, 200)[0], strict=True))

    columns = engine_of(model).layout
    found = stationary.ngram_probabilities(columns, columns.trie.suffixes(), Store())[1]
    pairs = [tuple(model.vocabulary[word] for word in pair) for pair in columns.trie.ngrams(2, slice(0, len(found))).T]
    assert {
        pair: pytest.approx(p, rel=1e-3) for pair, p in zip(pairs, found, strict=True) if pair in exact
    }.items() <= exact.items()
    bigram = tg.prune(model, order=2)
    after_b = sum(p * model.prob("c", list(state)) for state, p in exact.items() if state[-1] == "b")
    assert bigram.prob("c", "b") == pytest.approx(
        after_b / sum(p for state, p in exact.items() if state[-1] == "b"), rel=1e-3
    )
