"""How the blank, the word boundary and the letters are worked out from the labels."""

import json
import math
import string
import unicodedata

import numpy as np
import pytest

import tallygram as tg
from tests.decoding.helpers import LETTERS, spoken, train

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize(
    ("labels", "pieces", "text"),
    [
        (["", " ", "a", "b"], "ab a", "ab a"),
        (["-", "|", "A", "B"], "AB|A", "ab a"),
        (["_", "<space>", "a", "b"], ["a", "b", "<space>", "a"], "AB A"),
        (["<s>", "<pad>", "|", "a", "b"], "abb|a", "abb a"),  # fairseq's blank is <s>
        (["<blk>", "▁th", "e", "▁c", "at", "|"], ["▁th", "e", "▁c", "at"], "the cat"),
        (["[PAD]", "[UNK]", "th", "##e", "cat"], ["th", "##e", "cat"], "the cat"),
        (["<pad>", "|", "a", "A", "b"], "Ab|ab", "Ab ab"),
        (["<pad>", "|", "a", "A", "b"], "Ab|ab", "ab ab"),
        (["<pad>", "|", *"ДАНЕТЙ"], "ДАЙ|НЕТ", "дай нет"),
        (["<pad>", "|", *"ΟΣ"], "ΣΟΣ", "σος"),
        (["<pad>", "|", *"SAE"], "ASSE", "aße"),
        (["<pad>", "|", *"İIL"], "İL|IL", "il ıl"),
        (["<pad>", "|", *"é'l"], "l'é", unicodedata.normalize("NFD", "l’é")),
        (["<pad>", "|", *"한구억"], "한국|어", "한국 어"),
        (["<pad>", *map(chr, range(0x4E00, 0x5400))], "中国人".replace("国", "华"), "中华 人"),
    ],
)
def test_labels_are_worked_out(labels, pieces, text):
    found = tg.Decoder(train([text]), labels).decode(spoken(list(pieces), labels))
    assert (found.text, found.spelling_cost) == (text, 0)


def test_labels_may_be_a_mapping_or_a_file(model, tmp_path):
    mapping = {name: column for column, name in sorted(enumerate(LETTERS), key=lambda each: each[1])}
    (tmp_path / "vocab.json").write_text(json.dumps(mapping), "utf-16")
    for labels in (mapping, tmp_path / "vocab.json", np.array(LETTERS)):
        assert tg.Decoder(model, labels).decode(spoken("the cat")).text == "the cat"


def test_the_blank_and_the_boundary_can_be_given(model):
    labels = ["/", *string.ascii_lowercase]
    logits = np.roll(spoken(list("the/cat"), ["", *labels]), -1, axis=1)
    assert tg.Decoder(model, labels, blank=27, boundary="/").decode(logits).text == "the cat"
    assert tg.Decoder(model, [*labels, "%"], blank="%", boundary="/").decode(logits).text == "the cat"
    assert tg.Decoder(model, LETTERS, boundary="").decode(spoken("thecatsat")).text == "the cat sat"


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([" ", *"thecat"], {}, "which label is the CTC blank.*blank=7"),
        (["<pad>", *"thecat"], {}, "which label marks the word boundary"),
        (["<pad>", "|", " ", *"thecat"], {}, r"whether '\|' or ' '"),
        (["<pad>", "|", *"абв"], {}, "can spell only 0 of .*'the'"),
        (["<pad>", "|"], {}, "none of the labels spells"),
        ({"<pad>": 0, "a": 2}, {}, "'a' has the column 2.*no gaps"),
        ({"eng": {"<pad>": 0}, "fra": {"<pad>": 0}}, {}, "each language"),
        ({"<pad>", "a"}, {}, "in the order of their columns"),
        (LETTERS, {"blank": 99}, "neither a label nor a column"),
        (LETTERS, {"boundary": "/"}, "is no label"),
        (LETTERS, {"beam": 0}, "beam= must be"),
        (LETTERS, {"lm_weight": math.nan}, "lm_weight= must be"),
        (LETTERS, {"phrase_weight": 1}, "phrase_weight= must be"),
    ],
)
def test_what_is_unclear_or_wrong_is_refused(model, labels, options, message):
    with pytest.raises(tg.UsageError, match=message):
        tg.Decoder(model, labels, **options)


def test_wordpiece_joins_a_contraction():
    labels = ["[PAD]", "i", "don", "'", "t", "know", "##t", "##s"]
    decoder = tg.Decoder(tg.train(["i don't know"] * 3, 2, "witten-bell"), labels)
    frames = 12 * np.eye(len(labels))[1:6]
    assert decoder.decode(frames).text == "i don't know"
