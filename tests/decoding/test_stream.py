"""Decoding in chunks and in batches gives the same transcripts as one call does."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tests.decoding.helpers import LETTERS, spoken, with_value
from tests.helpers import SENTENCES

pytestmark = pytest.mark.kernels


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([1, 5, 100]), st.integers(1, 400))
def test_a_stream_is_the_same_as_one_call(model, seed, beam, size):
    decoder, logits = tg.Decoder(model, LETTERS, beam), spoken(" ".join([*SENTENCES, "zebra"] * 3), noise=8, seed=seed)
    stream = decoder.stream()
    so_far = [stream.feed(logits[start : start + size]) for start in range(0, len(logits), size)]
    assert so_far[0] == decoder.decode(logits[:size])
    assert stream.finish() == so_far[-1] == decoder.decode(logits)
    assert so_far[-1].score == pytest.approx(decoder.nbest(logits, 3)[0].score)
    assert so_far[-1].lm_score == pytest.approx(model.score(so_far[-1].text))


def test_a_long_stream_keeps_only_its_words(decoder):
    sentence, stream = "the cat sat on the zebra ", decoder.stream()
    for seed in range(400):
        found = stream.feed(spoken(sentence, noise=1, seed=seed))
    assert found.text == (400 * sentence).strip()
    assert found.words[-1] == ("zebra", 20_000 - 12, 20_000 - 4)
    links = 400 * (6 + len("zebra"))  # one for each word, and for each letter of an unknown one
    assert 0.9 * links < stream._search.settled <= links


def test_a_stream_survives_a_bad_chunk_but_not_its_end(decoder):
    stream = decoder.stream()
    stream.feed(spoken("the "))
    with pytest.raises(tg.InputError, match="NaN"):
        stream.feed(with_value(np.nan, 0))
    assert stream.feed(spoken("cat")).text == stream.finish().text == "the cat"
    with pytest.raises(tg.UsageError, match="finished"):
        stream.feed(spoken("sat"))


def test_batches_and_copies(decoder):
    utterances = [spoken(text, noise=9, seed=seed) for seed, text in enumerate(SENTENCES * 4)]
    expected = [decoder.decode(each, phrases=["a rat"]) for each in utterances]
    assert decoder.decode_batch(iter(utterances), phrases=["a rat"], threads=3) == expected
    assert pickle.loads(pickle.dumps(decoder)).decode_batch(utterances, phrases=["a rat"]) == expected
    with pytest.raises(tg.InputError, match="of utterance 1 holds NaN"):
        decoder.decode_batch([utterances[0], with_value(np.nan, 0)])
    with pytest.raises(tg.UsageError, match="for one, use decode"):
        decoder.decode_batch(utterances[0])
