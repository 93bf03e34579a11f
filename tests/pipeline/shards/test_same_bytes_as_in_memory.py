"""Training and converting through files give the bytes that memory gives."""

import errno
import itertools
import os
import pickle
import signal
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tallygram.io import joint_file, replacing
from tallygram.io.output import Writer
from tallygram.ngrams.index import build_indexes
from tallygram.ngrams.storage.store import Store
from tallygram.pipeline.runners import ThreadRunner
from tallygram.pipeline.shards import plan, shuffle
from tallygram.pipeline.shards import sharded_counts as source
from tallygram.scoring.model import engine_of
from tallygram.smoothing.tuning.tunable import can_tune
from tests.helpers import loaded, messages, quietly, saved, sharded, small_blocks, trained, zipf_sentences
from tests.strategies import arpa_files, corpora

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
    sizes, read_windows = [], shuffle.read_windows

    def measured(*arguments):
        windows = read_windows(*arguments)
        sizes.append(len(windows))
        return windows

    with sharded(1000), mock.patch("tallygram.pipeline.shards.counting.read_windows", measured):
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


@pytest.fixture
def job(folder):
    """Trains big.txt through ./scratch into out.tally, where an earlier file lies."""
    Path("big.txt").write_text("\n".join(TEXT))
    Path("out.tally").write_bytes(b"earlier")
    Path("scratch").mkdir()

    def train(**options):
        with sharded(1000):
            tg.train("big.txt", **{"order": 3, "temp_dir": "scratch", "output": "out.tally", "threads": 1} | options)
        return Path("out.tally").read_bytes()

    return train


STAGES = {
    "route_chunk": source,
    "count_shard": source.ShardCounter,
    "write_runs": source.RunWriter,
    "write": source.Assembly,
}


def calls_of(stage, stop_after=None):
    """Counts the calls of a stage's function, and presses Ctrl-C when it has run so many times."""
    real, calls = getattr(STAGES[stage], stage), itertools.count()

    def run(*arguments):
        if next(calls) == stop_after:
            raise KeyboardInterrupt
        return real(*arguments)

    return mock.patch.object(STAGES[stage], stage, autospec=True, side_effect=run)


def interrupt(job, stage, calls, **options):
    with calls_of(stage, calls), pytest.warns(tg.TallygramWarning, match="to resume"), pytest.raises(KeyboardInterrupt):
        job(**options)
    assert Path("out.tally").read_bytes() == b"earlier"


def test_an_interrupted_run_resumes_from_its_finished_shards(job):
    interrupt(job, "count_shard", 4)
    [kept] = Path("scratch").iterdir()
    assert {stat.S_IMODE(path.stat().st_mode) & 0o77 for path in [kept, *kept.iterdir()]} == {0}
    with calls_of("count_shard") as counting, calls_of("route_chunk") as routing:
        interrupt(job, "write_runs", 3)
    shards = counting.call_count + 4
    assert (shards, routing.call_count) == (12, 0)
    with calls_of("count_shard") as counting, calls_of("write_runs") as smoothing:
        assert job(threads=2) == trained(TEXT)
    assert (counting.call_count, smoothing.call_count) == (0, 1 + shards - 2)  # the shared histories go again
    assert not list(Path("scratch").iterdir())


@pytest.mark.filterwarnings("ignore:a stopped run left")
@pytest.mark.parametrize("change", ["text", "one word", "order", "method", "dev", "vocabulary", "damage"])
@pytest.mark.filterwarnings("ignore:.*held-out text are unknown")
def test_other_input_or_options_never_reuse_shards(job, change):
    interrupt(job, "write", 0, dev=DEV)
    text, options = list(TEXT), {"dev": DEV}
    if change == "text":  # the same size, time and words
        text[0], text[1] = text[0] + " " + text[1].partition(" ")[0], text[1].partition(" ")[2]
    elif change == "one word":
        text = [line.replace("w399", "w39x") for line in text]
    elif change == "damage":
        for path in Path("scratch").glob("*/*-3*"):
            path.write_bytes(bytes(20) + path.read_bytes()[20:])
    options |= {
        "order": {"order": 4},
        "method": {"method": "kneser-ney"},
        "dev": {"dev": DEV[:50]},
        "vocabulary": {"max_vocab": 99},
    }.get(change, {})
    before = os.stat("big.txt")
    Path("big.txt").write_text("\n".join(text))
    os.utime("big.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert job(**options) == trained(text, **options)


def test_a_run_that_is_killed_resumes_too(job):
    code = (
        "from tests import helpers; import os, tallygram as tg, tallygram.io.joint_file as t\n"
        "t.JointFileOwner.finish = lambda *_: os.kill(os.getpid(), 9)\n"
        "with helpers.sharded(1000): tg.train('big.txt', 3, temp_dir='scratch', output='out.tally')"
    )
    killed = subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})
    assert (killed.returncode, Path("out.tally").read_bytes()) == (-signal.SIGKILL, b"earlier")
    [unfinished] = Path().glob(".tallygram*")
    with pytest.raises(tg.InputError):
        tg.load(unfinished)
    replacing._clear_abandoned.cache_clear()  # as in a new process
    with calls_of("count_shard") as counting:
        assert job() == trained(TEXT)
    assert (counting.call_count, list(Path("scratch").iterdir()), unfinished.exists()) == (0, [], False)


def test_a_task_may_run_again_at_any_later_time(job, monkeypatch):
    """As when a worker that was given up for dead carries on."""
    done = []

    def repeat(tasks):
        for work, item in tasks:
            with suppress(OSError):  # its input may be gone, and no one waits for its result
                work(item)

    def map_and_repeat(_, work, items):
        for item in items:
            yield work(item)
            done.append((work, item))
        repeat(done[::-3])

    monkeypatch.setattr(joint_file, "_PAGE_BYTES", 256)
    monkeypatch.setattr(ThreadRunner, "map", map_and_repeat)
    assert job(min_count=2) == (expected := trained(TEXT, min_count=2))
    repeat(done)
    assert (Path("out.tally").read_bytes(), list(Path("scratch").iterdir())) == (expected, [])
    assert not list(Path().glob(".tallygram*"))


def test_two_runs_at_once_keep_apart(job):
    real, inner = source.Assembly.write, []

    def with_another_run(*arguments):
        with mock.patch.object(source.Assembly, "write", real):
            inner.append(job())
        return real(*arguments)

    with mock.patch.object(source.Assembly, "write", with_another_run):
        assert [job()] == inner == [trained(TEXT)]


@pytest.mark.parametrize("room", [1000, 150_000, 400_000])
def test_a_full_scratch_disk_names_the_folder_and_the_space(job, monkeypatch, room):
    real, written = Writer.write, []

    def write(self, data, advance=None):
        written.append(memoryview(data).nbytes)
        if sum(written) > room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(self, data)

    monkeypatch.setattr(Writer, "write", write)
    with pytest.raises(tg.OutputError, match=r"scratch folder .*scratch: No space.* needs .*\d+ MB.*temp_dir="):
        job()
    assert (Path("out.tally").read_bytes(), list(Path("scratch").iterdir())) == (b"earlier", [])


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


def test_a_model_that_tasks_have_saved_is_still_pickled_whole(folder):
    with sharded(200):
        model = quietly(tg.train, zipf_sentences(100), 2, output="m.tally")
    pickled = pickle.dumps(model)
    Path("m.tally").rename("moved.tally")
    assert pickle.loads(pickled).score("w0 w1") == model.score("w0 w1")
