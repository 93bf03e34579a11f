"""Closing a model, counts or a cache releases its file at once, and makes any later use a clear error."""

import gc
import os
import pickle
import subprocess
import sys
import weakref

import pytest

import tallygram as tg
from tallygram.io import mapping
from tests.helpers import SENTENCES, quietly
from tests.systems import not_on_windows

pytestmark = pytest.mark.kernels

QUERIES = [
    lambda model, _: model.score("the cat"),
    lambda model, _: model.score(["the", "cat"]),
    lambda model, _: model.score_tokens("the cat"),
    lambda model, _: model.score_batch(["the cat"]),
    lambda model, _: model.start(),
    lambda model, state: model.advance(state, "the"),
    lambda model, state: model.advance_batch([state], ["the"]),
    lambda model, state: model.distribution(state),
    lambda model, _: model.prob("cat", after="the"),
    lambda model, _: model.predict("the"),
    lambda model, _: model.generate(seed=1),
    lambda model, _: model.evaluate(SENTENCES),
    lambda model, _: model.order,
]


@pytest.fixture
def mapped(monkeypatch):
    """The files that are mapped at present. The garbage collector is off, so a cycle of references would show."""
    maps = weakref.WeakSet()
    map_file = mapping.map_file

    def recording(*arguments):
        memory = map_file(*arguments)
        maps.add(memory)
        return memory

    monkeypatch.setattr(mapping, "map_file", recording)
    monkeypatch.setattr("tallygram.counting.loading._HELD_FRACTION", 0)  # Small counts would not be mapped.
    gc.disable()
    yield maps
    gc.enable()


def use_and_close(model):
    """Run every query on a model, close it, and assert that every query is then refused."""
    state = model.start()
    with model as entered:
        assert entered is model
        for query in QUERIES:
            query(model, state)
    model.close()
    for query in [*QUERIES, lambda model, _: pickle.dumps(model)]:
        with pytest.raises(tg.UsageError, match="is closed"):
            query(model, state)
    assert repr(model) == f"<closed {type(model).__name__}>"


@pytest.mark.parametrize(("name", "compact"), [("plain.tally", False), ("compact.tally", True), ("probing.bin", False)])
@pytest.mark.filterwarnings("ignore:.*has to try every word")
def test_a_closed_model_releases_its_file(folder, model, mapped, name, compact):
    model.save(name, compact=compact)
    opened = tg.load(name)
    assert len(mapped) == 1
    use_and_close(opened)
    assert not mapped
    os.remove(name)


@pytest.mark.parametrize("wrap", [tg.Cache, lambda model: tg.Mixture([model, model], [0.5, 0.5])])
def test_a_cache_or_mixture_releases_its_model_but_leaves_it_open(folder, model, mapped, wrap):
    opened = tg.load("model.tally")
    wrapper = wrap(opened)
    use_and_close(wrapper)
    assert opened.score("the cat") == model.score("the cat")
    opened.close()
    assert not mapped


def test_a_closed_cache_does_not_learn_or_save(folder, model):
    with tg.Cache(model) as cache:
        cache.observe("the zebra sat")
    for use in (lambda: cache.observe("the"), cache.forget, lambda: cache.save("closed.cache")):
        with pytest.raises(tg.UsageError, match="Cache object is closed"):
            use()


def test_closed_counts_release_their_file(folder, mapped):
    tg.count(SENTENCES, 3).save("text.counts")
    with tg.load_counts("text.counts") as counts:
        assert [counts["the cat"], counts["the cat"], len(mapped)] == [4, 4, 1]
    assert not mapped
    os.remove("text.counts")
    for use in (lambda: counts["the cat"], lambda: len(counts), counts.most_common, lambda: tg.estimate(counts)):
        with pytest.raises(tg.UsageError, match="Counts object is closed"):
            use()
    assert repr(counts) == "<closed Counts>"


def test_what_was_made_from_a_closed_object_outlives_it_and_its_file(folder, model):
    tg.count(SENTENCES, 3).save("text.counts")
    with tg.load("model.tally") as opened, tg.load_counts("text.counts") as counts:
        vocabulary = opened.vocabulary
        mixed = tg.mix([opened, opened], [0.5, 0.5])
        estimated = quietly(tg.estimate, counts)
    os.remove("model.tally")
    os.remove("text.counts")
    assert list(vocabulary) == list(model.vocabulary)
    assert estimated.score("the cat") == model.score("the cat")
    assert mixed.score("the cat") == pytest.approx(model.score("the cat"), abs=1e-6)


@not_on_windows("limit on open files")
@pytest.mark.parametrize(("hard_limit", "printed"), [(1024, "300"), (256, "raise `ulimit -n`")])
def test_many_models_under_the_limit_on_open_files_that_macos_sets(folder, hard_limit, printed):
    code = f"""if True:
        import resource, tallygram as tg
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, {hard_limit}))
        try:
            print(len([tg.load("model.tally") for _ in range(300)]))
        except tg.InputError as error:
            print(error)
    """
    assert printed in subprocess.check_output([sys.executable, "-c", code], text=True)
