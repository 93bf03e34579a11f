"""The grids of a model of few symbols give what the search gives."""

import random
from dataclasses import replace

import numpy as np
import pytest

import tallygram as tg
from tallygram.ngrams.grid import grids_of
from tallygram.ngrams.search import GRID_SEARCH
from tallygram.scoring.model import engine_of
from tests.helpers import quietly, zipf_sentences

pytestmark = pytest.mark.kernels


def symbols(seed, lines):
    """Twenty common ones, and 260 rare ones that come first in the vocabulary and all follow `c0`."""
    generator = random.Random(seed)
    common, rare = [f"c{number}" for number in range(20)], [f"a{number}" for number in range(260)]
    return [
        " ".join([*generator.choices(common, k=60), "c0", generator.choice(rare), generator.choice(common)])
        for _ in range(lines)
    ]


@pytest.fixture(scope="module")
def model():
    return quietly(tg.train, symbols(0, 3000), 5)


def test_scores_are_those_of_the_search(model):
    grids = grids_of(engine_of(model).layout.trie)
    assert len(grids) == 3
    after_c0 = grids[0].cells.reshape(len(model.vocabulary), -1)[model.vocabulary.id("c0")]
    assert after_c0[grids[0].columns[model.vocabulary.id("c1")]] == GRID_SEARCH  # its place does not fit a byte
    lines = [*symbols(1, 200), "c1 new c2 a1 a2 c0 c1", ""]
    ids, _, _ = engine_of(model).word_table.encode("\n".join(lines).encode(), False, mark_unlisted=True)
    log_probs, orders = engine_of(model).scorer.score_ids(ids)
    assert set(orders.tolist()) == {1, 2, 3, 4, 5}
    assert np.array_equal([log_probs, orders], engine_of(model).scorer.score_ids(ids, step_by_step=True))

    states = [model.start()] * 200
    for words in zip(*map(str.split, lines[:200]), strict=True):
        expected = list(map(model.advance, states, words))
        log_probs, states = model.advance_batch(states, words)
        assert list(zip(log_probs, states, strict=True)) == expected


def test_a_model_of_words_has_none():
    assert not grids_of(engine_of(quietly(tg.train, zipf_sentences(3000, words=900), 2)).layout.trie)


@pytest.mark.parametrize(("column", "value"), [("words", -1), ("words", 10**6), ("children", -1), ("children", 2**30)])
def test_damaged_rows_get_none(model, column, value):
    trie = engine_of(model).layout.trie
    columns = [each.copy() for each in getattr(trie, column)]
    columns[2 if column == "words" else 1][7] = value
    assert len(grids_of(replace(trie, **{column: tuple(columns)}))) == 1
