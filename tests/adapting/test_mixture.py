"""Live mixtures: the weighted sum of their parts, with every query of a model."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.scoring.model import engine_of
from tests.helpers import SENTENCES, messages, quietly, reloaded, saved, zipf_sentences
from tests.strategies import corpora, queries

pytestmark = pytest.mark.kernels

GENERAL = zipf_sentences(1500, words=1500)
DOMAIN = [line.replace("w1", "v1") for line in zipf_sentences(300, seed=1)]
KINDS = {
    "plain": lambda text, order: tg.train(text, order),
    "limited": lambda text, order: tg.train(text, order, "katz", max_vocab=2),
    "add-k": lambda text, order: tg.train(text, order, "add-k"),
    "probing": lambda text, order: reloaded(tg.train([[w.rstrip("\0") for w in s] for s in text], order), "m.bin"),
    "mixture": lambda text, order: tg.Mixture([tg.train(text, order), tg.train(["c d"], 2)], [0.9, 0.1]),
}
parts = st.lists(
    st.tuples(corpora, st.integers(1, 4), st.sampled_from(list(KINDS)), st.integers(1, 5)), min_size=2, max_size=3
)


@pytest.fixture(scope="module")
def live():
    return tg.Mixture([tg.train(GENERAL, 4), quietly(tg.train, DOMAIN, 2, min_count=2)], [0.8, 0.2])


@pytest.mark.filterwarnings("ignore:.*has to try every word")
@given(parts, queries, st.booleans())
def test_it_is_the_weighted_sum_of_its_parts_and_sums_to_one(parts, sentences, bos):
    with messages():
        models = [KINDS[kind](text, order) for text, order, kind, _ in parts]
    weights = np.array([part[3] for part in parts]) / sum(part[3] for part in parts)
    mixture = tg.Mixture(models, weights)
    assert set(mixture.vocabulary) == {word for model in models for word in model.vocabulary}
    for words in sentences:
        state, stepwise = mixture.start(bos), []
        for place, word in enumerate([*words, "</s>"]):
            probs = mixture.distribution(state)
            assert probs.sum() == pytest.approx(1, abs=1e-5)
            assert 10 ** engine_of(mixture).scorer.score_each(
                state, np.arange(len(probs), dtype=np.int32)
            ) == pytest.approx(probs, rel=1e-5)
            best = [prob for _, prob in mixture.predict(state, 2, unknown=True)]
            assert best == pytest.approx(np.sort(probs)[::-1][:2], rel=1e-5)
            log_prob, state = mixture.advance(state, word)
            counted = [word in model.vocabulary or word not in mixture.vocabulary for model in models]
            shares = [model.prob(word, words[:place], bos=bos) for model in models]
            assert 10**log_prob == pytest.approx(np.sum(weights * shares * counted), rel=1e-9)
            stepwise.append(log_prob)
        assert [token.log_prob for token in mixture.score_tokens(words, bos)] == pytest.approx(stepwise)
        assert (mixture.score(words, bos), *mixture.score_batch([words], bos=bos)) == pytest.approx([sum(stepwise)] * 2)


def test_it_agrees_with_mix_on_listed_ngrams(live):
    merged = tg.mix(live.models, live.weights)
    for line in GENERAL[:30]:
        assert live.score(line) == pytest.approx(merged.score(line), abs=1e-4)


def test_weights_are_learnt_as_mix_learns_them(live):
    dev = [*zipf_sentences(50, words=1500, seed=5), *(line.replace("w1", "v1") for line in zipf_sentences(150, seed=6))]
    learnt = tg.Mixture(live.models, dev=dev)
    assert list(learnt.weights) == tg.mix(live.models, dev=dev).method["weights"]
    for shift in (-0.05, 0.05):
        other = tg.Mixture(live.models, np.add(learnt.weights, [shift, -shift]))
        assert learnt.evaluate(dev).perplexity < other.evaluate(dev).perplexity


def test_the_mapped_perplexity_scores_unk_itself(live):
    assert live.evaluate(["w1 w2 w3 w4 w5 w0 w0 w0 w2 w7 new"]).perplexity_mapped == pytest.approx(
        live.evaluate(["w1 w2 w3 w4 w5 w0 w0 w0 w2 w7 <unk>"]).perplexity
    )


def test_prediction_generation_and_pickles(live):
    probs = dict(zip(live.vocabulary, live.distribution("w0"), strict=True))
    for prefix in ("", "v1", "w2", "nothing"):
        expected = sorted((p for word, p in probs.items() if word.startswith(prefix) and word != "<unk>"), reverse=True)
        assert [prob for _, prob in live.predict("w0", 15, prefix=prefix)] == pytest.approx(expected[:15], rel=1e-5)
    copy = pickle.loads(pickle.dumps(live))
    assert copy.advance(live.start(), "v1") == live.advance(live.start(), "v1")
    assert copy.generate(seed=3) == live.generate(seed=3)
    assert tg.DocumentScorer(live).score(["w0 v1"]) == pytest.approx(live.evaluate(["w0 v1"]).perplexity)


def test_a_part_with_no_weight_brings_no_words(live):
    alone = tg.Mixture(live.models, [1, 0])
    assert list(alone.vocabulary) == list(live.models[0].vocabulary)
    assert alone.score("w0 v1") == pytest.approx(live.models[0].score("w0 v1"))


def test_mistakes_get_an_error(model, live):
    for models, options, reason in [
        ([model, model], {"weights": [0.5, 0.6]}, "sum to 1"),
        ([model, model], {"weights": [1]}, "one weight for each"),
        ([model, model], {}, "either their weights or"),
        ([model, 5], {"weights": [0.5, 0.5]}, "a model or its path"),
        ([model, tg.Cache(model)], {"weights": [0.5, 0.5]}, "cache on top"),
        ([model, quietly(tg.train, SENTENCES, 2, lowercase=True)], {"weights": [0.5, 0.5]}, "different tokenisers"),
        ([model, tg.train(SENTENCES, 2, "stupid-backoff")], {"weights": [0.5, 0.5]}, "not probabilities"),
    ]:
        with pytest.raises(tg.UsageError, match=reason):
            tg.Mixture(models, **options)
    with pytest.raises(tg.UsageError, match=r"tg\.mix"):
        saved(live)
    assert repr(live).startswith("<Mixture of order 4")


def test_a_merged_mixture_gives_unknown_words_their_weighted_sum_on_average():
    """One model has counted many unknown words, and the other's <unk> all but vanishes after a history."""
    general = quietly(tg.train, zipf_sentences(2000, 3000), 3, max_vocab=200)
    text = zipf_sentences(600, 40, seed=1)
    models = [general, quietly(tg.train, text[:500], 3)]
    live, merged = tg.Mixture(models, [0.1, 0.9]), tg.mix(models, [0.1, 0.9])
    ratios = [merged.prob("unheard", line) / live.prob("unheard", line) for line in text[500:]]
    # Listed histories only stand in for those of new text. Matching at the unigrams, as the live one's U is, gives 18.
    assert 1 / 1.5 < np.exp(np.log(ratios).mean()) < 1.5
    assert merged.unknown_words > 3 * live.unknown_words
