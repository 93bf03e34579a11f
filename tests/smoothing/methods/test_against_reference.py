"""Every smoothing method against its dictionary reference."""

import itertools
import math
import re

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
# Their parameters come from sampling or from held-out text, so the references do not predict them.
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


def test_pitman_yor_with_one_table_and_no_strength_is_kneser_ney():
    counts = tg.count(zipf_sentences(300), 3)
    sampled, plain = (tg.estimate(counts, m) for m in (tg.PitmanYor(0.7, 0, sweeps=0), tg.KneserNey(0.7)))
    assert sampled.score_batch(zipf_sentences(50, seed=1)) == pytest.approx(
        plain.score_batch(zipf_sentences(50, seed=1))
    )


@pytest.mark.kernels
def test_pitman_yor_follows_its_seed():
    counts = tg.count(zipf_sentences(200), 3)
    first, again, other = (tg.estimate(counts, tg.PitmanYor(sweeps=6, seed=seed)) for seed in (1, 1, 2))
    assert saved(first) == saved(again)
    assert first.score("w0 w1") != other.score("w0 w1")


def test_pitman_yor_samples_the_exact_posterior():
    """Small enough to list every seating of both levels with its probability."""
    d, s, table = 0.5, 1.0, {("a", "a"): 4, ("a", "b"): 2, ("b", "a"): 3}

    def seatings(customers, tables):  # generalised Stirling numbers
        if not customers or not tables:
            return customers == tables
        return seatings(customers - 1, tables - 1) + (customers - 1 - d * tables) * seatings(customers - 1, tables)

    def restaurant(*dishes):
        opened = math.prod(s + d * i for i in range(sum(t for _, t in dishes)))
        return (
            opened
            / math.prod(s + i for i in range(sum(c for c, _ in dishes)))
            * math.prod(seatings(*x) for x in dishes)
        )

    states, weights = [], []
    for aa, ab, ba in itertools.product(range(1, 5), range(1, 3), range(1, 4)):
        for a, b in itertools.product(range(1, aa + ba + 1), range(1, ab + 1)):
            states.append((aa, ab, ba, a, b))
            upper = restaurant((4, aa), (2, ab)) * restaurant((3, ba))
            weights.append(upper * restaurant((aa + ba, a), (ab, b)) / 4 ** (a + b))  # a, b, <unk> and </s>
    aa, ab, ba, a, b = np.average(states, axis=0, weights=weights)
    unigram = (ab - d * b + (s + d * (a + b)) / 4) / (s + aa + ab + ba)

    model = tg.estimate(tg.Counts.from_table(table), tg.PitmanYor(d, s, sweeps=10_000))
    assert model.prob("b") == pytest.approx(unigram, rel=0.02)
    assert model.prob("b", after="b") == pytest.approx((s + d * ba) * unigram / (s + 3), rel=0.02)
    assert model.prob("b", after="a") == pytest.approx((2 - d * ab + (s + d * (aa + ab)) * unigram) / (s + 6), rel=0.02)


def test_pitman_yor_recovers_the_discount_of_its_own_process():
    generator, d, s, sizes = np.random.default_rng(0), 0.6, 2.0, np.zeros(20_000)
    tables = 0
    for _ in sizes:
        weights = np.append(sizes[:tables] - d, s + d * tables)
        table = int(np.cumsum(weights).searchsorted(generator.random() * weights.sum()))
        sizes[table], tables = sizes[table] + 1, max(tables, table + 1)
    seen = {f"w{number}": int(size) for number, size in enumerate(sizes[:tables])}
    # With so many words a table hardly ever draws a word again, as in the process above.
    counts = tg.Counts.from_table(seen).with_vocabulary([f"w{number}" for number in range(200_000)])
    assert tg.estimate(counts, "pitman-yor").method["discount"][0] == pytest.approx(d, abs=0.04)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--k 1", "modified-kneser-ney does not use --k, which is for --method add-k"),
        ("--method katz --backoff", "does not use --backoff"),
        ("--method witten-bell --discount 0.5", "does not use --discount"),
        ("--method mle --seed 0", "does not use --seed"),
        ("--method witten-bell --dev corpus.txt", "no use for --dev"),
        ("--method kneser-ney --discount 0.5 --dev corpus.txt", "no use for --dev"),
        ("--method kneser-ney --discount 1.5", "above 0 and at most 1"),
        ("--method kneser-ney --discount nan", "above 0 and at most 1"),
        ("--method kneser-ney --discount 0.5,0.6", "one for each of the 3 orders"),
        ("--discount 0.5,2.5,1", "may not exceed"),
        ("--method add-k --k 0", "above 0"),
        ("--method jelinek-mercer --weights 0.5,0.5,0.5", "sum to 1"),
        ("--method jelinek-mercer --weights 0.5,0.5", "give 3 weights"),
        ("--method jelinek-mercer --weights 0,0.5,0.5", "unigrams, must be above 0"),
        ("--method jelinek-mercer --weights=-1,1,1", "at least 0"),
        ("--method jelinek-mercer --weights a,b", "numbers with commas"),
        ("--method jelinek-mercer --weights 0.2,0.3,0.5 --history-dependent", "learnt"),
        ("--method pitman-yor --sweeps -1", "whole numbers"),
        ("--method stupid-backoff --format arpa", "cannot write ARPA"),
        ("--max-vocab 0", "--max-vocab"),
        ("--dev empty.txt", "held-out text is empty"),
    ],
)
def test_impossible_options_are_refused_before_the_corpus_is_read(cli, folder, arguments, message):
    (folder / "unread.txt").write_bytes(b"\xff")
    (folder / "empty.txt").write_text("\n")
    result = cli("train", "unread.txt", "-n", 3, "-o", "m.tally", *arguments.split())
    assert result.status == (1 if "empty" in arguments else 2)
    assert message in result.err


@pytest.mark.parametrize(
    ("arguments", "method"),
    [
        ("--discount 0.4,0.9,1.2 --strength 1", tg.ModifiedKneserNey([0.4, 0.9, 1.2], 1)),
        ("--method kneser-ney --discount 0.75 --backoff", tg.KneserNey(0.75, backoff=True)),
        ("--method absolute-discounting --discount 1.2 --singleton-discount 0.5", tg.AbsoluteDiscounting(1.2, 0.5)),
        ("--method jelinek-mercer --weights 0.2,0.3,0.5", tg.JelinekMercer([0.2, 0.3, 0.5])),
        ("--method add-k --k 0.5", tg.AddK(0.5)),
        ("--method stupid-backoff --factor 0.3", tg.StupidBackoff(0.3)),
        ("--method pitman-yor --sweeps 3 --seed 2", tg.PitmanYor(sweeps=3, seed=2)),
        ("--method katz", tg.Katz()),
    ],
)
def test_flags_set_the_parameters(cli, folder, arguments, method):
    assert cli("train", "corpus.txt", "-n", 3, "-o", "m.tally", *arguments.split()).status == 0
    assert (folder / "m.tally").read_bytes() == saved(tg.train(SENTENCES, 3, method))
    described = cli("info", "m.tally", "--check")
    assert (described.status, method.name in described.out) == (0, True)


@pytest.mark.parametrize(
    ("method", "order", "pruned_to", "listed"),
    [
        ("modified-kneser-ney", 4, 2, "1234"),
        (tg.JelinekMercer(bucket_weights=[[0.5]]), 2, 2, "2"),
        (tg.JelinekMercer(bucket_weights=[[0.5], [0.5]]), 3, 2, "23"),
    ],
)
def test_info_lists_parameters_under_their_own_orders(cli, method, order, pruned_to, listed):
    tg.prune(quietly(tg.train, SENTENCES, order, method), order=pruned_to).save("m.tally")
    assert re.findall(r", order (\S+)", cli("info", "m.tally").out) == list(listed)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("kneser_ney", "did you mean kneser-ney"),
        ("KneserNey", "did you mean kneser-ney"),
        ("ModifiedKneserNey", "did you mean modified-kneser-ney"),
        ("Lidstone", "did you mean add-k"),
        ("good-turing", "did you mean katz"),
        ("magic", "'magic'. Choose from mle"),
        (tg.KneserNey, "add the parentheses"),
    ],
)
def test_a_mistaken_method_gets_a_suggestion(method, message):
    with pytest.raises(tg.UsageError, match=message):
        tg.train(["a b"], method=method)
    with pytest.raises(tg.UsageError, match=message):
        tg.explain(["a b"], "a", method=method)
