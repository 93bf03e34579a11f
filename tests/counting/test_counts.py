"""Making counts from text and tables, looking them up, adding them, and saving them in each format."""

import pickle
import random
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.counting import batches as parts
from tallygram.counting.counts import trie_of
from tests import reference
from tests.helpers import quietly, saved, small_blocks, trained
from tests.strategies import block_rows, corpora, orders

pytestmark = pytest.mark.kernels


def model_of(counts, method="modified-kneser-ney"):
    return saved(quietly(tg.estimate, counts, method), "m.arpa")


def test_looking_up_and_iterating():
    counts = tg.count(["b a", "b"], 2)
    assert list(counts.items(2)) == [(("<s>", "b"), 2), (("a", "</s>"), 1), (("b", "</s>"), 1), (("b", "a"), 1)]
    assert (len(counts), counts.ngrams, counts.tokens, next(iter(counts))) == (8, [4, 4], 5, ("</s>",))
    assert ["b a" in counts, "a b" in counts] == [True, False]
    assert dict(pickle.loads(pickle.dumps(counts)).items()) == dict(counts.items())


@given(corpora, corpora, orders, block_rows, st.booleans())
def test_adding_counts_is_counting_both_texts(first, second, order, rows, wide):
    with small_blocks(rows, wide):
        added, both = sum([tg.count(first, order), tg.count(second, order)]), tg.count(first + second, order)
        assert saved(quietly(tg.estimate, added)) == saved(quietly(tg.estimate, both))


@given(corpora, orders, block_rows, st.sampled_from(["c.counts", "c.counts.gz", "c.txt", "c.tsv.gz"]))
def test_counts_survive_every_format(tmp_path_factory, corpus, order, rows, name):
    counts, path = tg.count(corpus, order), tmp_path_factory.getbasetemp() / name
    with small_blocks(rows):
        counts.save(path)
        again = tg.load_counts(path)
    assert dict(again.items()) == dict(counts.items())
    assert not trie_of(again).settings.cut_off
    assert model_of(again) == model_of(counts)


@given(corpora, orders, st.integers(1, 8))
def test_a_table_and_a_lower_order_give_the_same_counts(corpus, order, lower):
    counts = tg.count(corpus, order)
    assert model_of(tg.Counts.from_table(reference.ngram_counts(corpus, order), order)) == model_of(counts)
    assert model_of(counts.truncated(min(lower, order))) == model_of(tg.count(corpus, min(lower, order)))


@pytest.mark.parametrize(("order", "is_split"), [(1, True), (3, True), (9, False)])
def test_text_that_repeats_itself_is_counted_in_batches(order, is_split, monkeypatch):
    generator = random.Random(0)
    text = [" ".join(generator.choices("abc", k=generator.randint(1, 30))) for _ in range(600)]
    text.insert(300, "a b " * 1000)  # longer than a part
    whole = saved(tg.count(text, order))
    monkeypatch.setattr(parts, "BATCH_TOKENS", 500)
    with mock.patch.object(parts, "add_counts", wraps=parts.add_counts) as summed:
        counts = tg.count(text, order)
    assert (saved(counts), summed.called) == (whole, is_split)
    assert saved(quietly(tg.estimate, counts)) == trained(text, order)


def test_membership_past_the_order_is_an_error():
    with pytest.raises(tg.UsageError, match="1 to 2 tokens"):
        _ = "a b c" in tg.count(["a b c"], 2)
