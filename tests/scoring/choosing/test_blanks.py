"""Filling a blank, compared with scoring the whole sentence for each filler."""

import pytest

import tallygram as tg
from tests.helpers import quietly, zipf_sentences
from tests.scoring.choosing.conftest import KINDS, PLAIN_KINDS, SUBWORD_KINDS

pytestmark = pytest.mark.kernels

SENTENCES = ["the ___ sat on the mat", "___ cat", "a dog chased the ___", "___", "okapi _____ okapi the"]


def normalised(scores):
    total = sum(10**score for score in scores.values())
    return pytest.approx({filler: 10**score / total for filler, score in scores.items() if 10**score}, rel=1e-6)


def filled(text, filler):
    return text.replace("_____", "___").replace("___", filler)


def ordinary_words(model):
    return [word for word in model.vocabulary if word not in ("<s>", "</s>", "<unk>")]


@pytest.mark.parametrize("kind", [*PLAIN_KINDS, "words"])
@pytest.mark.parametrize(("bos", "eos"), [(True, True), (False, False)])
def test_each_word_gets_its_share_of_the_sentences_probability(model_of, kind, bos, eos):
    model = model_of(kind)
    for text in SENTENCES:
        found = model.fill(text, 1000, bos=bos, eos=eos)
        assert dict(found) == normalised({w: model.score(filled(text, w), bos, eos) for w in ordinary_words(model)})
        assert found == sorted(found, key=lambda each: -each[1])
        assert model.fill(text, 2, bos=bos, eos=eos) == found[:2]


def test_a_vocabulary_of_several_batches():
    model = quietly(tg.train, zipf_sentences(1500), 4)
    text = "w1 w0 ___ w0 w1 w2 w0"
    assert dict(model.fill(text, "1k")) == normalised({w: model.score(filled(text, w)) for w in ordinary_words(model)})


def test_a_character_model_fills_one_character(model_of):
    model = model_of("chars")
    for text, left, right in [("the c___t", "the▁c", "t"), ("a ___ t", "a▁", "▁t"), (" ___he ", "", "he")]:
        expected = {each: model.score([*left, each, *right]) for each in ordinary_words(model)}
        assert dict(model.fill(text, 100)) == normalised(expected)
    assert model.fill("the___cat", 1)[0][0] == "▁"


@pytest.mark.parametrize("kind", SUBWORD_KINDS)
def test_a_subword_model_fills_a_whole_word(model_of, kind):
    model = model_of(kind)
    for text in ("the ___ sat", "___ cat."):
        found = dict(model.fill(text, 100))
        assert {"the", "cat"} <= set(found)
        assert "at" not in found
        assert found == normalised({word: model.score(filled(text, word)) for word in found})


@pytest.mark.parametrize("kind", KINDS)
def test_candidates_may_be_any_texts(model_of, kind):
    model, text, fillers = model_of(kind), "the ___ sat on a mat", ["cat", "", "big dog", "dog", "cat"]
    expected = {filler: model.score(filled(text, filler)) for filler in fillers}
    assert dict(model.fill(text, candidates=fillers)) == normalised(expected)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("the cat", {}, "has 0"),
        ("___ cat ___", {}, "has 2"),
        (["the", "___"], {}, "takes a string"),
        ("___", {"candidates": []}, "one or more strings"),
        ("___", {"candidates": "cat"}, "one or more strings"),
        ("___", {"k": 0}, "k must be"),
    ],
)
def test_mistakes(model, text, options, message):
    with pytest.raises(tg.UsageError, match=message):
        model.fill(text, **options)
