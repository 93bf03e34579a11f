"""Scoring sentences and texts with a `Model`, and the errors that mistaken calls get."""

import json

import numpy as np
import pytest

import tallygram as tg
from tests.helpers import SENTENCES, messages, quietly, zipf_sentences


def test_score_tokens(model):
    tokens = model.score_tokens("<s> the cat purred </s>")
    assert [(token.text, token.order, token.unknown) for token in tokens] == [
        ("the", 2, False),
        ("cat", 3, False),
        ("purred", 1, True),
        ("</s>", 1, False),
    ]
    assert sum(token.log_prob for token in tokens) == model.score("the cat purred")


def test_written_markers_count_even_when_switched_off(model):
    assert model.score("<s> the cat </s>", bos=False, eos=False) == model.score("the cat")
    assert model.score("", bos=False, eos=False) == 0


def test_evaluate(model):
    with messages():
        result = model.evaluate(["the cat purred", "", "a dog"])
    tokens = model.score_tokens("the cat purred") + model.score_tokens("a dog")
    assert (result.sentences, result.tokens, result.unknown, result.zeros) == (2, 7, 1, 0)
    assert result.perplexity == pytest.approx(10 ** -np.mean([token.log_prob for token in tokens]))
    known = [token.log_prob for token in tokens if not token.unknown]
    assert result.perplexity_known == pytest.approx(10 ** -np.mean(known))


def test_score_batch_keeps_blank_sentences_and_their_order(model):
    sentences = ["the cat", "", ["a", "dog"], "the\ncat", []] * 1500
    assert list(model.score_batch(sentences)) == [model.score(sentence) for sentence in sentences]
    assert model.score_batch([]).shape == (0,)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda model: model.score_batch("one sentence"),
        lambda model: model.score(None),
        lambda model: model.score(b"bytes"),
        lambda model: model.score("bad \udce9"),
        lambda model: model.prob("the cat"),
        lambda model: model.advance(model.start(), 7.5),
        lambda model: model.advance(quietly(tg.train, zipf_sentences(50), 3).start(), "the"),
        lambda model: model.score_batch([], threads=0),
        lambda model: model.save("m", format="json"),
        lambda _: tg.train(SENTENCES, method="magic"),
        lambda _: tg.train(SENTENCES, tokenize="magic"),
        lambda _: tg.train(SENTENCES, order=2.5),
        lambda _: tg.estimate(SENTENCES),
    ],
)
def test_mistakes_raise_our_error(model, mistake):
    with pytest.raises(tg.TallygramError):
        mistake(model)


def test_habits_from_other_toolkits_get_an_error(model):
    with pytest.raises(tg.UsageError, match="use prob"):
        model.score("sat", ["the", "cat"])
    with pytest.raises(tg.UsageError, match=r"use load\('news.tally'\)"):
        tg.Model("news.tally")
    with pytest.warns(tg.TallygramWarning, match="score_batch"):
        model.score(["the cat sat", "a dog"])


@pytest.mark.parametrize("size", [8191, 8192, 8193])
def test_a_sentence_at_the_limit_of_the_short_path(model, size):
    sentence = ("a " * size)[:size]
    assert model.score(sentence) == pytest.approx(sum(token.log_prob for token in model.score_tokens(sentence)))


def test_a_model_of_words_refuses_token_ids(model):
    best = model.distribution(model.start()).argmax()
    for query in (
        lambda: model.advance(model.start(), best),
        lambda: model.prob(best),
        lambda: model.score([best]),
        lambda: model.score_batch([[best]]),
        lambda: model.predict([best]),
        lambda: model.distributions([model.start()], ids=20),
    ):
        with pytest.raises(tg.UsageError, match=r"holds words, not token ids.*model\.vocabulary\["):
            query()


def test_an_empty_history_starts_a_sentence_in_python_as_on_the_command_line(cli, model):
    for flags, options in [([], {}), (["--no-bos"], {"bos": False})]:
        printed = json.loads(cli("predict", "model.tally", "--json", *flags).out)
        assert [(each["word"], each["probability"]) for each in printed] == model.predict("", **options)
    assert model.predict("") == model.predict(model.start()) != model.predict("", bos=False)


def test_a_long_iterator_of_tokens_is_scored_whole(model):
    assert model.score(iter(["the"] * 4000)) == model.score(["the"] * 4000)
