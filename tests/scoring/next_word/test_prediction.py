"""Predicting the next word: its ranking, its entropy, typed prefixes, long histories and the commands."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import tallygram as tg
from tallygram.scoring.model import engine_of
from tests.helpers import SENTENCES, quietly, run_process, zipf_sentences


def state_after(model, history):
    state = model.start(False)
    for word in history.split():
        _, state = model.advance(state, word)
    return state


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


@pytest.mark.kernels
def test_entropy_is_the_sum_over_the_distribution(larger):
    for history in ["", "<s>", "w0", "w0 w0", "w1 w0", "unseen w0", "w0 unseen", *zipf_sentences(15, seed=1)] * 2:
        probs = larger.distribution(history)
        assert larger.entropy(history) == pytest.approx(-np.sum(probs * np.log2(probs + (probs == 0))), abs=1e-9)
        known = np.delete(probs, larger.vocabulary.unknown_id).sum()
        assert engine_of(larger).predictor.known_mass(state_after(larger, history)) == pytest.approx(known, rel=1e-9)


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
