"""Pruning, of a finished model or during training, keeps to its limits and leaves a sound model."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram.smoothing.tuning.tunable import can_tune
from tests.helpers import (
    arpa_rows,
    messages,
    saved,
    small_blocks,
    zipf_sentences,
)
from tests.strategies import block_rows
from tests.transforms.inputs import QUERIES, models, texts

pytestmark = pytest.mark.kernels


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
