import io
import json
import math
import os
import pty
import re
import subprocess
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas
import pytest
import sentencepiece
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram.analysis.order_statistics import BoundWord
from tallygram.smoothing.methods.registry import as_method
from tallygram.smoothing.tuning.tunable import can_tune
from tests import reference
from tests.helpers import COMMAND, SENTENCES, loaded, messages, quietly, saved, zipf_sentences
from tests.smoothing.methods.test_against_reference import CASES, LEARNT
from tests.smoothing.tuning.test_tuning import DEV, TRAINING, chain_sentences
from tests.strategies import corpora, queries

HOSTILE = ["[red]", "<b>", "$x$", '"quoted', "it's", "\x1b[2J", "\\(y\\)", "NA", "#", "007"]


def test_example_a_step_by_step():
    counts = tg.count(SENTENCES, 3, closed_vocab=True)
    methods = ["mle", tg.JelinekMercer([0.2, 0.3, 0.5])]
    mle, mixed = tg.explain(counts, "on", "cat sat", method=methods).methods
    assert [(step.count, step.total) for step in mle.steps] == [(3, 33), (2, 2), (1, 1)]
    assert mle.prob == tg.explain(counts, "on", "dog sat", method="mle").methods[0].prob == 1
    # What each order keeps, times the weights above it, is its term of the flat mixture.
    unigram, bigram, trigram = mixed.steps
    terms = [unigram.kept * bigram.weight * trigram.weight, bigram.kept * trigram.weight, trigram.kept]
    assert terms == pytest.approx([0.2 * 3 / 33, 0.3, 0.5])
    results = [
        tg.explain(counts, "on", history, method=methods[1]).methods[0]
        for history in ("cat sat", "fish sat", "rug fish")
    ]
    assert [each.prob for each in results] == pytest.approx([0.818182, 0.636364, 0.036364], abs=1e-6)
    assert (results[1].steps[2].total, results[1].steps[2].weight) == (0, 1)

    words = [*"a cat sat on the rug".split(), "</s>"]  # noqa: SIM905
    probs = np.array(
        [
            [m.prob for m in tg.explain(counts, word, words[:i], bos=True, method=methods).methods]
            for i, word in enumerate(words)
        ]
    )
    assert (probs[:, 0].prod(), probs[:, 1].prod() ** (-1 / 7)) == (0, pytest.approx(3.68428, abs=1e-5))
    sparsity = [(each.tokens, each.seen, each.possible) for each in tg.stats(counts, markers=False).orders]
    assert sparsity == [(28, 12, 12), (23, 18, 144), (18, 17, 1728)]


@pytest.mark.parametrize(
    ("method", "history", "word", "lower", "weight", "prob"),
    [
        (tg.AbsoluteDiscounting, "reading", "Kong", 30 / 34, 0.75, 0.662),
        (tg.AbsoluteDiscounting, "reading", "glasses", 4 / 34, 0.75, 0.338),
        (tg.KneserNey, "reading", "Kong", 0.2, 0.75, 0.15),
        (tg.KneserNey, "reading", "glasses", 0.8, 0.75, 0.85),
        (tg.KneserNey, "Hong", "Kong", 0.2, 0.025, 0.98),
        (tg.KneserNey, "Hong", "glasses", 0.8, 0.025, 0.02),
    ],
)
def test_example_b_step_by_step(method, history, word, lower, weight, prob):
    table = {"Hong Kong": 30, "reading glasses": 1, "sun glasses": 1, "safety glasses": 1, "my glasses": 1}
    unigram, bigram = (
        tg.explain(tg.Counts.from_table(table, closed_vocab=True), word, history, method=method(0.75)).methods[0].steps
    )
    assert (unigram.count / unigram.total, bigram.lower, bigram.weight) == pytest.approx((lower, lower, weight))
    assert (bigram.discount, bigram.prob) == (0.75 * (f"{history} {word}" in table), pytest.approx(prob, abs=5e-4))


def test_the_reconstituted_count():
    table = {"want": 927, "want to": 608, "want w0": 319} | {f"w{number}": 1 for number in range(1444)}
    [laplace] = tg.explain(tg.Counts.from_table(table, closed_vocab=True), "to", "want", method="add-k").methods
    assert (round(laplace.reconstituted_count), round(laplace.count_ratio, 2)) == (238, 0.39)


@pytest.mark.filterwarnings("ignore:the held-out text seems")
@pytest.mark.parametrize("case", [*CASES, *(name for name in LEARNT if "set aside" not in name)])
@settings(max_examples=8)
@given(corpus=corpora, order=st.integers(1, 4), asked=queries, bos=st.booleans())
def test_explanations_end_in_the_models_probability(case, corpus, order, asked, bos):
    method, tuned = LEARNT[case] if case in LEARNT else (CASES[case](order)[0], False)
    counts, dev = tg.count(corpus, order), ["a b new c", "b"] if tuned else None
    model = quietly(tg.estimate, counts, method, dev=dev)
    for *history, word in filter(None, [*asked[:2], corpus[0], [*corpus[-1], "</s>"]]):
        expected = pytest.approx(model.prob(word, history, bos=bos), rel=1e-5)
        assert tg.explain(model, word, history, bos=bos).prob == expected
        [result] = quietly(tg.explain, counts, word, history, bos=bos, method=method, dev=dev).methods
        assert result.prob == expected
        for step in result.steps:
            assert step.kept * step.total == pytest.approx(step.count - step.discount, abs=1e-8)
            assert step.passed == pytest.approx(step.weight * step.lower, abs=1e-12) or (
                step.kept and abs(step.passed) < 1e-12
            )


def test_the_path_through_a_model(model):
    for each in (model, loaded(saved(model, compact=True))):
        path = tg.explain(each, "mat", "on fish cat")
        assert [(step.history, step.outcome) for step in path.steps] == [
            (("fish", "cat"), "history unseen"),
            (("cat",), "backs off"),
            ((), "found"),
        ]
        assert path.steps[-1].factor == model.prob("mat")


@pytest.mark.parametrize(
    ("corpus", "history", "word"),
    [
        ([[1, 2, 3], [2, 1]], [2], 3),
        ([["in", "New York"], ["in", "it"]], "in", "New York"),
        (["a b", "a c"], "a", " b"),
    ],
)
def test_explain_takes_the_tokens_that_prob_takes(corpus, history, word):
    model = tg.train(corpus, 2, "mle")
    [from_text] = tg.explain(corpus, word, history, method="mle").methods
    probs = [model.prob(word, history), tg.explain(model, word, history).prob, from_text.prob]
    assert probs == pytest.approx([0.5] * 3)
    with pytest.raises(tg.UsageError, match="one token"):
        tg.explain(model, "a b")


def test_explain_finds_the_subword_that_a_word_is(folder):
    sentencepiece.SentencePieceTrainer.train(
        input="corpus.txt", model_prefix="pieces", vocab_size=40, model_type="bpe", minloglevel=2
    )
    model = quietly(tg.train, SENTENCES, 2, tokenize="pieces.model")
    path = tg.explain(model, "the", "on")
    assert (path.word, path.prob) == ("▁the", pytest.approx(model.prob("the", "on")))


def test_explain_reads_arpa_in_its_encoding(cli):
    model = tg.train(["un café"], 2, "witten-bell")
    Path("latin.arpa").write_bytes(saved(model, "m.arpa").decode().encode("latin-1"))
    result = json.loads(cli("explain", "latin.arpa", "un café", "--encoding", "latin-1", "--json").out)
    assert (result["word"], result["prob"]) == ("café", pytest.approx(model.prob("café", "un"), rel=1e-5))


@pytest.mark.parametrize("flags", [[], ["-n", 3]])
def test_a_counts_file_is_explained_as_its_corpus_is(cli, flags):
    cli("count", "corpus.txt", "-n", 4, "-o", "c.counts")
    from_counts, from_text = (cli("explain", source, "the cat", *flags).out for source in ("c.counts", "corpus.txt"))
    assert from_counts == from_text != ""


def test_statistics_against_a_count_by_hand():
    training, dev = ([line.split() for line in zipf_sentences(size, 90, seed)] for size, seed in ((600, 0), (300, 1)))
    seen, held = reference.ngram_counts(training, 3), reference.ngram_counts([*dev, ["new", "w0"]], 3)
    result = tg.stats(training, dev=[*dev, ["new", "w0"]], order=3)
    for each in result.orders:
        ours, theirs = (
            {g: c for g, c in counts.items() if len(g) == each.order and g != ("<s>",)} for counts in (seen, held)
        )
        n, scale = Counter(ours.values()), sum(ours.values()) / sum(theirs.values())
        assert (each.tokens, each.seen, each.counts_of_counts) == (
            sum(ours.values()),
            len(ours),
            [n[r] for r in range(1, 11)],
        )
        assert each.unseen_share == pytest.approx(
            sum(c for g, c in theirs.items() if g not in ours) / sum(theirs.values())
        )
        n[0] = each.possible - each.seen
        for row in (row for row in each.recurrence if n[row.count]):
            recurred = sum(c for g, c in theirs.items() if ours.get(g, 0) == row.count and "new" not in g)
            assert row.held_out == pytest.approx(recurred * scale / n[row.count])
            assert row.good_turing == pytest.approx((row.count + 1) * n[row.count + 1] / n[row.count])
    bigrams = result.orders[1]
    assert bigrams.possible == (len(tg.count(training).vocabulary) - 2) ** 2
    assert (
        bigrams.recurrence[4].absolute_discounting
        == 4 - quietly(tg.train, training, 3, "absolute-discounting").method["discount"][1]
    )
    assert list(bigrams.kneser_ney_discounts) == quietly(tg.train, training, 3).method["discounts"][1]


def test_an_order_that_the_held_out_text_lacks_has_no_unseen_share():
    sparsity, *_ = tg.stats(SENTENCES, dev=["zebra"], order=4).tables()
    assert [row[-1] for row in sparsity.rows] == [50, 100, 100, None]


def test_francisco_follows_few_words():
    [first, *_] = tg.stats([f"{line} San Francisco" for line in zipf_sentences(200)], order=2).bound_words
    assert (first.word, first.count, first.contexts, first.usually_after) == ("Francisco", 200, 1, "San")


@pytest.fixture(scope="module")
def comparison():
    return quietly(
        tg.compare, TRAINING, dev=DEV, test=chain_sentences(500, 2), orders=[2, 3], curve=True, max_vocab=300
    )


def test_compare_agrees_with_train_and_perplexity(comparison):
    assert len(comparison.trials) == 18
    for trial in comparison.trials:
        tuned = can_tune(as_method(trial.method))
        model = quietly(tg.train, TRAINING, trial.order, trial.method, dev=DEV if tuned else None, max_vocab=300)
        assert (trial.ngrams, trial.parameters) == (sum(model.ngrams), model.method)
        assert trial.bytes == pytest.approx(len(saved(model)), abs=3000)
        if trial.method != "stupid-backoff":
            assert trial.perplexity == pytest.approx(model.evaluate(chain_sentences(500, 2)).perplexity, rel=1e-9)


def test_more_text_helps(comparison):
    curve = [trial for trial in comparison.curve if trial.method == "modified-kneser-ney"]
    assert [trial.training_tokens / curve[-1].training_tokens for trial in curve] == pytest.approx(
        [1 / 16, 1 / 8, 1 / 4, 1 / 2, 1], rel=0.25
    )
    assert sorted((trial.perplexity for trial in curve), reverse=True) == [trial.perplexity for trial in curve]
    low, high = comparison.difference(curve[0], curve[-1])
    assert 0 < low < curve[0].perplexity - curve[-1].perplexity < high


def test_the_bootstrap_tells_real_differences_from_noise():
    methods = [tg.KneserNey(0.75), tg.KneserNey(0.75, singleton_discount=0.7500001), tg.AddK(1)]
    result = tg.compare(TRAINING, methods=methods, orders=[2])
    best, twin, laplace = result.trials
    low, high = result.difference(twin, best)
    assert abs(high - low) < 1e-3  # paired, so the variation of the text cancels
    low, high = result.difference(laplace, best)
    assert 0 < low < laplace.perplexity - best.perplexity < high
    few = tg.compare(TRAINING, test=DEV[:4], methods=["kneser-ney", "absolute-discounting"], orders=[2])
    assert few.gaps()[1][0] < 0 < few.gaps()[1][1]


def test_its_own_split_is_seeded_and_keeps_copies_together():
    def split(text, seed):
        return quietly(tg.compare, text, methods="witten-bell", orders=[3], seed=seed)

    first, again, other, doubled = (
        split(TRAINING, 1),
        split(TRAINING[::-1], 1),
        split(TRAINING, 2),
        split(TRAINING * 2, 1),
    )
    assert first.trials[0].perplexity == pytest.approx(again.trials[0].perplexity) != other.trials[0].perplexity
    assert first.test_tokens / first.trials[0].training_tokens == pytest.approx(1 / 8, rel=0.25)
    assert (doubled.test_tokens, doubled.trials[0].ngrams) == (2 * first.test_tokens, first.trials[0].ngrams)


def test_the_commands(cli, model):
    Path("big.txt").write_text("\n".join(TRAINING))
    assert json.loads(cli("explain", "model.tally", "the cat sat", "--json").out)["prob"] == pytest.approx(
        model.prob("sat", "the cat")
    )
    cli("count", "corpus.txt", "-n", 3, "-o", "c.counts")
    for source in ("corpus.txt", "c.counts"):
        result = json.loads(
            cli("explain", source, "the cat sat", "--method", "modified-kneser-ney,add-k", "--k", 2, "--json").out
        )
        assert (result["methods"][0]["prob"], result["methods"][1]["method"]["k"]) == (
            pytest.approx(model.prob("sat", "the cat")),
            2,
        )
    commands = [
        ["explain", "corpus.txt", "the cat sat", "--method", "katz", "--method", "kneser-ney"],
        ["stats", "big.txt", "--dev", "corpus.txt", "--plot", "stats.png"],
        ["stats", "corpus.txt", "-n", 1, "--plot", "unigrams.svg"],
        ["compare", "big.txt", "-n", 3, "--curve", "--plot", "compare.svg"],
    ]
    for command in commands:
        result = cli(*command)
        assert result.status == 0
        assert max(map(len, result.out.splitlines())) <= 80
        assert json.loads(cli(*command, "--json").out)
    assert Path("stats.png").read_bytes().startswith(b"\x89PNG")
    for arguments, message in [
        (["explain", "model.tally", "a b", "--method", "katz"], "already estimated"),
        (["explain", "corpus.txt", "a b", "--k", 1], "needs a --method"),
        (["explain", "corpus.txt", " "], "give a word"),
        (["stats", "corpus.txt", "--plot", "stats.pdf"], ".png or .svg"),
        (["compare", "corpus.txt", "--method", "magic"], "unknown method"),
        (["compare", "-"], "empty"),
    ]:
        assert message in cli(*arguments).err
    assert "too few distinct sentences" in cli("compare", "-", stdin=b"one line\n").err


def test_pandas_reads_tokens_back(cli, model):
    text = " ".join([*HOSTILE, "cat"]).encode()
    table = pandas.read_csv(
        io.StringIO(cli("score", "model.tally", "--tokens", stdin=text).out),
        sep="\t",
        keep_default_na=False,
        dtype={"token": str},
    )
    lines = pandas.read_json(
        io.StringIO(cli("score", "model.tally", "--tokens", "--json", stdin=text).out), lines=True, dtype=False
    )
    for frame in (table, lines):
        assert list(frame.token) == [*HOSTILE, "cat", "</s>"]
        assert list(frame.unknown) == [True] * len(HOSTILE) + [False, False]
        assert frame.surprisal.sum() == pytest.approx(-model.score(text.decode()) * math.log2(10))


def test_a_terminal_gets_colours_and_no_codes_from_the_text(folder):
    Path("odd.txt").write_text(" ".join([*HOSTILE, "the"]))
    ours, theirs = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {
        "TERM": "xterm",
        "COLUMNS": "80",
    }
    subprocess.run(
        [*COMMAND, "score", "model.tally", "odd.txt", "--tokens"], stdout=theirs, env=environment, check=True
    )
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        shown = terminal.read(1 << 16).decode()
    plain = re.sub("\x1b\\[\\d+m", "", shown)
    assert len(set(re.findall("\x1b\\[3\\dm", shown))) > 1
    assert "\x1b" not in plain
    assert all(token.replace("\x1b", "\\x1b") in plain for token in HOSTILE)


def test_notebooks_and_plots_keep_tokens_as_text(tmp_path, model):
    text = [f"{line} before {token}" for line in zipf_sentences(20) for token in HOSTILE]
    with messages():
        statistics = tg.stats(text, order=2)
        results = [
            model.score_tokens(HOSTILE),
            tg.explain(text, "<b>", "$x$"),
            tg.explain(tg.train(text, 2), "<b>", "$x$"),
        ]
    for result in [*results, statistics]:
        page = ElementTree.fromstring(f"<div>{result._repr_html_()}</div>")
        assert {each.tag for each in page.iter()} <= {
            "div",
            "table",
            "caption",
            "thead",
            "tbody",
            "tr",
            "th",
            "td",
            "p",
            "span",
        }
        assert "<b>" in "".join(page.itertext())
        assert not any("$x$" in run or "\x1b" in run for run in page.itertext())
        assert "\x1b" not in str(result)
    tg.Statistics(statistics.orders, [BoundWord(token, 9, 1, "before") for token in HOSTILE]).plot(tmp_path / "p.svg")
    labels = list(ElementTree.parse(tmp_path / "p.svg").getroot().itertext())
    assert all(token.replace("\x1b", "\\x1b") + " (before)" in labels for token in HOSTILE)


def test_explain_takes_counts_in_place_of_a_source(cli):
    cli("count", "corpus.txt", "-n", 3, "-o", "c.txt")
    expected = cli("explain", "corpus.txt", "the cat", "--min-count", 2).out
    for arguments in (["--counts", "c.txt", "the cat"], ["the", "cat", "--counts", "c.txt"]):
        assert cli("explain", *arguments, "--min-count", 2).out == expected != ""
    assert "takes the place of SOURCE" in cli("explain", "corpus.txt", "the cat", "--counts", "c.txt").err
    assert "SOURCE comes first" in cli("explain", "the cat", "model.tally").err
    assert "give a SOURCE" in cli("explain", "model.tally").err


@pytest.mark.parametrize(
    ("words", "method", "starred"),
    [
        ("<s> cat cat", "kneser-ney", ["(none)", "cat"]),
        ("<s> the cat", "kneser-ney", ["(none)", "the"]),
        ("<s> a", "kneser-ney", ["(none)"]),
        ("<s>", "kneser-ney", []),
        ("<s> the cat", "witten-bell", []),
    ],
)
def test_a_star_marks_each_row_of_continuation_counts(cli, words, method, starred):
    out = cli("explain", "corpus.txt", words, "-n", 3, "--method", method).out
    assert re.findall(r"(?m)^(.+?) \* ", out) == starred
    assert "raw count of" in out


def test_warnings_come_once_and_point_at_the_callers_line():
    methods = ["kneser-ney", "modified-kneser-ney"]
    with pytest.warns(tg.TallygramWarning) as compared:
        tg.compare(SENTENCES, dev=SENTENCES, test=SENTENCES, methods=methods, orders=[2, 3], threads=2)
    assert sum("part of the training text" in str(each.message) for each in compared) == 1
    with pytest.warns(tg.TallygramWarning) as trained:
        tg.train(["a b"])
    assert {each.filename for each in [*compared, *trained]} == {__file__}
