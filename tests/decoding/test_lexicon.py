"""Lexicons of pronunciations and of written forms, and punctuation among the labels."""

import pickle
import string

import numpy as np
import pytest

import tallygram as tg
from tests.decoding.helpers import LETTERS, spoken, train

pytestmark = pytest.mark.kernels

PHONES = ["<blk>", "SIL", "DH", "AH", "K", "AE", "T", "S", "IY"]
KALDI = ";;; a comment\n!SIL SIL\n<UNK> SPN\nthe DH AH\nthe(2) DH IY\ncat K AE T #1\nsat S AE T\nKit\tK IY T\n\n"


def test_punctuation_comes_out_as_it_was_spelt():
    text, labels = "The cat ate, the dog didn't (it's 3.5).", ["<pad>", " ", *string.ascii_letters, *"35,.'()"]
    model = train([text, "The dog sat."], 3, tokenize="words")
    for said in (text, "The cat ate, the dog sat.", "the dogs' cat ,ate"):
        best = tg.Decoder(model, labels).decode(spoken(list(said), labels))
        assert (best.text, best.lm_score) == (said, pytest.approx(model.score(said)))
        assert [word.text for word in best.words] == model.tokenizer.split(said)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_phones_with_a_lexicon_file(model, tmp_path, encoding):
    (tmp_path / "lexicon.txt").write_bytes(KALDI.replace("\n", "\r\n").encode(encoding))
    options = {"encoding": encoding} if encoding == "utf-16" else {}
    decoder = pickle.loads(pickle.dumps(tg.Decoder(model, PHONES, lexicon=tmp_path / "lexicon.txt", **options)))
    frames = spoken(["DH", "IY", "K", "AE", "T", "SIL", "S", "AE", "T", "K", "IY", "T"], PHONES)
    assert decoder.decode(frames).words == (("the", 0, 2), ("cat", 4, 8), ("sat", 12, 16), ("Kit", 18, 22))
    assert decoder.decode(frames).lm_score == pytest.approx(model.score("the cat sat kit"))
    assert decoder.decode(frames, phrases=["sat Kit"]).lm_score > decoder.decode(frames).lm_score


def test_a_word_that_is_cut_off_is_left_out(model):
    lexicon = {"the": ["DH", "AH"], "cat": ["K", "AE", "T"]}
    with np.errstate(divide="ignore"):
        frames = np.log(spoken(["DH", "AH", "IY", "K", "AE"], PHONES))
    best = tg.Decoder(model, PHONES, lexicon=lexicon).decode(frames)
    assert (best.text, best.acoustic_score) == ("the", pytest.approx(0, abs=1e-4))


def test_phones_of_several_letters_stay_apart():
    labels, lexicon = ["<pad>", "t", "s", "ts", "ə"], {"one": "t s ə", "two": "ts ə"}
    decoder = tg.Decoder(train(["one two"]), labels, lexicon=lexicon)
    assert decoder.decode(spoken(["ts", "ə", "t", "s", "ə"], labels)).text == "two one"


@pytest.mark.parametrize("tokenize", ["whitespace", "words"])
def test_written_forms(tokenize):
    model = train(["turn on the Wi-Fi", "copy it to S3 now"], 3, tokenize=tokenize, lowercase=True)
    lexicon = {"Wi-Fi": ["w i f i |", "why|fi"], "S3": ["s | t h r e e"]}
    decoder = tg.Decoder(model, LETTERS, lexicon=lexicon)
    for said, text in [("the wifi zooms", "the Wi-Fi zooms"), ("why fi to s  three now", "Wi-Fi to S3 now")]:
        best = decoder.decode(spoken(said))
        assert (best.text, best.lm_score) == (text, pytest.approx(model.score(text)))
    assert decoder.decode(spoken("to s three"), phrases=["to S3"]).words[1] == ("S3", 6, 18)
    only = tg.Decoder(model, LETTERS, lexicon=lexicon | {"on": "o n"}, lexicon_only=True)
    assert only.decode(spoken("it on wifi")).text == "on Wi-Fi"


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (PHONES, {}, "labels are phones, such as 'AH'.*lexicon="),
        (["<pad>", "|", "dh", "ah0", "k", "ae1", "t"], {}, "labels are phones"),
        (["<pad>", "|", *"ðəkætsɪʃ"], {}, "labels are phones, such as 'ə'"),
        (["<pad>", "zh", "ang1", "x"], {}, "If the labels are phones"),
        (LETTERS, {"lexicon": {"yes": "Y EH S", "no": "N OW"}}, "2 symbols not among the labels.*'EH', 'OW'.*'yes'"),
        (PHONES, {"lexicon": {"the": "DH AH0"}}, "mark no stress"),
        (PHONES, {"lexicon": {"the": "1.0 DH AH"}}, "lexiconp.txt"),
        (PHONES, {"lexicon": {"the": "dh ah"}}, "labels' case"),
        (PHONES, {"lexicon": {"kit": "K IY T"}}, "none of the model's words"),
        (PHONES, {"lexicon": {"the": "SIL"}}, "no label that spells"),
        (PHONES, {"lexicon": {"the": 3}}, "must map each word"),
        (PHONES, {"lexicon": {}}, "has no words"),
        (LETTERS, {"lexicon_only": True}, "needs lexicon="),
        (LETTERS, {"beam": 100_000_000}, "beam= must be a whole number from 1 to 1,000,000"),
    ],
)
def test_errors_name_their_cause(model, labels, options, message):
    with pytest.raises(tg.UsageError, match=message):
        tg.Decoder(model, labels, **options)


def test_a_list_of_words_is_no_lexicon(model, tmp_path):
    (tmp_path / "words.txt").write_bytes(b"the t h e\ncat\n")
    with pytest.raises(tg.InputError, match="line 2: 'cat' has no spelling"):
        tg.Decoder(model, LETTERS, lexicon=tmp_path / "words.txt")


def test_an_alphabet_with_letters_from_the_ipa_is_not_phones():
    labels = ["<pad>", "|", *"ɓɗaeo"]
    assert tg.Decoder(train(["ɓe ɗo a"]), labels).decode(spoken(list("ɓe|ɗo"), labels)).text == "ɓe ɗo"


@pytest.mark.parametrize("word", ["cat", "CAT"])
def test_a_word_is_no_rival_to_its_own_entry(model, word):
    decoder = tg.Decoder(model, LETTERS, lexicon={word: ["c a t |", "c a t", "k a t"]})
    best, second = decoder.nbest(spoken("the cat"), 2)
    assert (best.text, best.confidence) == (f"the {word}", pytest.approx(1, abs=1e-3))
    assert second.text.lower() != "the cat"
