"""Every smoothing method against its dictionary reference."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tests import reference
from tests.helpers import (
    SENTENCES,
    as_kenlm_sees,
    assert_scores_like,
    loaded,
    quietly,
    saved,
    small_blocks,
    zipf_sentences,
)
from tests.strategies import block_rows, corpora, queries

orders = st.integers(1, 5)


def same(name, **parameters):
    return lambda order: (getattr(tg, name)(**parameters), getattr(reference, name), parameters)


def fixed_weights(order):
    weights = np.array([1, 0, 3, 2, 4][:order]) / sum([1, 0, 3, 2, 4][:order])
    return tg.JelinekMercer(weights), reference.JelinekMercer, {"weights": list(weights)}


def bucket_weights(order):
    rows = [[0.1 * k, 0.5, 0.9] for k in range(1, order)]
    method = tg.JelinekMercer(bucket_weights=rows) if rows else tg.JelinekMercer([1])
    return method, reference.BucketedJelinekMercer, {"bucket_weights": rows}


def one_table_each(order):
    parameters = {"discount": 0.6, "strength": 1.5}
    return tg.PitmanYor(**parameters, sweeps=0), reference.KneserNey, parameters


UNNORMALIZED = {"mle": same("MaximumLikelihood"), "stupid-backoff": same("StupidBackoff")}


NORMALIZED = {
    "add-k": same("AddK", k=0.3),
    "jelinek-mercer": fixed_weights,
    "jelinek-mercer by history": bucket_weights,
    "witten-bell": same("WittenBell"),
    "witten-bell back-off": same("WittenBell", backoff=True),
    "katz": same("Katz"),
    "absolute": same("AbsoluteDiscounting"),
    "absolute with two discounts": same("AbsoluteDiscounting", discount=1.3, singleton_discount=1),
    "absolute back-off": same("AbsoluteDiscounting", discount=1, backoff=True),
    "kneser-ney": same("KneserNey", discount=0.75),
    "kneser-ney back-off": same("KneserNey", backoff=True),
    "modified": same("ModifiedKneserNey"),
    "modified back-off": same("ModifiedKneserNey", backoff=True),
    "modified, all terms": same("ModifiedKneserNey", discounts=[0.9, 1.1, 2, 3.5], strength=2, repeat_bonus=0.3),
    "pitman-yor, one table each": one_table_each,
}


CASES = UNNORMALIZED | NORMALIZED


# The parameters of these methods come from sampling or from held-out text, so the references do not predict them.
LEARNT = {
    "pitman-yor": (tg.PitmanYor(sweeps=4), False),
    "jelinek-mercer, set aside": (tg.JelinekMercer(), False),
    "jelinek-mercer by history, tuned": (tg.JelinekMercer(history_dependent=True), True),
    "add-k, tuned": (tg.AddK(), True),
    "kneser-ney back-off, tuned": (tg.KneserNey(backoff=True), True),
    "modified, tuned": (tg.ModifiedKneserNey(), True),
}


def without_unknown(corpus):
    return [[word.replace("<unk>", "u") for word in words] for words in corpus]


def train_case(case, corpus, order, **options):
    if case in CASES:
        return quietly(tg.train, corpus, order, CASES[case](order)[0], **options)
    method, tuned = LEARNT[case]
    return quietly(tg.train, corpus, order, method, dev=["a b new c", "b"] if tuned else None, **options)


@pytest.mark.kernels
@pytest.mark.parametrize("case", CASES)
@settings(max_examples=20)
@given(corpus=corpora, order=orders, unseen=queries, rows=block_rows, closed=st.booleans(), bos=st.booleans())
def test_scores_and_distributions_equal_the_reference(case, corpus, order, unseen, rows, closed, bos):
    corpus = without_unknown(corpus) if closed else corpus
    method, slow_class, parameters = CASES[case](order)
    slow = slow_class(corpus, order, closed=closed, **parameters)
    with small_blocks(rows):
        model = loaded(saved(quietly(tg.train, corpus, order, method, closed_vocab=closed)))
        assert_scores_like(model, slow, corpus[:3] + unseen, bos)
    for history in corpus[:2] + unseen:
        expected = {word: 10 ** slow.log_probs([*history, word], bos, False)[-1] for word in slow.words}
        assert model.distribution(history, bos=bos) == pytest.approx(
            [expected.get(w, 0) for w in model.vocabulary], rel=1e-5
        )
        best = model.predict(history, 3, bos=bos, unknown=True)
        assert [prob for _, prob in best] == pytest.approx(sorted(filter(None, expected.values()))[::-1][:3], rel=1e-5)
        assert [prob for _, prob in best] == pytest.approx([expected[word] for word, _ in best], rel=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_a_larger_corpus_equals_the_reference(case):
    """Large enough that Good-Turing and the closed forms need no fallback."""
    corpus = [line.split() for line in zipf_sentences(1500, words=150)]
    method, slow_class, parameters = CASES[case](3)
    unseen = [line.split() for line in zipf_sentences(25, words=160, seed=1)]
    assert_scores_like(quietly(tg.train, corpus, 3, method), slow_class(corpus, 3, **parameters), corpus[:5] + unseen)


@pytest.mark.filterwarnings("ignore:the held-out text seems", "ignore:.*held-out text are unknown")
@pytest.mark.parametrize("case", [*NORMALIZED, *LEARNT])
@settings(max_examples=12)
@given(corpus=corpora, order=orders, histories=queries, closed=st.booleans())
def test_every_history_sums_to_one(case, corpus, order, histories, closed):
    model = train_case(case, without_unknown(corpus) if closed else corpus, order, closed_vocab=closed)
    assert model.check().worst_sum == pytest.approx(1, abs=1e-5)
    for history, bos in itertools.product(histories + corpus[:2], [True, False]):
        assert sum(model.prob(word, history, bos=bos) for word in model.vocabulary) == pytest.approx(1, abs=1e-5)


@pytest.mark.filterwarnings("ignore:the held-out text seems", "ignore:.*held-out text are unknown")
@pytest.mark.parametrize("case", [*NORMALIZED, *LEARNT])
@settings(max_examples=10)
@given(corpus=corpora, order=st.integers(2, 5), unseen=queries)
def test_kenlm_and_we_score_our_arpa_as_the_model_does(kenlm, tmp_path_factory, case, corpus, order, unseen):
    corpus = [[word.replace("\0", "") for word in words] for words in corpus]
    model, path = train_case(case, corpus, order), tmp_path_factory.getbasetemp() / "method.arpa"
    model.save(path)
    peer, lines = kenlm.Model(str(path)), [" ".join(words) for words in corpus + unseen]
    mapped = model.score_batch(as_kenlm_sees(line, model) for line in lines)
    assert [peer.score(line) for line in lines] == pytest.approx(mapped, rel=1e-5, abs=1e-5)
    assert tg.load(path).score_batch(lines) == pytest.approx(model.score_batch(lines), rel=1e-6, abs=1e-6)
    assert tg.load(path).check().ok


@pytest.mark.parametrize("case", ["mle", "stupid-backoff", "add-k"])
def test_equal_states_have_equal_futures_under_every_rule(case):
    model, futures = train_case(case, ["a b c", "b a", "c c a b"], 4), {}
    for length, bos in itertools.product(range(4), [True, False]):
        for history in itertools.product("abz", repeat=length):
            state = model.start(bos)
            for word in history:
                _, state = model.advance(state, word)
            future = [token.log_prob for token in model.score_tokens([*history, "a", "b", "c"], bos)][length:]
            assert futures.setdefault(state, future) == pytest.approx(future)


def test_what_scores_cannot_do_is_refused_with_the_reason(tmp_path):
    stupid, mle = (tg.train(SENTENCES, 3, method) for method in ("stupid-backoff", "mle"))
    with pytest.raises(tg.UsageError, match="scores, not probabilities"):
        stupid.evaluate(SENTENCES)
    for model, reason in ((stupid, "scores, not probabilities"), (mle, "0 after an unseen history")):
        with pytest.raises(tg.UsageError, match=f"cannot write ARPA: .*{reason}"):
            model.save(tmp_path / "m.arpa")
    assert mle.check().ok
