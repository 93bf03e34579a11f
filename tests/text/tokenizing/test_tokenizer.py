"""The built-in tokenisers, and how a model saves its tokeniser and applies it to queries."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tests.helpers import loaded, quietly, saved

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize(
    ("name", "text", "tokens"),
    [
        ("whitespace", " Hi,\tthere!\n", "Hi, there!"),
        ("words", "Don't say 'no'—it’s 3.14, not 1,000.", "Don't say ' no ' — it's 3.14 , not 1,000 ."),
        ("words", "well-known x_1 (a)", "well - known x_1 ( a )"),
        ("words", "हिन्दी भाषा।", "हिन्दी भाषा ।"),
        ("words", "我爱NLP。カタカナです", "我 爱 NLP 。 カタカナ で す"),
        ("words", "cafe\u0301\xa0au\u2028lait", "café au lait"),
        ("words", "ok👍🏽!", "ok 👍🏽 !"),
        ("words", "<b>x<unk></b>", "< b > x <unk> < / b >"),
        ("chars", " a  e\u0301\xa0b ", "a ▁ é ▁ b"),
        ("chars", "<s> a <unk>b </s>", "<s> a ▁ <unk> b </s>"),
    ],
)
def test_tokens(name, text, tokens):
    assert tg.Tokenizer(name).split(text) == tokens.split(" ")


@given(st.text(st.characters(codec="utf-8", exclude_characters="▁\ufeff")), st.sampled_from(["words", "chars"]))
def test_only_white_space_is_lost(text, name):
    kept = "".join(tg.Tokenizer(name).split(text)).replace("▁", "")
    assert kept == "".join(unicodedata.normalize("NFC", text).split())


def test_the_saved_tokenizer_applies_to_every_query():
    model = loaded(saved(quietly(tg.train, ["Hello, Café!", "hello there"], 3, tokenize="words", lowercase=True)))
    text, tokens = "HELLO,CAFE\u0301", ["hello", ",", "café"]
    assert [token.text for token in model.score_tokens(text)] == [*tokens, "</s>"]
    assert model.score(text) == model.score(tokens) == model.score(["HELLO", ",", "CAFE\u0301"])
    assert model.score_batch([text])[0] == model.evaluate([text]).log_prob == model.score(tokens)
    assert model.prob("CAFÉ", after="Hello,") == model.prob("café", after=tokens[:2])
    assert model.advance(model.start(), "HELLO") == model.advance(model.start(), "hello")


def test_a_character_model_knows_a_final_space():
    model = quietly(tg.train, ["ab cd", "abx"], 3, tokenize="chars")
    _, _, space, c, _, _ = (10**token.log_prob for token in model.score_tokens("ab cd"))
    assert model.prob(" ", after="ab") == space
    assert model.prob("c", after="ab ") == c
    assert model.score(list("ab cd")) == model.score("ab cd")


def test_an_arpa_file_alone_has_no_tokenizer():
    model = quietly(tg.train, ["Ab cd"], 3, tokenize="chars", lowercase=True)
    text = saved(model, "m.arpa").partition(b"\n")[2]  # without the mark, as another tool would write it
    assert loaded(text).tokenizer is None
    assert loaded(text, tokenize="chars", lowercase=True).score("AB C") == model.score("AB C")


def test_load_replaces_only_what_it_is_given():
    content = saved(quietly(tg.train, ["a b"], 2, tokenize="words"))
    assert loaded(content, lowercase=True).tokenizer == tg.Tokenizer("words", lowercase=True)
