"""The trials, curves, splits and confidence intervals of `compare`."""

import pytest

import tallygram as tg
from tallygram.smoothing.methods.registry import as_method
from tallygram.smoothing.tuning.tunable import can_tune
from tests.helpers import SENTENCES, quietly, saved
from tests.smoothing.tuning.test_tuning import DEV, TRAINING, chain_sentences


@pytest.fixture(scope="module")
def comparison():
    return quietly(
        tg.compare, TRAINING, dev=DEV, test=chain_sentences(500, 2), orders=[2, 3], curve=True, max_vocab=300
    )


def test_compare_agrees_with_train_and_perplexity(comparison):
    assert len(comparison.trials) == 18
    for trial in comparison.trials:
        tuned = can_tune(as_method(trial.method))
        model = quietly(tg.train, TRAINING, trial.order, trial.method, dev=DEV if tuned else None, max_vocab=300)
        assert (trial.ngrams, trial.parameters) == (sum(model.ngrams), model.method)
        assert trial.bytes == pytest.approx(len(saved(model)), abs=3000)
        if trial.method != "stupid-backoff":
            assert trial.perplexity == pytest.approx(model.evaluate(chain_sentences(500, 2)).perplexity, rel=1e-9)


def test_more_text_helps(comparison):
    curve = [trial for trial in comparison.curve if trial.method == "modified-kneser-ney"]
    assert [trial.training_tokens / curve[-1].training_tokens for trial in curve] == pytest.approx(
        [1 / 16, 1 / 8, 1 / 4, 1 / 2, 1], rel=0.25
    )
    assert sorted((trial.perplexity for trial in curve), reverse=True) == [trial.perplexity for trial in curve]
    low, high = comparison.difference(curve[0], curve[-1])
    assert 0 < low < curve[0].perplexity - curve[-1].perplexity < high


def test_the_bootstrap_tells_real_differences_from_noise():
    methods = [tg.KneserNey(0.75), tg.KneserNey(0.75, singleton_discount=0.7500001), tg.AddK(1)]
    result = tg.compare(TRAINING, methods=methods, orders=[2])
    best, twin, laplace = result.trials
    low, high = result.difference(twin, best)
    assert abs(high - low) < 1e-3  # paired, so the variation of the text cancels
    low, high = result.difference(laplace, best)
    assert 0 < low < laplace.perplexity - best.perplexity < high
    few = tg.compare(TRAINING, test=DEV[:4], methods=["kneser-ney", "absolute-discounting"], orders=[2])
    assert few.gaps()[1][0] < 0 < few.gaps()[1][1]


def test_its_own_split_is_seeded_and_keeps_copies_together():
    def split(text, seed):
        return quietly(tg.compare, text, methods="witten-bell", orders=[3], seed=seed)

    first, again, other, doubled = (
        split(TRAINING, 1),
        split(TRAINING[::-1], 1),
        split(TRAINING, 2),
        split(TRAINING * 2, 1),
    )
    assert first.trials[0].perplexity == pytest.approx(again.trials[0].perplexity) != other.trials[0].perplexity
    assert first.test_tokens / first.trials[0].training_tokens == pytest.approx(1 / 8, rel=0.25)
    assert (doubled.test_tokens, doubled.trials[0].ngrams) == (2 * first.test_tokens, first.trials[0].ngrams)


def test_warnings_come_once_and_point_at_the_callers_line():
    methods = ["kneser-ney", "modified-kneser-ney"]
    with pytest.warns(tg.TallygramWarning) as compared:
        tg.compare(SENTENCES, dev=SENTENCES, test=SENTENCES, methods=methods, orders=[2, 3], threads=2)
    assert sum("part of the training text" in str(each.message) for each in compared) == 1
    with pytest.warns(tg.TallygramWarning) as trained:
        tg.train(["a b"])
    assert {each.filename for each in [*compared, *trained]} == {__file__}
