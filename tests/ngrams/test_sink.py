"""However rows are cut into ranges, and whoever writes them, a sink ends up with what saving would have written."""

import pickle
import random
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import pytest

import tallygram as tg
from tallygram.counting.counts import trie_of
from tallygram.formats.native.file_sink import FileSink
from tallygram.formats.native.own_files import counts_file_parts
from tallygram.ngrams.counts import largest
from tallygram.ngrams.index import pages_for, spans_of
from tallygram.ngrams.sink import ArraySink, Contents
from tallygram.ngrams.storage.store import Store
from tallygram.runtime import parallel
from tallygram.scoring.model import engine_of
from tests.helpers import quietly, saved, zipf_sentences

pytestmark = pytest.mark.kernels

# The long text makes arrays of several pages, so that a task writes some pages itself. The short one has empty orders.
CORPORA = {
    "long": (zipf_sentences(6000, words=900), 3),
    "unigrams": (zipf_sentences(200), 1),
    "short": (["a b", "a"], 6),
}


class Example:
    """A model or counts: its rows and indexes to write, and the arrays and file that it has when it is saved."""

    def __init__(self, kind, corpus):
        text, order = CORPORA[corpus]
        if kind == "model":
            model = quietly(tg.train, text, order)
            layout = engine_of(model).layout
            self.orders, self.spans = layout.order_rows(), spans_of(layout.trie)
            pages = [pages_for(each) for each in self.spans]
            self.contents = Contents.of_model(layout.vocabulary, layout.settings, layout.sizes, pages)
            self.arrays, self.file_bytes = layout.arrays, saved(model)
        else:
            counts = tg.count(text, order)
            data = trie_of(counts)
            self.orders = [replace(r, count=c) for r, c in zip(data.trie.order_rows(), data.columns, strict=True)]
            self.spans = []
            largest_counts = [largest(column) for column in data.columns]
            self.contents = Contents.of_counts(data.vocabulary, data.settings, data.trie.sizes, largest_counts)
            self.arrays, self.file_bytes = counts_file_parts(data, Store())[1], saved(counts, "text.counts")

    def shuffled_writes(self, generator):
        """Return functions that each write one range of rows, or one index, to a writer. Some ranges are empty."""
        writes = []
        for order, rows in enumerate(self.orders, 1):
            size = len(rows.word)
            cuts = sorted([0, size, *generator.choices(range(size + 1), k=generator.choice([0, 2, 40]))])
            writes += [partial(write_rows, order, rows.part(slice(*ends))) for ends in pairwise(cuts)]
        for order, spans in enumerate(self.spans, 2):
            store = Store(working_bytes=generator.choice([1, 30_000, 10**9]))  # This sets the ranges of the index.
            writes.append(partial(write_index, order, self.orders[order - 1].word, spans, self.contents, store))
        generator.shuffle(writes)
        return writes


def write_rows(order, rows, writer):
    writer.write_rows(order, rows)


def write_index(order, words, spans, contents, store, writer):
    writer.write_index(order, words, spans, len(contents.vocabulary), store)


def described(arrays):
    return {name: (array.dtype, array.tobytes()) for name, array in arrays.items()}


example_of = cache(Example)


@pytest.fixture(params=[(kind, corpus) for kind in ("model", "counts") for corpus in CORPORA], ids="-".join)
def example(request):
    return example_of(*request.param)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kept_bytes", [0, 10**9], ids=["mapped", "in-memory"])
def test_the_array_sink_gets_the_same_arrays(example, tmp_path, kept_bytes, seed):
    writes = example.shuffled_writes(random.Random(seed))
    with parallel.threads(4), closing(Store(tmp_path, kept_bytes)) as store:
        with ArraySink().open(example.contents, store) as writer:
            parallel.run(lambda write: write(writer), writes)
        assert described(writer.arrays) == described(example.arrays)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fraction_by_tasks", [0, 0.5, 1])
def test_the_file_sink_gets_the_same_bytes(example, tmp_path, monkeypatch, fraction_by_tasks, seed):
    if seed % 2:  # With small pages, most writes have whole pages between their two ends.
        monkeypatch.setattr("tallygram.io.joint_file._PAGE_BYTES", 256)
        monkeypatch.setattr("tallygram.io.joint_file.HUGE_PAGE_BYTES", 1024)
    generator = random.Random(seed)
    jobs = [(write, generator.random() < fraction_by_tasks) for write in example.shuffled_writes(generator)]

    def run(job):
        write, is_task = job
        if is_task:
            task_writer = pickle.loads(pickle.dumps(writer.for_tasks(on_other_machines=False)))
            write(task_writer)
            writer.accept(pickle.loads(pickle.dumps(task_writer.receipts)))
        else:
            write(writer)

    with parallel.threads(4), FileSink(tmp_path / "out").open(example.contents, Store()) as writer:
        parallel.run(run, jobs)
    assert (tmp_path / "out").read_bytes() == example.file_bytes
    assert described({name: writer.arrays[name] for name in example.arrays}) == described(example.arrays)
