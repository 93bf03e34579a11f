"""Mixing gives each n-gram its weighted sum and leaves a sound model, whatever it starts from."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tests.helpers import (
    SENTENCES,
    arpa_rows,
    quietly,
    saved,
    small_blocks,
    zipf_sentences,
)
from tests.strategies import block_rows
from tests.transforms.inputs import QUERIES, models, texts

pytestmark = pytest.mark.kernels


@settings(max_examples=80)
@given(st.lists(models(), min_size=2, max_size=3), block_rows, st.booleans())
def test_a_mixture_is_sound(assert_sound, parts, rows, learnt):
    with small_blocks(rows):
        assert_sound(tg.mix(parts, dev=QUERIES) if learnt else tg.mix(parts, [1 / len(parts)] * len(parts)))


@given(texts, texts, st.integers(1, 4), st.integers(1, 4))
def test_each_ngram_of_a_mixture_has_the_weighted_sum(first, second, first_order, second_order):
    first = [[word.replace("c", "d") for word in words] for words in first]
    parts = [quietly(tg.train, first, first_order), quietly(tg.train, second, second_order, "witten-bell")]
    rows = arpa_rows(saved(tg.mix(parts, [0.3, 0.7]), "m.arpa"))
    assert rows.keys() == {ngram for part in parts for ngram in arpa_rows(saved(part, "m.arpa"))}
    for (*history, word), (log_prob, _) in rows.items():
        probs = [part.prob(word, history) if word in part.vocabulary else 0 for part in parts]
        assert 10**log_prob == pytest.approx(0.3 * probs[0] + 0.7 * probs[1], rel=1e-5)


def test_a_word_that_one_model_lacks_gets_none_of_its_unk():
    mostly_unknown, other = quietly(tg.train, ["<unk> <unk> <unk> a"] * 5, 1), quietly(tg.train, ["a zebra"], 1)
    assert tg.mix([mostly_unknown, other], [0.5, 0.5]).prob("zebra") == pytest.approx(0.5 * other.prob("zebra"))


def test_learnt_weights_find_the_blend_of_the_text():
    first, second = zipf_sentences(900), [line.replace("w", "v") for line in zipf_sentences(900)]
    dev = zipf_sentences(300, seed=1) + [line.replace("w", "v") for line in zipf_sentences(900, seed=2)]
    mixture = tg.mix([quietly(tg.train, text, 2) for text in (first, second)], dev=dev)
    assert mixture.method["weights"] == pytest.approx([0.25, 0.75], abs=0.03)


def test_an_arpa_file_takes_the_tokenizer_of_the_other_model(cli, model):
    model.save("general.arpa")
    quietly(tg.train, ["The dog."], 2, tokenize="words", lowercase=True, output="domain.tally")
    result = json.loads(
        cli("mix", "domain.tally", "general.arpa", "--dev", "corpus.txt", "-o", "m.tally", "--json").out
    )
    assert (result["tokenize"], result["lowercase"], result["order"], result["method"]) == ("words", True, 3, "mixture")


def test_a_cased_arpa_file_is_not_lower_cased_unless_the_user_says_so(cli):
    quietly(tg.train, ["The Cat sat"], 2, output="cased.arpa")
    quietly(tg.train, SENTENCES, 2, lowercase=True, output="lower.tally")
    mixing = ["mix", "lower.tally", "cased.arpa", "--weights", "0.5,0.5", "-o", "m.tally"]
    for refused in (cli(*mixing), cli("filter", "lower.tally", "corpus.txt", "--against", "cased.arpa")):
        assert (refused.status, "would change the words" in refused.err) == (2, True)
    for flag in ("--lowercase", "--no-lowercase"):
        assert cli(*mixing, flag).status == 0
        assert tg.load("m.tally").tokenizer.lowercase == (flag == "--lowercase")


def test_a_model_with_no_weight_changes_nothing():
    first, second = quietly(tg.train, SENTENCES, 3, min_count=2), quietly(tg.train, ["a zebra ate"], 4)
    lines = ["a zebra ate the cat", "new <unk>"]
    assert tg.mix([first, second], [1, 0]).score_batch(lines) == pytest.approx(first.score_batch(lines), abs=1e-5)


def test_a_word_that_a_model_lacks_is_unk_in_its_history():
    parts = [quietly(tg.train, ["<unk> said", "b c", "c b b"] * 3, 2), quietly(tg.train, ["zed said", "said c"], 2)]
    mixture = tg.mix(parts, [0.5, 0.5])
    assert parts[0].prob("said", "zed") > 2 * parts[0].prob("said")
    for word, after in [("said", "zed"), ("new", "")]:
        assert mixture.prob(word, after) == pytest.approx(sum(part.prob(word, after) for part in parts) / 2, rel=1e-5)
