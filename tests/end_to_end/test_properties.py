"""Properties that hold for any generated input, such as agreement with the slow models of reference.py."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.scoring.model import engine_of
from tests import reference
from tests.helpers import (
    arpa_rows,
    as_kenlm_sees,
    assert_scores_like,
    loaded,
    messages,
    quietly,
    reloaded,
    saved,
    small_blocks,
    trained,
    zipf_sentences,
)
from tests.strategies import arpa_files, block_rows, corpora, orders, queries

pytestmark = pytest.mark.kernels


@given(corpora, orders, block_rows, st.booleans(), st.integers(1, 4))
def test_counts_equal_the_reference(corpus, order, rows, wide, threads):
    with small_blocks(rows, wide):
        counts = tg.count(corpus, order, threads=threads)
    expected = reference.ngram_counts(corpus, order)
    assert {ngram: counts[ngram] for ngram in expected} == expected
    assert dict(counts.items()) == expected


@given(corpora, orders, queries, block_rows, st.booleans(), st.booleans(), st.booleans())
def test_scores_equal_the_reference(corpus, order, unseen, rows, wide, bos, eos):
    with small_blocks(rows, wide):
        model = loaded(saved(quietly(tg.train, corpus, order)))
        assert_scores_like(model, reference.ModifiedKneserNey(corpus, order), corpus[:3] + unseen, bos, eos)
        assert model.check().worst_sum == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("wide", [False, True])
def test_frequent_histories_and_long_sentences_equal_the_reference(wide):
    corpus = [line.split() for line in zipf_sentences(3000, words=2000)]
    unseen = [line.split() for line in zipf_sentences(60, words=2200, seed=1)]
    with small_blocks(1000, wide):
        model = tg.train(corpus, 4)
        assert all(len(index) for index in engine_of(model).layout.indexes[:2])
        long_sentences = [list(itertools.chain(*unseen[:size])) for size in (20, 60)]
        assert_scores_like(model, reference.ModifiedKneserNey(corpus, 4), unseen + long_sentences)


@given(corpora, orders, queries)
def test_every_history_sums_to_one(corpus, order, histories):
    model = quietly(tg.train, corpus, order)
    for history, bos in itertools.product(histories + corpus[:2], [True, False]):
        assert sum(model.prob(word, history, bos=bos) for word in model.vocabulary) == pytest.approx(1, abs=1e-6)


@given(corpora, orders, block_rows, st.integers(2, 5), st.randoms())
def test_the_file_depends_on_neither_threads_nor_blocks_nor_line_order(corpus, order, rows, threads, generator):
    expected = trained(corpus, order, threads=1)
    with small_blocks(rows):
        lines = [" ".join(words) for words in generator.sample(corpus, len(corpus))]
        assert trained(lines, order, threads=threads) == expected


def test_a_larger_file_does_not_depend_on_threads():
    corpus = zipf_sentences(20_000, words=5000)
    assert len({trained(corpus, 5, threads=threads) for threads in (1, 2, 3, 8)}) == 1


@given(corpora, orders, block_rows, st.booleans())
def test_arpa_round_trip_changes_no_bit(corpus, order, rows, wide):
    model = quietly(tg.train, corpus, order)
    with small_blocks(rows, wide):
        text = saved(model, "m.arpa")
        again = reloaded(model, "m.arpa")
        assert saved(again, "m.arpa") == text
    assert list(again.score_batch(corpus)) == list(model.score_batch(corpus))


@given(arpa_files(), block_rows, st.booleans())
def test_any_set_of_arpa_rows_scores_by_plain_back_off(arpa, block, wide):
    (text, rows, order), generator = arpa, random.Random(0)
    sentences = [generator.choices("abcz", [5, 5, 5, 1], k=generator.randrange(8)) for _ in range(12)]

    with small_blocks(block, wide), messages():
        model = loaded(text)
        exported = saved(model, "m.arpa")
    assert_scores_like(model, reference.Arpa(rows, order), sentences)
    assert_scores_like(loaded(exported), reference.Arpa(rows, order), sentences)
    written = arpa_rows(exported)
    assert all(ngram[1:] in written and ngram[:-1] in written for ngram in written if len(ngram) > 1)


@given(corpora, orders)
def test_equal_states_have_equal_futures(corpus, order):
    model, slow = quietly(tg.train, corpus, order), reference.ModifiedKneserNey(corpus, order)
    futures = {}
    for history in itertools.product(["a", "b", "unseen"], repeat=3):
        state = model.start()
        for word in history:
            _, state = model.advance(state, word)
        future = slow.log_probs([*history, "a", "b"])[3:]
        assert futures.setdefault(state, future) == pytest.approx(future)


@given(corpora, st.integers(2, 6), queries)
def test_kenlm_scores_our_arpa_as_we_do(kenlm, tmp_path_factory, corpus, order, unseen):
    corpus = [[word.replace("\0", "") for word in words] for words in corpus]  # its Python module stops at NUL
    model, path = quietly(tg.train, corpus, order), tmp_path_factory.getbasetemp() / "peer.arpa"
    model.save(path)
    peer = kenlm.Model(str(path))
    for words in corpus + unseen:
        ours, theirs = (
            model.score_tokens(as_kenlm_sees(" ".join(words), model)),
            list(peer.full_scores(" ".join(words))),
        )
        assert [token.log_prob for token in ours] == pytest.approx([each[0] for each in theirs], abs=1e-5)
        assert [(token.order, token.unknown) for token in ours] == [each[1:] for each in theirs]
