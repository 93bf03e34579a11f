"""Training and converting through files give the bytes that memory gives."""

import pickle
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram.io import joint_file
from tallygram.ngrams.index import build_indexes
from tallygram.ngrams.storage.store import Store
from tallygram.pipeline.shards import counting, plan
from tallygram.pipeline.shards import sharded_counts as source
from tallygram.scoring.model import engine_of
from tallygram.smoothing.tuning.tunable import can_tune
from tests.helpers import loaded, messages, quietly, saved, sharded, small_blocks, trained, zipf_sentences
from tests.strategies import arpa_files, corpora
from tests.systems import not_on_windows

METHODS = {
    "mle": tg.MaximumLikelihood(),
    "stupid-backoff": tg.StupidBackoff(),
    "add-k": tg.AddK(),
    "jelinek-mercer": tg.JelinekMercer(),
    "jelinek-mercer by history": tg.JelinekMercer(history_dependent=True),
    "witten-bell": tg.WittenBell(),
    "witten-bell back-off": tg.WittenBell(backoff=True),
    "katz": tg.Katz(),
    "absolute": tg.AbsoluteDiscounting(),
    "absolute back-off": tg.AbsoluteDiscounting(backoff=True),
    "kneser-ney": tg.KneserNey(),
    "kneser-ney back-off": tg.KneserNey(backoff=True),
    "modified": tg.ModifiedKneserNey(),
    "modified back-off": tg.ModifiedKneserNey(backoff=True),
}
TEXT, DEV = zipf_sentences(1200, words=400), zipf_sentences(200, words=450, seed=1)


@pytest.mark.parametrize("name", [*list(METHODS)[:-1], pytest.param(list(METHODS)[-1], marks=pytest.mark.kernels)])
@settings(max_examples=8)
@given(
    corpus=corpora,
    order=st.integers(1, 6),
    tokens=st.sampled_from([4, 15, 1000]),
    tuned=st.booleans(),
    options=st.sampled_from(
        [
            {},
            {},
            {"prune": [1]},
            {"prune": [0, 1]},
            {"max_vocab": 2},
            {"keep_words": ["a", "c"]},
            {"vocab": ["a", "b", "z"]},
        ]
    ),
    wide=st.booleans(),
)
def test_tiny_corpora(name, corpus, order, tokens, tuned, options, wide):
    method = METHODS[name]
    options = {"method": method, **options, "prune": None if name == "mle" else options.get("prune", [])[:order]}
    if name == "mle":
        options.pop("keep_words", None)
    options["dev"] = ["a b a new c", "b", "a a"] if tuned and can_tune(method) else None
    with messages() as in_memory, small_blocks(16, wide):
        expected = trained(corpus, order, **options)
    with messages() as through_files, small_blocks(16, wide), sharded(tokens):
        assert trained(corpus, order, **options) == expected
    assert through_files == in_memory


@pytest.mark.parametrize("name", METHODS)
def test_many_shards(name):
    method = METHODS[name]
    cases = [{}, {"closed_vocab": True}]
    cases += [{"dev": DEV, "min_count": 3, "prune": [0, 0, 1]}] * can_tune(method)
    for options in cases:
        expected = trained(TEXT, 4, method=method, **options)
        with sharded(600):
            assert trained(TEXT, 4, method=method, **options) == expected


@pytest.mark.parametrize(
    ("text", "order", "tokenize"),
    [
        (TEXT, 10, "chars"),
        (["the same line"] * 3000, 5, "whitespace"),
        (["a " * 9000], 3, "whitespace"),
        (TEXT, 1, "chars"),
    ],
    ids=["characters", "one line repeated", "one word", "unigrams"],
)
def test_no_history_is_too_frequent_for_the_shards(text, order, tokenize):
    sizes, sorted_orders = [], counting.sorted_orders

    def measured(windows, *arguments):
        sizes.append(len(windows))
        return sorted_orders(windows, *arguments)

    with sharded(1000), mock.patch.object(counting, "sorted_orders", measured):
        content = trained(text, order, tokenize=tokenize)
    assert content == trained(text, order, tokenize=tokenize)
    assert len(sizes) > 8
    assert max(sizes) <= plan.SLACK * 1000


def little_working_memory(monkeypatch, size):
    monkeypatch.setattr(source, "Store", lambda folder, **_: Store(folder, 0, size))


@pytest.mark.kernels
def test_an_index_built_in_pieces_is_the_same(monkeypatch):
    monkeypatch.setattr(joint_file, "_PAGE_BYTES", 256)
    text = zipf_sentences(4000, words=3000)
    with sharded(2000):  # ranges then cut through histories that are indexed, and a piece is one page
        model = tg.train(text, 3)
    assert engine_of(model).layout.indexes[0].nbytes > 3 * 8192
    assert saved(model) == trained(text)
    in_pieces = build_indexes(engine_of(model).layout.trie, Store(working_bytes=2 * 8192))
    assert list(map(bytes, in_pieces)) == list(map(bytes, engine_of(model).layout.indexes))


@pytest.mark.kernels
@given(arpa_files(), st.sampled_from([2, 5, 100]), st.booleans())
def test_arpa_sorted_through_files(arpa, rows, repeat):
    text, _, order = arpa
    if repeat and order > 1:  # the first bigram comes again, with another probability
        size = int(text.split("ngram 2=")[1].split()[0])
        first = text.split("\\2-grams:\n")[1].split("\n")[0]
        if size:
            text = text.replace(f"ngram 2={size}", f"ngram 2={size + 1}").replace(
                f"{first}\n", f"{first}\n-7 {first.split(' ', 1)[1]}\n", 1
            )
    with messages() as in_memory:
        expected = saved(loaded(text))
    with messages() as through_files, small_blocks(4), sharded(rows):
        assert saved(loaded(text)) == expected
    assert [each.partition("model")[2] for each in through_files] == [each.partition("model")[2] for each in in_memory]


def test_pitman_yor_is_refused(folder):
    with sharded(100), pytest.raises(tg.UsageError, match="all the counts at once"):
        tg.train(TEXT, 3, "pitman-yor")
    with pytest.raises(tg.UsageError, match="cannot train on a cluster"):
        tg.train(TEXT, 3, "pitman-yor", client="tcp://127.0.0.1:9")


@pytest.mark.parametrize("dev", [None, DEV])
def test_pruning_to_a_size_over_mapped_counts(monkeypatch, dev):
    little_working_memory(monkeypatch, 8000)  # many windows
    for size in (2000, 10**6):
        expected = trained(TEXT, 4, dev=dev, max_ngrams=size)
        with sharded(1500), small_blocks(500):
            assert trained(TEXT, 4, dev=dev, max_ngrams=size) == expected


def test_pruning_by_entropy_after_shards(tmp_path):
    with sharded(1500):
        tg.train(TEXT, 4, "witten-bell", max_ngrams=2000, output=tmp_path / "m.tally")
    assert (tmp_path / "m.tally").read_bytes() == trained(TEXT, 4, method="witten-bell", max_ngrams=2000)


@not_on_windows("way to rename a mapped file")
def test_a_model_that_tasks_have_saved_is_still_pickled_whole(folder):
    with sharded(200):
        model = quietly(tg.train, zipf_sentences(100), 2, output="m.tally")
    pickled = pickle.dumps(model)
    Path("m.tally").rename("moved.tally")
    assert pickle.loads(pickled).score("w0 w1") == model.score("w0 w1")
