"""The cache, against its formula worked out from the whole text so far."""

import json
import math
import pickle
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tests.helpers import messages, quietly, zipf_sentences
from tests.strategies import corpora

pytestmark = pytest.mark.kernels

texts = st.lists(
    st.lists(st.sampled_from(["a", "b", "c", "<unk>", "new", "newer"]), min_size=1, max_size=8), max_size=6
)
BURSTY = [line.replace("w1", f"topic{number // 25}-") for number, line in enumerate(zipf_sentences(300, seed=2))]


@pytest.fixture(scope="module")
def general():
    return tg.train(zipf_sentences(1500, words=1500), 3)


def slow_prob(cache, earlier, before, word):
    """`earlier` has each token that was read, with the words before it in its line."""
    model, given = cache.model, cache.parameters
    learnt = {each for _, each in earlier if each not in model.vocabulary}
    share = 1 / (model.unknown_words + 2 * len(learnt))
    prob = model.prob(word if word in model.vocabulary else "<unk>", before)
    if word in learnt:
        prob *= share
    elif word == "<unk>" or word not in model.vocabulary:
        prob *= (1 - share * len(learnt)) / (1 if word == "<unk>" else model.unknown_words)
    for length, (span, weight, prior) in enumerate(zip(given.spans, given.weights, given.priors, strict=True)):
        if length <= len(before):
            history = before[len(before) - length :]
            seen = [
                (math.exp((time - len(earlier)) / span), each)
                for time, (words, each) in enumerate(earlier)
                if len(words) >= length and words[len(words) - length :] == history
            ]
            total, count = sum(value for value, _ in seen), sum(value for value, each in seen if each == word)
            prob += weight * (count - total * prob) / (total + prior)
    return prob


@given(corpora, st.integers(1, 4), st.sampled_from([None, 2]), texts, st.sampled_from([None, (1, 1, 1), (3, 9, 2)]))
def test_it_follows_its_formula_and_sums_to_one(corpus, order, max_vocab, text, spans):
    with messages():
        cache, earlier, total = tg.Cache(tg.train(corpus, order, max_vocab=max_vocab), spans=spans), [], 0
        whole = cache.evaluate(text).log_prob if text else 0
    for words in text:
        tokens, state = [(["<s>", *words[:place]], word) for place, word in enumerate([*words, "</s>"])], cache.start()
        frozen = [math.log10(slow_prob(cache, earlier, *token)) for token in tokens]
        assert [token.log_prob for token in cache.score_tokens(words)] == pytest.approx(frozen, abs=1e-6)
        for (_, word), expected in zip(tokens, frozen, strict=True):
            probs = cache.distribution(state)
            assert probs.sum() == pytest.approx(1, abs=1e-5)
            best = [prob for _, prob in cache.predict(state, 3, unknown=True)]
            assert best == pytest.approx([prob for prob in np.sort(probs)[::-1][:3] if prob], rel=1e-5)
            log_prob, state = cache.advance(state, word)
            assert log_prob == pytest.approx(expected, abs=1e-6)
        learning = sum(
            math.log10(slow_prob(cache, earlier + tokens[:place], *token)) for place, token in enumerate(tokens)
        )
        assert cache.observe(words) == pytest.approx(learning, abs=1e-6)
        earlier, total = earlier + tokens, total + learning
    assert whole == pytest.approx(total, abs=1e-5)


def test_it_learns_predicts_and_forgets_new_words(general):
    cache = tg.Cache(general)
    assert cache.score("w0 Quay") == pytest.approx(general.score("w0 Quay"))
    cache.observe("w0 Quay w1\nw3 secret")
    assert cache.predict("w0", 1)[0][0] == cache.predict("w9", prefix="qu", ignore_case=True)[0][0] == "Quay"
    assert "Quay" not in general.vocabulary
    cache.forget("secret")
    assert ("Quay" in cache.vocabulary, "secret" in cache.vocabulary) == (True, False)
    cache.forget()
    assert (len(cache.vocabulary), cache.score("w0 Quay")) == (
        len(general.vocabulary),
        pytest.approx(general.score("w0 Quay")),
    )


def test_prediction_is_exact_over_a_mixture(general):
    cache = tg.Cache(tg.Mixture([general, quietly(tg.train, ["top w0 tops"], 2)], [0.9, 0.1]))
    cache.observe("\n".join(BURSTY))
    for history in ("", "w0", "w0 topic11-"):
        probs = dict(zip(cache.vocabulary, cache.distribution(history), strict=True))
        for prefix in ("", "top", "topic0", "w7"):
            expected = sorted(
                (p for word, p in probs.items() if word.startswith(prefix) and word != "<unk>"), reverse=True
            )
            assert [p for _, p in cache.predict(history, 9, prefix=prefix, bos=False)] == pytest.approx(
                expected[:9], rel=1e-5
            )


def test_its_memory_is_bounded(general):
    cache = tg.Cache(general, spans=(2, 2, 2))
    for number in range(300):
        cache.observe(f"w0 new{number} {'x' * 200}")
    assert len(cache.vocabulary) - len(general.vocabulary) <= 36
    assert ("new299" in cache.vocabulary, "new0" in cache.vocabulary) == (True, False)
    assert cache.distribution("w0").sum() == pytest.approx(1, abs=1e-5)


def test_tuning_helps_and_keeps_what_was_given(general):
    with messages():
        plain, tuned = tg.Cache(general), tg.Cache(general, dev=BURSTY[:150], priors=(5, 1, 1))
        perplexities = [each.evaluate(BURSTY[:150]).perplexity for each in (tuned, plain, general)]
    assert perplexities == sorted(perplexities)
    assert (tuned.parameters.priors, tuned.parameters.weights != plain.parameters.weights) == ((5, 1, 1), True)


def test_it_is_saved_whole_and_damage_is_an_error(general, model, folder):
    cache = tg.Cache(general, weights=(0.3, 0.2, 0.1))
    cache.observe("\n".join(BURSTY[:40]))
    cache.save("user.cache")
    for copy in (tg.Cache.load("user.cache", general), pickle.loads(pickle.dumps(cache))):
        assert copy.score_batch(BURSTY[:50]).tolist() == cache.score_batch(BURSTY[:50]).tolist()
    assert "topic0-" in tg.Cache.load("user.cache", model).vocabulary
    content = Path("user.cache").read_bytes()
    for damaged in (content[:-1], content[:-5] + b"\7" + content[-4:], content[:40] + b"x" + content[41:], b""):
        Path("bad.cache").write_bytes(damaged)
        with pytest.raises(tg.InputError, match="damaged"):
            tg.Cache.load("bad.cache", general)
    with pytest.raises(tg.UsageError, match="is a tallygram model file"):
        cache.save("model.tally")


def test_a_failed_save_keeps_the_earlier_file(general, folder, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    tg.Cache(general).save("user.cache")
    before = Path("user.cache").read_bytes()
    monkeypatch.setattr("tallygram.io.output.Writer.write", full_disk)
    with pytest.raises(tg.OutputError, match="unchanged"):
        tg.Cache(general, spans=(5, 5, 5)).save("user.cache")
    assert Path("user.cache").read_bytes() == before


def test_commands_start_afresh_with_each_file_or_record(cli, model):
    lines = ["the okapi sat", "the okapi sat"]
    Path("one.txt").write_text("\n".join(lines))
    Path("two.txt").write_text("\n".join(lines))
    Path("docs.jsonl").write_text("\n".join([json.dumps({"text": "\n\n".join(lines)})] * 2))
    first, second = map(tg.Cache(model).observe, lines)
    assert second > first + 1
    scores = cli("score", "model.tally", "one.txt", "two.txt", "--cache").out.split()
    assert list(map(float, scores)) == pytest.approx([first, second] * 2, abs=1e-5)
    records = cli("score", "model.tally", "docs.jsonl", "--field", "text", "--cache").out.split()
    assert list(map(float, records)) == pytest.approx([first + second] * 2, abs=1e-5)
    for source in (["one.txt", "two.txt"], ["docs.jsonl", "--field", "text"]):
        result = json.loads(cli("perplexity", "model.tally", *source, "--cache", "--json").out)
        assert (result["log_prob"], result["unknown"], result["sentences"]) == (
            pytest.approx(2 * (first + second)),
            2,
            4,
        )
    tuned = cli("perplexity", "model.tally", "one.txt", "--cache", "--dev", "two.txt", "--json")
    assert json.loads(tuned.out)["log_prob"] > first + second
    assert "needs --cache" in cli("perplexity", "model.tally", "one.txt", "--dev", "two.txt").err


def test_mistakes_get_an_error(model):
    for options, reason in [
        ({"spans": (1, 2)}, "three numbers"),
        ({"weights": (1, 0, 0)}, "from 0 to"),
        ({"field": "x"}, "no use for field"),
    ]:
        with pytest.raises(tg.UsageError, match=reason):
            tg.Cache(model, **options)


@pytest.mark.parametrize("options", [{}, {"tokenize": "chars"}, {"tokenize": "words", "lowercase": True}], ids=str)
def test_a_word_is_forgotten_however_it_was_split(folder, model, options):
    cache = tg.Cache(quietly(tg.train, "corpus.txt", 2, **options))
    cache.observe("the dog")
    expected = cache.score("the Hunter2.")
    cache.observe("my password is Hunter2.")
    assert (cache.forget("cat"), cache.forget("hunter2")) == (0, 1)
    assert cache.score("the Hunter2.") == expected
    cache.save("user.cache")
    if options:
        with pytest.raises(tg.UsageError, match="another tokeniser"):
            tg.Cache.load("user.cache", model)
    with pytest.raises(tg.InputError, match=r"Cache\.load"):
        tg.load("user.cache")


@pytest.mark.parametrize("spans", [(5, 20, 20), (30, 8, 60)])
def test_the_ranking_that_stops_early_is_that_of_the_whole_distribution(spans):
    text = zipf_sentences(400, 60, seed=3)
    cache = tg.Cache(quietly(tg.train, zipf_sentences(100, 60), 2), spans=spans, weights=(0.4, 0.6, 0.5))
    for line, following in pairwise(text):
        cache.observe(line)
        history = following.split()[:2]
        found = [prob for _, prob in cache.predict(history, 2, unknown=True)]
        assert found == pytest.approx(np.sort(cache.distribution(history))[:-3:-1], rel=1e-6)
