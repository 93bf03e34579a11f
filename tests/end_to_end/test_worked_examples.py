"""Worked examples of smoothing from the textbook, reproduced through the public API."""

import math
from collections import Counter

import pytest

import tallygram as tg
from tests.helpers import SENTENCES, messages


@pytest.fixture(scope="module")
def five_sentences():
    return tg.count(SENTENCES, 3, closed_vocab=True)


def table_of_tokens(table, tokens):
    """Return the table of counts with one more word, which brings the total of the unigrams to `tokens`."""
    return table | {"other": tokens - sum(count for ngram, count in table.items() if " " not in ngram)}


def test_sparsity_without_markers(five_sentences):
    def plain(order):
        return {ngram: count for ngram, count in five_sentences.items(order) if not {"<s>", "</s>"} & set(ngram)}

    words = len(plain(1))
    assert (words, len(plain(2)), words**2) == (12, 18, 144)
    assert (sum(plain(3).values()), len(plain(3)), words**3) == (18, 17, 1728)


def test_maximum_likelihood(five_sentences):
    model = tg.estimate(five_sentences, "mle")
    assert model.prob("on", after="cat sat") == model.prob("on", after="dog sat") == 1
    result = model.evaluate(["a cat sat on the rug"])
    assert (result.perplexity, result.zeros) == (math.inf, 2)


def test_interpolation(five_sentences):
    model = tg.estimate(five_sentences, tg.JelinekMercer(weights=[0.2, 0.3, 0.5]))
    probs = [model.prob("on", after=history) for history in ("cat sat", "fish sat", "rug fish")]
    assert probs == pytest.approx([0.818182, 0.636364, 0.036364], abs=1e-6)
    assert model.evaluate(["a cat sat on the rug"]).perplexity == pytest.approx(3.68428, abs=1e-5)


def test_hong_kong_and_reading_glasses():
    table = {"Hong Kong": 30, "reading glasses": 1, "sun glasses": 1, "safety glasses": 1, "my glasses": 1}
    counts = tg.Counts.from_table(table, closed_vocab=True)
    absolute, kneser_ney = (tg.estimate(counts, method(0.75)) for method in (tg.AbsoluteDiscounting, tg.KneserNey))

    def row(model, history):
        return [model.prob(word, after=history) for word in ("Kong", "glasses")]

    assert row(absolute, "") == pytest.approx([30 / 34, 4 / 34])
    assert row(kneser_ney, "") == pytest.approx([0.2, 0.8])
    assert row(absolute, "reading") == pytest.approx([0.662, 0.338], abs=5e-4)
    assert row(kneser_ney, "reading") == pytest.approx([0.15, 0.85])
    assert row(kneser_ney, "Hong") == pytest.approx([0.98, 0.02])
    # The lower order's weight is what a word that does not follow gets, over its unigram probability.
    for model, history, word, weight in [
        (absolute, "reading", "Kong", 0.75),
        (kneser_ney, "reading", "Kong", 0.75),
        (kneser_ney, "Hong", "glasses", 0.025),
    ]:
        assert model.prob(word, after=history) / model.prob(word) == pytest.approx(weight)


def test_one_interpolated_value():
    table = table_of_tokens({"w": 52, "b": 100, "a": 1, "b w": 52, "b other": 48, "a b other": 1}, 5200)
    model = tg.estimate(tg.Counts.from_table(table, closed_vocab=True), tg.JelinekMercer([0.1, 0.3, 0.6]))
    assert model.prob("w", after="a b") == pytest.approx(0.157)


@pytest.mark.parametrize(("seen", "score"), [({"the floor": 3}, 0.008), ({}, 0.000032)])
def test_stupid_backoff(seen, score):
    table = table_of_tokens({"the": 60, "floor": 5, "quietly": 1, "on": 1} | seen, 10_000)
    model = tg.estimate(tg.Counts.from_table(table, order=4, closed_vocab=True), "stupid-backoff")
    assert model.prob("floor", after="quietly on the") == pytest.approx(score)


def test_what_followers_keep_and_free():
    counts = tg.Counts.from_table({"h a": 6, "h b": 3, "h c": 1, "x z": 10}, closed_vocab=True)
    model = tg.estimate(counts, tg.AbsoluteDiscounting(0.75, backoff=True))
    assert [model.prob(word, after="h") for word in "abcz"] == pytest.approx([0.525, 0.225, 0.025, 0.225])


def test_the_closed_form_discount():
    table = Counter({f"once{number}": 1 for number in range(6000)} | {f"twice{number}": 2 for number in range(1500)})
    model = tg.estimate(tg.Counts.from_table(table), "absolute-discounting")
    assert model.method["discount"] == [pytest.approx(0.667, abs=5e-4)]


def test_add_one_takes_most_of_a_count():
    table = {"want": 927, "want to": 608, "want w0": 319} | {f"w{number}": 1 for number in range(1444)}
    counts = tg.Counts.from_table(table, closed_vocab=True)
    before, after = (tg.estimate(counts, method).prob("to", after="want") for method in ("mle", tg.AddK(1)))
    assert after == pytest.approx(609 / (927 + 1446))
    assert (round(before, 2), round(after, 2), round(927 * after), round(after / before, 2)) == (0.66, 0.26, 238, 0.39)


def test_tuning_on_the_training_text_trusts_the_top_order_and_warns(five_sentences):
    with messages() as warned:
        model = tg.estimate(five_sentences, "jelinek-mercer", dev=SENTENCES)
    assert model.method["weights"][-1] > 0.99
    [message] = warned
    assert "part of the training text" in message
