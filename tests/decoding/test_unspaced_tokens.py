"""The search divides scripts with no spaces into the tokens that the "words" tokeniser makes."""

import numpy as np
import pytest

import tallygram as tg

pytestmark = pytest.mark.kernels

LABELS = ["<pad>", "▁", "▁山水", "水山", *"山水火かカナ\u3099abc1,'"]
BYTES = ["<pad>", "▁", *(f"<0x{byte:02X}>" for byte in range(256))]


def spoken(names, labels=LABELS):
    return 60 * np.eye(len(labels))[[column for name in names for column in (labels.index(name), 0)]]


def trained(sentences, tokenize="words"):
    return tg.train(sentences, 2, "witten-bell", tokenize=tokenize)


@pytest.fixture(scope="module")
def decoder():
    return tg.Decoder(trained(["山水abc", "ab 山, カナ水", "が 1"]), LABELS)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("山abc", ["山", "abc"]),
        ("ab火1", ["ab", "火", "1"]),
        ("カナ水", ["カナ", "水"]),
        ("か\u3099", ["が"]),
        (["▁山水", "水山", *"ab"], ["山", "水", "水", "山", "ab"]),
    ],
)
def test_a_chinese_character_is_a_word(decoder, names, words):
    best = decoder.decode(spoken(names))
    assert [word.text for word in best.words] == words
    assert best.lm_score == pytest.approx(decoder.model.score(best.text))


@pytest.mark.parametrize("seed", range(20))
def test_random_frames_get_the_score_of_their_text(decoder, seed):
    frames = np.random.default_rng(seed).normal(0, 10, (15, len(LABELS)))
    frames[:, [LABELS.index("か"), LABELS.index("\u3099")]] = -np.inf
    for each in decoder.nbest(frames, 5):
        assert each.lm_score == pytest.approx(decoder.model.score(each.text), abs=1e-4)


def test_longer_words_of_the_model_and_the_lexicon_stay_within_reach():
    model = trained([["山水", "abc"], ["火"]])
    assert tg.Decoder(model, LABELS).decode(spoken("山水")).text == "山水"
    assert tg.Decoder(model, LABELS).decode(spoken(["▁山水"])).text == "山水"
    assert tg.Decoder(trained(["abc"]), LABELS, lexicon={"abc": ["火 山"]}).decode(spoken("火山")).text == "abc"


@pytest.mark.parametrize("tokenize", ["words", "chars"])
def test_bytes_get_the_score_of_their_text(tokenize):
    decoder = tg.Decoder(trained(["ab 山水", "a b"], tokenize), BYTES)
    for text in ("山ab", "a火b", "1\u0f0b1", "a ▁ b"):
        best = decoder.decode(spoken([f"<0x{byte:02X}>" for byte in text.encode()], BYTES))
        assert best.text.replace(" ", "") == text.replace(" ", "").replace("▁", "")
        assert best.lm_score == pytest.approx(decoder.model.score(best.text))
