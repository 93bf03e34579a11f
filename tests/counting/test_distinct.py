"""The bound on a text's distinct n-grams, which is estimated from a sample."""

import numpy as np
import pytest

import tallygram as tg
from tallygram.counting.distinct import most_ngrams
from tallygram.runtime import parallel
from tallygram.text.corpus import Corpus
from tallygram.text.encode import Encoder, Reading
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.vocabulary_rules import VocabularyRules
from tests.helpers import zipf_sentences


@pytest.mark.parametrize(("sentences", "slack"), [(300, 1), (60_000, 1.1)])
def test_the_bound_on_distinct_ngrams_holds_closely_whichever_table_numbered_the_words(sentences, slack, monkeypatch):
    monkeypatch.setattr("tallygram.text.encode._ORDINARY_BLOCK_BYTES", 100_000)
    text = zipf_sentences(sentences // 2) * 2
    with parallel.threads(3):
        encoder = Encoder(Corpus(sentences=text), Reading(Tokenizer(), "<unk>", VocabularyRules()))
        list(encoder.hold())
        bounds = most_ngrams(encoder, 4)
    exact = np.cumsum(tg.count(text, 4).ngrams)
    assert (exact <= bounds).all()
    assert bounds[-1] <= slack * exact[-1]
