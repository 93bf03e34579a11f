"""The folding and the scores of CCNet and datatrove."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest

import tallygram as tg
from tallygram.filtering.ccnet import normalized
from tests.helpers import SENTENCES, client, quietly


@pytest.mark.kernels
def test_normalisation():
    text = " Él paid 1,250.75 — «１٣»…\r\nİt’s\x85 한．"
    ending = "...it's " + unicodedata.normalize("NFD", "한") + ". "
    assert normalized(text, "ccnet") == 'el paid 0,000.00  -  "00"' + ending
    assert normalized(text, "datatrove") == 'el paid 0.0  -  "0"' + ending
    numbers = "1،2 3٫٤5 6⎖7 8⎘9 1⎙2 3. 4\t5 6，7 8,"
    assert normalized(numbers, "datatrove") == "0 0 0 0 0⎙0 0. 00 0,0 0,"


@pytest.mark.parametrize("pipeline", ["ccnet", "datatrove"])
def test_scores_are_those_of_a_loop_over_sentencepiece_and_kenlm(cli, kenlm, pipeline):
    library, text = client("sentencepiece"), [*SENTENCES, "the cat ate 0 of 000 fish"]
    library.SentencePieceTrainer.train(sentence_iterator=iter(text), model_prefix="sp", vocab_size=30, minloglevel=2)
    quietly(tg.train, text, 4, tokenize="sp.model", like=pipeline, min_count=2).save("model.bin")
    plain = {
        "The Cät\nsat": "the catsat",
        "<s>a 猫猫</s> <unk>": None,
        "123 “fish”": '000 "fish"',
        "a  dog\u00a0": "a  dog",
    }
    Path("docs.jsonl").write_text("\n".join(json.dumps({"text": each}) for each in plain))
    result = cli("filter", "model.bin", "docs.jsonl", "--tokenize", "sp.model", "--like", pipeline, "-o", "out.jsonl")
    assert result.status == 0, result.err
    processor, peer = library.SentencePieceProcessor("sp.model"), kenlm.Model("model.bin")
    zeros = "000" if pipeline == "ccnet" else "0"
    pieces = [processor.encode_as_pieces((after or before).replace("000", zeros)) for before, after in plain.items()]
    expected = [10 ** (-peer.score(" ".join(each)) / (len(each) + 1)) for each in pieces]
    np.testing.assert_allclose(
        [each["perplexity"] for each in map(json.loads, Path("out.jsonl").read_text().splitlines())],
        expected,
        rtol=1e-5,
    )
