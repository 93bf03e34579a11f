"""Phrases with slots, weights and case; padded batches; and the confidence of words."""

import math
import pickle

import numpy as np
import pytest

import tallygram as tg
from tests.decoding.helpers import LETTERS, mumbled, spoken, train
from tests.helpers import SENTENCES

pytestmark = pytest.mark.kernels


def test_slots_stand_for_every_filling(decoder):
    frames, slots = spoken("call ana at home", noise=9), {"name": ["ana", "bo li"], "place": ["home", "work"]}
    filled = [f"call {name} at {place}" for name in slots["name"] for place in slots["place"]]
    assert decoder.nbest(frames, 3, phrases=["call {name} at {place}"], slots=slots) == decoder.nbest(
        frames, 3, phrases=filled
    )


def test_too_many_combinations_still_hold_every_value(decoder, monkeypatch):
    monkeypatch.setattr("tallygram.decoding.phrase_list._MOST_COMBINATIONS", 2)
    slots = {"a": ["xa", "xb", "xc"], "b": ["ya", "yb"]}
    assert decoder.decode(spoken("xa xb xc ya yb"), phrases=["{a} {b}"], slots=slots).spelling_cost == 0


def test_a_weight_favours_its_phrase(decoder):
    frames = mumbled("the kat", 4, "c", 1)
    found = [decoder.decode(frames, phrases={"the kat": weight}).text for weight in (0.01, 100)]
    assert found == ["the cat", "the kat"]


def test_a_phrase_keeps_its_case_only_where_it_is_whole(decoder):
    options = {"phrases": ["Call {name}", "The Mat."], "slots": {"name": ["Ana McLean"]}}
    with pytest.warns(tg.TallygramWarning, match="'Mat.'"):
        found = decoder.decode(spoken("call ana mclean call the cat ana mclean"), **options)
    assert found.text == "Call Ana McLean call the cat Ana McLean"
    assert found.words[2] == ("McLean", 18, 28)
    upper = tg.Decoder(train(["DIE STRASSE IST"]), LETTERS)
    assert upper.decode(spoken("die strasse ist"), phrases=["Straße ist"]).text == "DIE Straße ist"


def test_a_phrase_may_have_decomposed_accents():
    labels = ["<pad>", "|", *"acefé"]
    decoder, frames = tg.Decoder(train(["a café"]), labels), spoken(list("a|café"), labels)
    assert decoder.decode(frames, phrases=["cafe\u0301"]) == decoder.decode(frames, phrases=["café"])


def test_phrases_with_no_model():
    decoder, frames = pickle.loads(pickle.dumps(tg.Decoder(None, LETTERS))), mumbled("call ana lima", 10, "e", 2)
    plain = decoder.decode(frames)
    assert (decoder.model, plain.text, plain.lm_score) == (None, "CALL ANA LEMA", pytest.approx(0, abs=1e-4))
    assert decoder.decode(frames, phrases=["Ana Lima"]).text == "CALL Ana Lima"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"phrases": ["call {name}"]}, "slot {name}, but it is given no values"),
        ({"phrases": ["call"], "slots": {"name": ["a"]}}, "no phrase has {name}"),
        ({"phrases": ["{name}"], "slots": {"name": "ana"}}, "values of the slot 'name' must be a list"),
        ({"slots": ["ana"]}, "slots= must map"),
        ({"phrases": {"ana": 0}}, "weight of 'ana' must be"),
        ({"history": ["the"]}, "history= must be a string"),
        ({"phrase": ["ana"]}, "did you mean phrases="),
        ({"lengths": [2]}, "1 length for 2 utterances"),
        ({"lengths": [2, 2, 2]}, "3 lengths for 2 utterances"),
        ({"lengths": [2, 16000]}, "utterance 1 has 6 frames.*not samples"),
        ({"lengths": [0.5, 1.0]}, "whole numbers of frames"),
    ],
)
def test_wrong_options(decoder, options, message):
    with pytest.raises(tg.UsageError, match=message):
        decoder.decode_batch([spoken("the")] * 2, **options)


def test_lengths_cut_off_whatever_the_padding_holds(decoder):
    batch = np.stack([spoken("the cat"), spoken("a dog x")])
    batch[1, -1] = np.nan
    found = decoder.decode_batch(batch, lengths=np.array([14, 10]))
    assert found == [decoder.decode(batch[0]), decoder.decode(batch[1, :10])]


@pytest.mark.parametrize("tokenize", ["whitespace", "chars"])
def test_confidence_is_the_share_against_the_rival(tokenize):
    decoder = tg.Decoder(train(SENTENCES, 3, tokenize=tokenize), LETTERS, beam=10_000)
    frames = 3 * spoken("the cat sat on the mat")
    frames[8, LETTERS.index("K")] = 96
    best, second = decoder.nbest(frames, 2)
    assert {best.text, second.text} == {"the cat sat on the mat", "the kat sat on the mat"}
    share = 1 / (1 + math.exp((second.score - best.score) / 2))
    assert 0.5 < share < 0.998
    for found in (best, decoder.decode(frames), pickle.loads(pickle.dumps(best))):
        assert [word.confidence for word in found.words] == pytest.approx([1, share, 1, 1, 1, 1], abs=1e-4)
        assert found.confidence == pytest.approx((5 + share) / 6, abs=1e-4)
    assert [word.confidence for word in second.words] == pytest.approx([1, 1 - share, 1, 1, 1, 1], abs=1e-4)


def test_the_confidence_that_nothing_was_said():
    decoder, frames = tg.Decoder(None, LETTERS), spoken(["<pad>"])
    frames[0, LETTERS.index("A")] = 29
    assert (decoder.decode(frames).text, decoder.decode(frames).confidence) == ("", pytest.approx(0.6225, abs=1e-3))


@pytest.mark.parametrize("tokenize", ["words", "chars"])
def test_a_stream_gives_the_same_confidence_and_case(tokenize):
    decoder = tg.Decoder(train(SENTENCES, 3, tokenize=tokenize), LETTERS)
    frames, options = spoken(" ".join([*SENTENCES, "ana lima"] * 12), noise=7), {"phrases": ["Ana Lima", "The Dog"]}
    stream, whole = decoder.stream(**options), decoder.decode(frames, **options)
    for start in range(0, len(frames), 37):
        stream.feed(frames[start : start + 37])
    found = stream.finish()
    assert stream._search.settled
    assert (found, found.confidence) == (whole, pytest.approx(whole.confidence))
    assert [word.confidence for word in found.words] == pytest.approx([word.confidence for word in whole.words])
    assert "Ana Lima" in found.text
