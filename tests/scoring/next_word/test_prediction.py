import json
import os
import pickle
from collections import Counter
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.scoring.model import engine_of
from tallygram.scoring.next_word.sampling import Sampling
from tallygram.text.tokenizing.detokenize import detokenize
from tests.helpers import SENTENCES, loaded, quietly, run_process, saved, zipf_sentences


@pytest.mark.kernels
@pytest.mark.parametrize("method", ["modified-kneser-ney", "katz", "add-k", "stupid-backoff", "mle"])
def test_predict_is_the_top_of_the_distribution(method):
    model = quietly(tg.train, zipf_sentences(4000, words=1500), 3, method, max_vocab=1200)
    for line in ["", "w0", "w0 w0", "w1 w0", "unseen w0", *zipf_sentences(15, seed=1)]:
        probs = dict(zip(model.vocabulary, model.distribution(line), strict=True))
        for k, prefix in [
            (1, ""),
            (10, ""),
            (200, ""),
            (5000, ""),
            (10, "w1"),
            (300, "w1"),
            (5, "w99"),
            (3, "x"),
            (3, "<"),
        ]:
            best = model.predict(line, k, prefix=prefix, bos=False)
            allowed = {word: p for word, p in probs.items() if word.startswith(prefix) and word != "<unk>" and p > 0}
            assert np.allclose([p for _, p in best], sorted(allowed.values(), reverse=True)[:k], rtol=1e-9, atol=0)
            assert np.allclose([p for _, p in best], [allowed[word] for word in dict(best)], rtol=1e-9, atol=0)


def test_predict_goes_beyond_the_followers_seen(model):
    assert {word for word, _ in model.predict("dog chased", k=100)} == set(model.vocabulary) - {"<s>", "<unk>"}
    assert "<unk>" in dict(model.predict("dog chased", k=100, unknown=True))
    assert model.predict(model.advance(model.start(), "a")[1]) == model.predict("a", bos=True)


def test_a_typed_prefix_goes_through_the_tokenizer():
    model = quietly(tg.train, ["Le café est là", "le caddie"], 2, tokenize="words", lowercase=True)
    assert [word for word, _ in model.predict("LE", prefix="CAFE\u0301")] == ["café"]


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


def test_the_commands(cli, model):
    listed = json.loads(cli("predict", "model.tally", "the cat", "-k", 2, "--prefix", "s", "--json").out)
    assert [(each["word"], each["probability"]) for each in listed] == model.predict("the cat", 2, prefix="s")
    assert cli("predict", "model.tally", "-k", 1).out == f"the\t{model.prob('the', bos=True):.6g}\n"
    lines = cli("generate", "model.tally", "--seed", 1, "--sentences", 5, "--prompt", "the").out.splitlines()
    assert (len(lines), lines[0]) == (5, model.generate("the", seed=1))
    assert len(set(lines)) > 1


def test_typed_words_under_a_c_locale(folder):
    quietly(tg.train, ["é là"], 2).save(Path("m.tally"))
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert run_process("predict", "m.tally", "é", "-k", 1, env=environment).stdout.decode().startswith("là\t")


def test_a_keyboard_leaves_out_marks_and_ignores_case(cli):
    model = quietly(tg.train, ["Hi , Élan ÉTÉ été , .", "Hi ! hi HIGH 4", "Hi"] * 2, 2, output="m.tally")
    assert {word for word, _ in model.predict("Hi", 3)} == {",", "!", "</s>"}
    words = {word for word, _ in model.predict("Hi", 20, end=False, punctuation=False)}
    assert words == {"Hi", "Élan", "ÉTÉ", "été", "hi", "HIGH", "4"}
    assert "</s>" in dict(model.predict("Hi", 1, punctuation=False))
    for prefix, expected in [("hI", {"Hi", "hi", "HIGH"}), ("éT", {"ÉTÉ", "été"})]:
        assert (set(dict(model.predict(prefix=prefix, ignore_case=True))), model.predict(prefix=prefix)) == (
            expected,
            [],
        )
    assert cli("predict", "m.tally", "Hi", "-k", 1, "--no-end", "--no-punctuation").out.split()[0] in words


@pytest.fixture(scope="module", params=["modified-kneser-ney", "katz", "add-k", "stupid-backoff", "mle", "compact"])
def larger(request):
    method = "kneser-ney" if request.param == "compact" else request.param
    model = quietly(tg.train, zipf_sentences(4000, words=1500), 3, method, max_vocab=1200)
    return loaded(saved(model, compact=request.param == "compact"))


def state_after(model, history):
    state = model.start(False)
    for word in history.split():
        _, state = model.advance(state, word)
    return state


@pytest.mark.kernels
def test_entropy_is_the_sum_over_the_distribution(larger):
    for history in ["", "<s>", "w0", "w0 w0", "w1 w0", "unseen w0", "w0 unseen", *zipf_sentences(15, seed=1)] * 2:
        probs = larger.distribution(history)
        assert larger.entropy(history) == pytest.approx(-np.sum(probs * np.log2(probs + (probs == 0))), abs=1e-9)
        known = np.delete(probs, larger.vocabulary.unknown_id).sum()
        assert engine_of(larger).predictor.known_mass(state_after(larger, history)) == pytest.approx(known, rel=1e-9)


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
def test_advance_batch_is_advance_for_each(larger, tmp_path):
    words = [*" ".join(zipf_sentences(60, words=1600, seed=3)).split(), "<s>", "", "x" * 40, "é"]
    models = [larger]
    if engine_of(larger).scorer.settings.unseen.is_normalized:
        larger.save(tmp_path / "m.bin")
        models.append(tg.load(tmp_path / "m.bin"))
    for model in models:
        expected, states = [], [model.start()]
        for word in words:
            expected.append(model.advance(states[-1], word))
            states.append(expected[-1][1])
        assert list(zip(*model.advance_batch(states[:-1], words), strict=True)) == expected
    for arguments in ((states, words), (states[:2], "ab"), ([None], ["a"])):
        with pytest.raises(tg.UsageError):
            model.advance_batch(*arguments)


@pytest.mark.kernels
def test_states_are_chosen_as_from_an_array_and_advanced_again():
    model, other = quietly(tg.train, SENTENCES, 3), quietly(tg.train, SENTENCES[:2], 3)
    words = SENTENCES[0].split()[:3]
    _, states = model.advance_batch([model.start()] * 3, words)
    each = [model.advance(model.start(), word)[1] for word in words]
    assert (list(states), states[-1], states[np.int64(1)]) == (each, each[2], each[1])
    choices = [([2, 0, 0], [2, 0, 0]), (slice(1, None), [1, 2]), (np.array([True, False, True]), [0, 2]), ([], [])]
    for chosen, places in choices:
        expected = [model.advance(each[place], words[1]) for place in places]
        for given_states in (states[chosen], pickle.loads(pickle.dumps(states))[chosen], deepcopy(states)[chosen]):
            assert list(zip(*model.advance_batch(given_states, [words[1]] * len(places)), strict=True)) == expected
    for outside in (3, -4, [0, 3], [[0], [1]]):
        with pytest.raises(IndexError):
            states[outside]
    with pytest.raises(tg.UsageError, match="another model"):
        other.advance_batch(states, words)
    for mistake, advice in ((states[0], "use advance"), ([states, states], "join batches")):
        with pytest.raises(tg.UsageError, match=advice):
            model.advance_batch(mistake, words)
    with pytest.raises(tg.UsageError, match="one state"):
        model.predict(states[:1])


@pytest.mark.parametrize("options", [{}, {"tokenize": "words", "lowercase": True}, {"tokenize": "chars"}])
@pytest.mark.parametrize("bos", [False, True])
def test_a_long_history_gives_what_all_its_tokens_would(options, bos):
    model, start = quietly(tg.train, SENTENCES, 4, **options), " ".join(SENTENCES * 9)
    for end in ("", " ", " The cat's\n", " " * 999 + "the", " <s>" * 300 + " the", " " + "x" * 999, " \ufeffthe <s> a"):
        state, tokens = model.start(bos), engine_of(model).tokenizer.history(start + end)
        for token in tokens:
            _, state = model.advance(state, "<unk>" if token == "<s>" else token)
        for history in (start + end, tokens):
            assert np.array_equal(model.distribution(history, bos=bos), model.distribution(state))


def test_a_history_with_a_lone_surrogate_is_refused_by_name(model):
    with pytest.raises(tg.InputError, match="lone surrogate"):
        model.prob("cat", after="a \ud800 b")
