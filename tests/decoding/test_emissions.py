"""The forms of an acoustic model's output that are accepted, and the errors for the others."""

import math

import numpy as np
import pytest

import tallygram as tg
from tests.decoding.helpers import LETTERS, spoken, with_value
from tests.helpers import messages

pytestmark = pytest.mark.kernels


def test_logits_probabilities_and_any_type_give_the_same(decoder):
    logits = spoken("the cat sat", noise=2).round() / 4
    log_probs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    expected = decoder.decode(log_probs)
    forms = [logits.astype(kind) for kind in ("f2", ">f4", "g")] + [np.asfortranarray(logits + 50), logits.tolist()]
    for form in [*forms, memoryview(logits), np.exp(log_probs)]:
        found = decoder.decode(form)
        assert (found.words, found.score) == (expected.words, pytest.approx(expected.score, abs=1e-4))
    assert decoder.decode(logits[:0]).text == ""


@pytest.mark.parametrize("value", [0, np.finfo(np.float32).min])
@pytest.mark.parametrize("beam", [1, 7])
def test_ties_and_masks_keep_the_beam_alive(model, value, beam):
    logits = np.full((300, len(LETTERS)), value, np.float32)
    logits[np.arange(300), np.arange(300) % len(LETTERS)] = 0
    with messages():
        assert math.isfinite(tg.Decoder(model, LETTERS, beam).decode(logits).score)


@pytest.mark.parametrize(
    ("emissions", "message"),
    [
        (spoken("the")[None], "looks like a batch"),
        (spoken("the")[0], r"shape \(frames, 29 labels\), not \(29,\)"),
        (spoken("the").T, "transpose"),
        (spoken("the")[:, 1:], "28 columns in the emissions, but 29 labels"),
        ([[0.0], [0.0, 1.0]], "cannot view"),
        ("emissions.npy", "must be an array"),
        (with_value(np.nan, 5), "frame 3 .* NaN"),
        (with_value(np.inf, 5), "frame 3 .* infinity"),
    ],
)
def test_bad_emissions(decoder, emissions, message):
    with pytest.raises(tg.TallygramError, match=message):
        decoder.decode(emissions)


def test_labels_in_the_wrong_order_get_a_warning(model):
    with pytest.warns(tg.TallygramWarning, match="'Z', in column 28.*blank=28"):
        tg.Decoder(model, LETTERS).decode(np.roll(spoken(["<pad>"] * 40 + list("THE|CAT|SAT")), -1, axis=1))
