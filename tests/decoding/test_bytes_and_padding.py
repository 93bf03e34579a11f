"""Frames that pad a batch, and labels that stand for the bytes of a character."""

import string
from itertools import groupby, product

import numpy as np
import pytest

import tallygram as tg

pytestmark = pytest.mark.kernels

LETTERS = ["<pad>", "|", *string.ascii_lowercase]
PIECES = ["<pad>", "▁", "▁caf", "▁the", "▁Paris", *string.ascii_lowercase, "E", "L"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
SENTENCES = ["the café", "the élan vital", "the cafe", "l'été", "山 水", "the λόγος"]


def spoken(names, labels, frames_each=1):
    columns = [column for name in names for column in [labels.index(name)] * frames_each + [0]]
    return 30 * np.eye(len(labels))[columns]


def in_bytes(text):
    return [BYTES[byte] for byte in text.encode()]


@pytest.mark.parametrize("value", [0, -100, 1 / len(LETTERS), -np.inf])
@pytest.mark.parametrize("beam", [5, 100])
def test_padding_changes_no_transcript(model, value, beam):
    random, decoder = np.random.default_rng(1), tg.Decoder(model, LETTERS, beam, word_bonus=8)
    clean = [spoken(text, LETTERS) / 5 for text in ("the|cat", "a", "the|dog|sat|on", "the|ca")]
    utterances = [each + random.normal(size=each.shape) for each in clean]
    batch = np.stack([np.pad(each, [(0, 60 - len(each)), (0, 0)], constant_values=value) for each in utterances])
    assert decoder.decode_batch(batch) == decoder.decode_batch(utterances)
    assert decoder.nbest(batch[0], 5) == decoder.nbest(utterances[0], 5)
    assert decoder.decode(batch[1][2:]).text == ""


def test_padding_counts_as_frames_and_may_come_between_chunks(model):
    frames, padding = spoken("the|cat", LETTERS, frames_each=2), np.zeros((10, len(LETTERS)))
    stream = tg.Decoder(model, LETTERS).stream()
    for chunk in (padding, frames[:1], padding, frames[1:]):
        stream.feed(chunk)
    assert stream.finish().words == (("the", 10, 27), ("cat", 32, 39))


@pytest.mark.filterwarnings("error")
def test_padding_is_not_taken_for_a_misplaced_blank(model):
    frames = np.pad(spoken("the|cat", LETTERS)[:, ::-1], [(0, 200), (0, 0)])
    assert tg.Decoder(model, LETTERS[::-1]).decode(frames).text == "the cat"


def test_probabilities_whose_small_values_were_cut_off_are_not_taken_for_logits(model):
    assert tg.Decoder(model, LETTERS).decode(spoken("mat|a|zebra", LETTERS) / 30 * 0.9).text == "mat a zebra"


@pytest.fixture(scope="module")
def decoder():
    return tg.Decoder(tg.train(SENTENCES, 2, "witten-bell"), PIECES + BYTES)


@pytest.mark.parametrize("frames_each", [1, 3])
@pytest.mark.parametrize(
    ("names", "text"),
    [
        (["▁the", "▁caf", *in_bytes("é")], "the café"),
        (["▁caf", "e", *in_bytes("\u0301")], "café"),
        (["▁the", "▁", *in_bytes("É"), *"lan"], "the élan"),
        (["l", *in_bytes("’é"), "t", *in_bytes("é")], "l'été"),
        (["▁the", *in_bytes(" λόγος")], "the λόγος"),
        (in_bytes("山水"), "山 水"),
        (["▁the", *in_bytes("\u00a0"), *"cafe"], "the cafe"),
    ],
)
def test_bytes_spell_the_models_words(decoder, names, text, frames_each):
    best = decoder.decode(spoken(names, PIECES + BYTES, frames_each))
    assert (best.text, best.spelling_cost) == (text, 0)
    assert best.lm_score == pytest.approx(decoder.model.score(text))
    assert best.acoustic_score == pytest.approx(0, abs=1e-4)


def test_bytes_spell_unknown_words_and_phrases(decoder):
    frames = spoken(["▁the", "▁", *in_bytes("ø𝄞"), "l"], PIECES + BYTES)
    assert (decoder.decode(frames).text, decoder.decode(frames).spelling_cost) == ("the ø𝄞l", 3 * 0.5)
    assert decoder.decode(frames, phrases=["ø𝄞l"]).spelling_cost == 0


@pytest.mark.parametrize(
    "bad", [b"\xc3", b"\xa9", b"\xff", b"\xe0\x83\xa9", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\x1b"]
)
def test_bytes_that_form_no_letter_spell_nothing(decoder, bad):
    names = [BYTES[byte] for byte in bad]
    with np.errstate(divide="ignore"):
        frames = np.log(spoken(["▁the", *names, "▁caf", *names, "e", *names], PIECES + BYTES))
    assert decoder.decode(frames).text == "the cafe"


def test_labels_that_are_all_bytes(model):
    labels = ["<pad>", *BYTES]
    assert tg.Decoder(model, labels).decode(spoken(in_bytes("the catß sat"), labels)).text == "the catß sat"


@pytest.mark.parametrize("seed", range(5))
def test_the_search_with_bytes_finds_the_best_of_all_paths(seed):
    spellings = {"<pad>": b"", "|": b" ", "a": b"a", "<0xC3>": b"\xc3", "<0xA9>": b"\xa9"}
    model = tg.train(["é a", "aé é", "éé a"], 2, "witten-bell")
    frames = np.random.default_rng(seed).normal(0, 2, (6, len(spellings)))
    frames -= np.log(np.exp(frames).sum(axis=1, keepdims=True))
    pieces, acoustic = list(spellings.values()), {}
    for path in product(range(len(pieces)), repeat=len(frames)):
        words = tuple(b"".join(pieces[column] for column, _ in groupby(path)).decode(errors="ignore").split())
        acoustic[words] = max(acoustic.get(words, -np.inf), frames[range(len(frames)), path].sum())
    scores = {" ".join(words): score + model.score(list(words)) + 2 * len(words) for words, score in acoustic.items()}
    found = tg.Decoder(model, list(spellings), 10**6, lm_weight=1, letter_cost=0).nbest(frames, 10)
    assert [each.score for each in found] == pytest.approx(sorted(scores.values())[::-1][:10], abs=1e-4)
    assert [each.score for each in found] == pytest.approx([scores[each.text] for each in found], abs=1e-4)
