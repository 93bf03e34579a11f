"""Generating text: seeds, prompts and limits, and whether draws follow the exact distribution."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.scoring.model import engine_of
from tallygram.scoring.next_word.sampling import Sampling
from tallygram.text.tokenizing.detokenize import detokenize
from tests.helpers import SENTENCES, loaded, quietly, saved, zipf_sentences
from tests.scoring.next_word.test_prediction import state_after


@pytest.mark.parametrize(
    ("settings", "kept"), [({}, 99), ({"temperature": 0.5}, 99), ({"top_k": 2}, 2), ({"top_p": 0.9}, None)]
)
def test_generate_draws_from_the_distribution(model, settings, kept):
    random = np.random.default_rng(0)
    drawn = Counter(model.generate("the", seed=random, max_tokens=1, **settings)[4:] or "</s>" for _ in range(4000))
    words, probs = zip(*model.predict("the", 99, bos=True), strict=True)
    weights = np.array(probs) ** (1 / settings.get("temperature", 1))
    kept = kept or int(np.argmax(np.cumsum(weights) >= 0.9 * weights.sum())) + 1
    assert len(drawn) <= kept
    assert [drawn[word] / 4000 for word in words[:2]] == pytest.approx(weights[:2] / weights[:kept].sum(), abs=0.025)


def test_generate_follows_its_seed_prompt_and_limits(model):
    assert model.generate(seed=3) == model.generate(seed=3)
    assert len({model.generate(seed=seed) for seed in range(20)}) > 10
    assert model.generate("a zebra", seed=0).startswith("a zebra")
    assert model.generate("a dog", temperature=0, max_tokens=3) == "a dog chased the cat"
    assert tg.train(SENTENCES, 6, "mle").generate(seed=0) in SENTENCES
    assert "<unk>" not in quietly(tg.train, ["<unk> <unk> a"] * 9, 2).generate(seed=0)
    for settings in ({"temperature": -1}, {"top_k": 0}, {"top_p": 1.5}, {"max_tokens": 0}, {"seed": -1}):
        with pytest.raises(tg.UsageError):
            model.generate(**settings)


def assert_draws_follow(model, sampling, draws):
    """A chi-squared test over groups of words by rank, which would fail once in 30,000 times by chance."""
    random, state = np.random.default_rng(0), state_after(model, "w1 w0")
    weights = model.distribution(state) ** (1 / sampling.temperature)
    weights[model.vocabulary.unknown_id] = 0
    ranked = np.argsort(-weights, kind="stable")[: sampling.top_k]
    shares = np.cumsum(weights[ranked]) / weights[ranked].sum()
    ranked = ranked[: shares.searchsorted((sampling.top_p or 1) * shares[-1]) + 1]
    counts = np.bincount(
        [engine_of(model).predictor.draw(state, sampling, random) for _ in range(draws)], minlength=len(weights)
    )
    assert counts[ranked].sum() == draws
    expected = draws * weights[ranked] / weights[ranked].sum()
    groups = np.unique(np.cumsum(expected) * 0.9999 // 40, return_inverse=True)[1]
    observed, expected = np.bincount(groups, counts[ranked]), np.bincount(groups, expected)
    assert np.sum((observed - expected) ** 2 / expected) < len(expected) + 4 * (2 * len(expected)) ** 0.5 + 10


@pytest.mark.kernels
@pytest.mark.parametrize(
    "settings",
    [{}, {"temperature": 0.6}, {"temperature": 2}, {"top_p": 0.8}, {"top_p": 0.6, "temperature": 1.5}, {"top_k": 30}],
    ids=str,
)
def test_draws_follow_the_exact_distribution(larger, settings):
    assert_draws_follow(larger, Sampling(**settings), 1500)


@pytest.mark.kernels
@pytest.mark.parametrize("kind", ["mixture", "cache", "cache over a mixture", "mixture with a probing file"])
def test_draws_from_a_sum_follow_the_exact_distribution(folder, kind):
    """One part gives much to `<unk>`, which is never drawn, and so must be chosen less often than its weight says."""
    model = quietly(tg.train, zipf_sentences(500, words=300), 3, max_vocab=12)
    if "mixture" in kind:
        other = quietly(tg.train, [line.replace("w2", "new") for line in zipf_sentences(200, words=50, seed=1)], 2)
        model = tg.Mixture([model, loaded(saved(other, "m.bin")) if "probing" in kind else other], [0.7, 0.3])
    if "cache" in kind:
        model = tg.Cache(model)
        model.observe("\n".join(["w1 w0 learnt <unk> w1 w0 <unk>", *zipf_sentences(30, words=400, seed=2)]))
    assert_draws_follow(model, Sampling(), 6000)


@pytest.mark.parametrize(
    "text",
    ['He said: "it costs $5 (or less), no?" A well-known fact.', "我爱你。他说：“好”", "यह भाषा है।", "나는 학생 이다."],
)
@pytest.mark.parametrize("name", ["whitespace", "words", "chars"])
def test_text_is_joined_as_it_was_written(name, text):
    assert detokenize(tg.Tokenizer(name).split(text), tg.Tokenizer(name)) == text


@given(st.lists(st.sampled_from([*"a1.,'\"(-)$我", "it's", "3.5", "カ"]), max_size=8))
def test_joining_never_changes_the_tokens(tokens):
    assert tg.Tokenizer("words").split(detokenize(tokens, tg.Tokenizer("words"))) == tokens
