"""Tuning the methods' parameters on held-out text."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

import tallygram as tg
from tallygram.smoothing.methods.registry import METHODS
from tallygram.smoothing.tuning import discounts as discount_tuning
from tallygram.smoothing.tuning import held_out_text
from tests.helpers import messages, quietly, saved, small_blocks


def chain_sentences(count, seed):
    """Text in which a word depends on the two before it."""
    generator, sentences = random.Random(seed), []
    for _ in range(count):
        words = [0, 0]
        for _ in range(generator.randint(2, 12)):
            shift = generator.choice([0, words[-1] * 7, words[-1] * 7 + words[-2] * 3])
            words.append((shift + int(generator.paretovariate(0.7))) % 400)
        sentences.append(" ".join(f"w{word}" for word in words[2:]))
    return sentences


TRAINING, DEV = chain_sentences(2500, 0), chain_sentences(1200, 1)
TUNABLE = [
    tg.AddK(),
    tg.JelinekMercer(),
    tg.JelinekMercer(history_dependent=True),
    tg.AbsoluteDiscounting(),
    tg.AbsoluteDiscounting(singleton_discount=0.6),
    tg.KneserNey(),
    tg.KneserNey(backoff=True),
    tg.ModifiedKneserNey(),
    tg.ModifiedKneserNey(backoff=True),
]


@pytest.fixture(scope="module")
def counts():
    return tg.count(TRAINING, 3)


def recorded(model):
    parameters = model.method
    return METHODS[parameters.pop("name")](**parameters)


@pytest.mark.parametrize("method", TUNABLE, ids=repr)
def test_the_model_records_values_that_rebuild_it(counts, method):
    model = tg.estimate(counts, method, dev=DEV)
    assert saved(tg.estimate(counts, recorded(model))) == saved(model)
    with small_blocks(50):
        assert saved(tg.train(TRAINING, 3, method, dev=DEV, threads=3)) == saved(model)


@pytest.mark.parametrize("method", TUNABLE, ids=repr)
def test_no_nearby_parameters_do_clearly_better(counts, method):
    model = tg.estimate(counts, method, dev=DEV)
    best, tuned, generator = model.evaluate(DEV).perplexity, recorded(model), np.random.default_rng(0)
    [field] = [
        name for name in ("k", "weights", "bucket_weights", "discount", "discounts") if getattr(tuned, name, None)
    ]
    values = np.array(getattr(tuned, field))
    for _ in range(12):
        nearby = values * generator.uniform(0.93, 1.07, values.shape)
        if field == "weights":
            nearby /= nearby.sum()
        elif field != "k":
            nearby = np.minimum(nearby, np.maximum(values, 0.999))
        assert tg.estimate(counts, replace(tuned, **{field: nearby.tolist()})).evaluate(DEV).perplexity > best * 0.9998


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("method", TUNABLE[3:], ids=repr)
def test_the_tuner_computes_the_probabilities_of_the_model(monkeypatch, method, closed):
    counts, objectives = tg.count(TRAINING, 4, closed_vocab=closed), []
    dev = [line for line in DEV if all(word in counts.vocabulary for word in line.split())]
    real = discount_tuning.maximize_likelihood

    def spy(probabilities, *arguments):
        point = real(probabilities, *arguments)
        objectives.append(probabilities(point))
        return point

    monkeypatch.setattr(discount_tuning, "maximize_likelihood", spy)
    model = tg.estimate(counts, method, dev=dev)
    actual = [10**token.log_prob for line in dev for token in model.score_tokens(line)]
    # The tuner takes the sentences in its own order, and the model's parameters are rounded.
    assert np.allclose(np.sort(objectives[0]), np.sort(actual), rtol=0.01, atol=0)
    assert np.log(objectives[0]).sum() == pytest.approx(np.log(actual).sum(), rel=1e-6)


def test_sentences_set_aside_tune_like_a_real_split_and_are_counted():
    model = tg.train(TRAINING, 3, "jelinek-mercer")
    whole = tg.count(TRAINING, 3)
    assert saved(model) == saved(tg.estimate(whole, recorded(model)))
    assert saved(tg.train(TRAINING[::-1], 3, "jelinek-mercer")) == saved(model)

    ids = np.concatenate([[whole.vocabulary.index(w) for w in ["<s>", *line.split(), "</s>"]] for line in TRAINING])
    aside = held_out_text.Sampler.of(whole.vocabulary, 3, len(ids)).sample([ids.astype(np.int32)])
    dev = [line.strip() for line in " ".join(whole.vocabulary[i] for i in aside).replace("<s>", "").split("</s>")[:-1]]
    rest = [line for line in TRAINING if line not in set(dev)]
    assert len(rest) + len(dev) == len(TRAINING)
    assert len(dev) == pytest.approx(len(TRAINING) / 10, rel=0.3)
    split = tg.train(rest, 3, "jelinek-mercer", dev=dev, vocab=whole.vocabulary)
    assert model.method["weights"] == pytest.approx(split.method["weights"], abs=0.002)


def test_a_long_held_out_text_is_sampled(counts, monkeypatch):
    whole = tg.estimate(counts, "kneser-ney", dev=DEV).method["discount"]
    monkeypatch.setattr(held_out_text, "MOST_TOKENS", 6000)
    sampled = tg.estimate(counts, "kneser-ney", dev=DEV).method["discount"]
    assert sampled != whole
    assert sampled[1:] == pytest.approx(whole[1:], abs=0.05)


def test_from_counts_alone_interpolation_asks_for_held_out_text(counts):
    with pytest.raises(tg.UsageError, match="dev="):
        tg.estimate(counts, "jelinek-mercer")


def test_part_of_the_training_text_as_dev_warns(counts):
    with messages() as warned:
        quietly(tg.estimate, counts, dev=TRAINING[:100])
    assert len(warned) == 1


def test_info_shows_the_tuned_values_and_the_dev_file_is_an_input(cli, folder):
    (folder / "train.txt").write_text("\n".join(TRAINING))
    (folder / "dev.txt").write_text("\n".join(DEV))
    command = ["train", "train.txt", "-n", 3, "--dev", "dev.txt", "-o"]
    parameters = json.loads(cli(*command, "m.tally", "--json").out)["parameters"]
    assert [len(row) for row in parameters["discounts"]] == [8, 8, 8]
    assert f"{parameters['discounts'][2][0]:.4g}" in cli("info", "m.tally").out
    assert cli(*command, "dev.txt").status == 2
