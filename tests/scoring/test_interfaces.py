"""What the scorer, the layouts and `Method` promise to the code that builds on them."""

from dataclasses import dataclass

import numpy as np
import pytest

import tallygram as tg
from tallygram.scoring.model import engine_of
from tallygram.scoring.next_word.prediction import Predictor
from tests.helpers import loaded, quietly, saved, sharded, trained, zipf_sentences

TEXT, QUERIES = zipf_sentences(1500), zipf_sentences(60, words=350, seed=1)


@pytest.mark.kernels
@pytest.mark.parametrize("method", ["modified-kneser-ney", "stupid-backoff", "add-k"])
@pytest.mark.parametrize("compact", [False, True])
def test_the_ways_that_any_scorer_has_agree_with_the_fast_ones(method, compact):
    model = loaded(saved(quietly(tg.train, TEXT, 4, method, min_count=8), compact=compact))
    ids, _, _ = engine_of(model).word_table.encode("\n".join(QUERIES).encode(), False, mark_unlisted=True)
    for fast, slow in zip(
        engine_of(model).scorer.score_ids(ids), engine_of(model).scorer.score_ids(ids, step_by_step=True), strict=True
    ):
        assert np.array_equal(fast, slow)
    state = model.advance(model.start(), "w0")[1]
    assert Predictor(engine_of(model).scorer, engine_of(model).predictor.spellings).distribution(
        state
    ) == pytest.approx(model.distribution(state), rel=1e-6)


@dataclass(frozen=True)
class Half(tg.Method):
    counts = "continuation"

    def shares(self, histories):
        return tg.Shares(histories.count / histories.spread(2 * histories.total), np.full(len(histories.total), 0.5))


def test_a_method_from_outside_works_everywhere():
    model = tg.train(TEXT, 3, Half(), prune=[0, 0, 1])
    assert model.check().ok
    with sharded(1000):
        assert trained(TEXT, method=Half(), prune=[0, 0, 1]) == saved(model)
    assert tg.explain(TEXT, "w1", "w0 w0", method=Half()).methods[0].prob == pytest.approx(
        tg.train(TEXT, 3, Half()).prob("w1", "w0 w0")
    )


def test_an_option_is_spelt_as_its_user_wrote_it(cli):
    with pytest.raises(tg.UsageError, match=r"^max_vocab= must be"):
        tg.train(TEXT, max_vocab=0)
    assert "error: --max-vocab must be" in cli("train", "corpus.txt", "--max-vocab", 0, "-o", "m").err
