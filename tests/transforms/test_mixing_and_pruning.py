"""Mixing and pruning leave a sound model, whatever they start from."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram.ngrams.storage.store import Store
from tallygram.scoring.model import engine_of
from tallygram.smoothing.tuning.tunable import can_tune
from tallygram.transforms import stationary
from tests.helpers import (
    SENTENCES,
    arpa_rows,
    as_kenlm_sees,
    loaded,
    messages,
    quietly,
    saved,
    small_blocks,
    zipf_sentences,
)
from tests.strategies import arpa_files, block_rows

pytestmark = pytest.mark.kernels

texts = st.lists(st.lists(st.sampled_from(["a", "b", "c", "<unk>"]), max_size=7), min_size=1, max_size=25).filter(any)
QUERIES = ["a b c a", "c c z b", "", "b a a a a b", "d a"]


@st.composite
def models(draw):
    """Trained ones, of which the closed have histories that every word follows, and arbitrary ARPA files."""
    if draw(st.booleans()):
        text, _, _ = draw(arpa_files())
        with messages():
            return loaded(text.replace(" -0.5\n", " -99\n") if draw(st.booleans()) else text)
    closed, renamed = draw(st.booleans()), draw(st.sampled_from("cd"))
    corpus = [
        [renamed if word == "c" or (closed and word == "<unk>") else word for word in words] for words in draw(texts)
    ]
    method = draw(st.sampled_from(["modified-kneser-ney", "katz", "witten-bell", "add-k"]))
    return quietly(tg.train, corpus, draw(st.integers(1, 5)), method, closed_vocab=closed)


@pytest.fixture(scope="module")
def assert_sound(kenlm, tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "model.arpa"

    def check(model):
        assert model.check().worst_sum == pytest.approx(1, abs=2e-5)
        for line, bos in itertools.product(QUERIES, [True, False]):
            assert model.distribution(line, bos=bos).sum() == pytest.approx(1, abs=2e-5)
        model.save(path)
        rows = arpa_rows(path.read_text())
        assert all(ngram[1:] in rows and ngram[:-1] in rows for ngram in rows if len(ngram) > 1)
        if max(map(len, rows)) > 1:
            peer = kenlm.Model(str(path))
            for line in QUERIES:
                for ours, (theirs, _, _) in zip(
                    model.score_tokens(as_kenlm_sees(line, model)), peer.full_scores(line), strict=True
                ):
                    assert (
                        theirs < -80 if ours.log_prob == -math.inf else theirs == pytest.approx(ours.log_prob, abs=2e-5)
                    )

    return check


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


@settings(max_examples=80)
@given(models(), st.integers(0, 12), st.sampled_from([None, 0, 1e-3, 10]), st.integers(0, 3), st.booleans(), block_rows)
def test_a_pruned_model_is_sound(assert_sound, model, extra, threshold, orders_less, few_words, rows):
    limits = {
        "threshold": threshold,
        "order": max(1, model.order - orders_less),
        "vocab": ["a", "c"] if few_words else None,
    }
    with small_blocks(rows), messages():
        whole = tg.prune(model, **limits)
        pruned = tg.prune(model, max_ngrams=whole.ngrams[0] + extra, **limits)
    assert sum(pruned.ngrams) == min(sum(whole.ngrams), whole.ngrams[0] + extra)
    assert pruned.order == limits["order"]
    assert ("b" in pruned.vocabulary) == ("b" in model.vocabulary and not few_words)
    assert_sound(whole)
    assert_sound(pruned)


@settings(max_examples=80)
@given(texts, st.integers(1, 5), st.integers(0, 30), st.booleans(), block_rows, st.data())
def test_pruning_in_training_is_sound(assert_sound, corpus, order, extra, tuned, rows, data):
    method = data.draw(
        st.sampled_from([tg.ModifiedKneserNey(), tg.KneserNey(), tg.KneserNey(backoff=True), tg.Katz(), tg.AddK()])
    )
    size = len(tg.count(corpus, 1).vocabulary) + extra
    cutoffs = sorted(data.draw(st.lists(st.integers(0, 3), min_size=1, max_size=order)))
    with small_blocks(rows), messages():
        options = {"dev": QUERIES if tuned and can_tune(method) else None}
        by_size, by_count = (
            tg.train(corpus, order, method, **options | each) for each in ({"max_ngrams": size}, {"prune": cutoffs})
        )
    assert sum(by_size.ngrams) <= size
    assert_sound(by_size)
    assert_sound(by_count)
    counted = {
        ngram for ngram, count in tg.count(corpus, order).items() if count > cutoffs[min(len(ngram), len(cutoffs)) - 1]
    }
    assert set(arpa_rows(saved(by_count, "m.arpa"))) == counted | {("<s>",), ("</s>",), ("<unk>",)}


def test_history_probabilities_are_those_of_the_models_own_text(monkeypatch):
    """Against the exact stationary distribution of the chain over all pairs of words."""
    monkeypatch.setattr(stationary, "_ITERATIONS", 60)
    model = quietly(tg.train, ["a b a", "b b c a", "c", "a b c"], 3, closed_vocab=True)
    states = [("<s>",), *itertools.product(["<s>", *"abc"], "abc")]
    moves = np.zeros((len(states), len(states)))
    for (row, state), word in itertools.product(enumerate(states), [*"abc", "</s>"]):
        moves[row, 0 if word == "</s>" else states.index((state[-1], word))] += model.prob(word, list(state))
    exact = dict(zip(states, np.linalg.matrix_power(moves, 200)[0], strict=True))

    columns = engine_of(model).layout
    found = stationary.ngram_probabilities(columns, columns.trie.suffixes(), Store())[1]
    pairs = [tuple(model.vocabulary[word] for word in pair) for pair in columns.trie.ngrams(2, slice(0, len(found))).T]
    assert {
        pair: pytest.approx(p, rel=1e-3) for pair, p in zip(pairs, found, strict=True) if pair in exact
    }.items() <= exact.items()
    bigram = tg.prune(model, order=2)
    after_b = sum(p * model.prob("c", list(state)) for state, p in exact.items() if state[-1] == "b")
    assert bigram.prob("c", "b") == pytest.approx(
        after_b / sum(p for state, p in exact.items() if state[-1] == "b"), rel=1e-3
    )


def test_a_smaller_vocabulary_gives_its_mass_to_unk(model):
    pruned = tg.prune(model, vocab=[word for word in model.vocabulary if word != "cat"])
    assert pruned.prob("<unk>") == pytest.approx(model.prob("cat") + model.prob("<unk>"))
    assert pruned.prob("cat") == pytest.approx(pruned.prob("<unk>") / 2)
    assert pruned.prob("on", "dog sat") == pytest.approx(model.prob("on", "dog sat"))


def test_options_that_remove_nearly_everything_warn(cli):
    Path("big.txt").write_text("\n".join(zipf_sentences(500)))
    assert "--prune removes nearly everything" in cli("train", "big.txt", "--prune", "01111", "-o", "m.tally").err
    assert "nearly" not in cli("train", "big.txt", "--prune", "0,1,1,1,1", "-o", "m.tally").err
    assert "--threshold removes nearly everything" in cli("prune", "m.tally", "--threshold", 8, "-o", "p.tally").err
    assert "nearly" not in cli("prune", "m.tally", "--threshold", 1e-8, "-o", "p.tally").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mix model.tally words.tally --weights 0.5,0.5", "different tokenisers"),
        ("mix model.tally mle.tally --weights 0.5,0.5", "cannot mix: maximum likelihood"),
        ("mix model.tally --weights 1", "at least two"),
        ("mix model.tally model.tally --weights 0.5,0.6", "sum to 1"),
        ("mix model.tally model.tally --weights 1", "one weight for each"),
        ("mix model.tally model.tally", "--weights"),
        ("prune model.tally", "how far"),
        ("prune model.tally -n 4", "has order 3"),
        ("prune model.tally --max-ngrams 5", "fewer than the model's 15 words"),
        ("prune model.tally --max-ngrams 1,5", "such as 500000"),
        ("prune model.tally --threshold nan", "0 or more"),
        ("prune mle.tally -n 2", "cannot prune"),
        ("train corpus.txt --max-ngrams 5", "fewer than the model's 15 words"),
        ("train corpus.txt --prune 2,1", "never decrease"),
        ("train corpus.txt -n 2 --prune 0,0,1", "the order is 2"),
        ("train corpus.txt --prune 0,1 --max-ngrams 50", "not both"),
        ("train corpus.txt --prune 0,1 --method mle", "no back-off weight"),
        ("convert model.tally --compact --format arpa", "not for the format arpa"),
    ],
)
def test_mistakes(cli, arguments, message):
    quietly(tg.train, SENTENCES, 2, tokenize="words", output="words.tally")
    tg.train(SENTENCES, 2, "mle", output="mle.tally")
    result = cli(*arguments.split(), "-o", "out.tally")
    assert (result.status, message in result.err) == (2, True), result.err


def test_an_arpa_file_takes_the_tokenizer_of_the_other_model(cli, model):
    model.save("general.arpa")
    quietly(tg.train, ["The dog."], 2, tokenize="words", lowercase=True, output="domain.tally")
    result = json.loads(
        cli("mix", "domain.tally", "general.arpa", "--dev", "corpus.txt", "-o", "m.tally", "--json").out
    )
    assert (result["tokenize"], result["lowercase"], result["order"], result["method"]) == ("words", True, 3, "mixture")


def test_errors_about_kept_words_name_that_option():
    for options in ({"method": "mle"}, {"max_ngrams": 50}):
        with pytest.raises(tg.UsageError, match="keep_words"):
            tg.train(["a b"], keep_words=["a"], **options)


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
