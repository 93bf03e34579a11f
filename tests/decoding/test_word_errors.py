"""Word error rates, and tuning the weights to lower them."""

import json
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.decoding.word_errors import best_weights, word_errors
from tests.decoding.helpers import LETTERS, mumbled, spoken
from tests.helpers import quietly

pytestmark = pytest.mark.kernels


@given(st.text("abc", max_size=6), st.text("abd", max_size=6))
def test_word_errors_are_the_edit_distance(found, reference):
    @cache
    def distance(a, b):
        if not (a and b):
            return len(a + b)
        return min(distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0]))

    assert word_errors(found, reference) == distance(found, reference)


def test_word_error_rate(decoder):
    assert decoder.word_error_rate(["the cat", "a"], ["THE FAT CAT SAT", ""]) == 75
    with pytest.warns(tg.TallygramWarning, match="'cat.'"):
        decoder.word_error_rate(["the cat"], ["the cat."])
    with pytest.raises(tg.UsageError, match="2 references for 1 utterance"):
        decoder.word_error_rate(["a"], ["a", "b"])


def test_the_weights_leave_the_grid():
    assert best_weights(lambda w: (w[0] - 6.25) ** 2 + (w[1] + 3.5) ** 2, (1, 1)) == (6.25, -3.5)


def test_tuning(model):
    utterances, references = [mumbled("the cat sat", 4, "k", 8), spoken("a dog")], ["the cat sat", "a dog"]
    deaf = tg.Decoder(model, LETTERS, lm_weight=0, word_bonus=0)
    tuned = deaf.tuned(utterances, references)
    assert [each.text for each in tuned.decode_batch(utterances)] == references
    assert (deaf.lm_weight, deaf.decode(utterances[0]).text) == (0, "the kat sat")


def test_real_speech_gains_from_a_model(data):
    with np.load(data / "speech" / "names.npz") as arrays:
        utterances = list(arrays.values())
    references = (data / "speech" / "names.txt").read_text().splitlines()
    listed = json.loads((data / "speech" / "contacts.json").read_text())
    model = quietly(tg.train, [template.format("someone") for template in listed["templates"]], 3)
    greedy, decoder = (tg.Decoder(model, data / "speech" / "labels.json", lm_weight=weight) for weight in (0, 2.5))
    found = [
        greedy.decode_batch(utterances),
        *(decoder.decode_batch(utterances, phrases=p) for p in ([], listed["contacts"])),
    ]
    without_model, with_model, with_names = (decoder.word_error_rate(each, references) for each in found)
    assert without_model > with_model > with_names
