"""A child that is forked while other threads are at work must not wait for a lock or a thread that it lacks."""

import multiprocessing
import os
import string
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import tallygram as tg
from tallygram.adapting.words import ExtendedVocabulary
from tallygram.decoding import stream as stream_module
from tallygram.runtime import pages, parallel

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

LABELS = ["<pad>", "|", *string.ascii_lowercase]
FRAMES = 30 * np.eye(len(LABELS))[[LABELS.index(letter) for letter in "the|kat"]]
HUNG_AFTER_SECONDS = 30


def run_in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(HUNG_AFTER_SECONDS)
    child.kill()
    assert child.exitcode == 0


@contextmanager
def thread_paused_in(monkeypatch, owner, name, work):
    """Run `work` on another thread, and hold that thread in its first call of `owner.name`."""
    original, has_arrived, may_go_on = getattr(owner, name), threading.Event(), threading.Event()

    def pausing(*arguments):
        if not has_arrived.is_set():
            has_arrived.set()
            may_go_on.wait()
        return original(*arguments)

    monkeypatch.setattr(owner, name, pausing)
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(work)
        try:
            assert has_arrived.wait(HUNG_AFTER_SECONDS)
            yield
        finally:
            may_go_on.set()
        result.result()


def expect_phrases(decoder, other):
    assert decoder.decode(FRAMES, phrases=["the kat", other]).text == "the kat"


def test_a_fork_while_another_thread_computes_a_cached_attribute(model, monkeypatch):
    decoder = tg.Decoder(model, LABELS)
    with thread_paused_in(monkeypatch, vars(ExtendedVocabulary)["added"], "func", lambda: expect_phrases(decoder, "a")):
        run_in_child(lambda: expect_phrases(decoder, "b"))


def test_forks_while_other_threads_decode(model):
    decoder, is_done = tg.Decoder(model, LABELS), threading.Event()

    def keep_decoding(name):
        length = 0
        while not is_done.is_set():
            length = length % 40 + 1  # more lists than the decoder keeps ready
            expect_phrases(decoder, name * length)

    with ThreadPoolExecutor(2) as pool:
        results = pool.map(keep_decoding, "ab")
        try:
            for _ in range(20):
                run_in_child(lambda: expect_phrases(decoder, "child"))
        finally:
            is_done.set()
        list(results)


def test_a_decoder_imports_nothing_once_it_is_made(folder):
    """Each module has a lock that is held while it is imported."""
    program = f"""if True:
        import sys, numpy, tallygram as tg
        decoder, frames = tg.Decoder(tg.load("model.tally"), {LABELS}), numpy.eye({len(LABELS)})
        before = set(sys.modules)
        decoder.decode_batch([frames] * 3, phrases=["the kat"], threads=2)
        decoder.stream().feed(frames)
        print(sorted(set(sys.modules) - before))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_a_fork_while_another_thread_lists_the_mapped_files():
    def use_the_list():
        with pages.transient([]):
            pass

    pages._transient_lock.acquire()
    threading.Timer(0.05, pages._transient_lock.release).start()
    run_in_child(use_the_list)


def test_a_child_gives_no_work_to_its_parents_threads():
    barrier = threading.Barrier(2)

    def work():
        assert parallel.run(abs, [-1, -2, -3]) == [1, 2, 3]

    with parallel.threads(2):
        parallel.run(lambda _: barrier.wait(), range(2))  # so that both threads have started
        run_in_child(work)


def test_a_child_refuses_only_a_stream_that_was_in_use(model, monkeypatch):
    decoder = tg.Decoder(model, LABELS, lm_weight=0)
    busy, idle = decoder.stream(), decoder.stream()

    def work():
        assert idle.feed(FRAMES).text == "the kat"
        with pytest.raises(tg.UsageError, match="forked"):
            busy.feed(FRAMES)

    with thread_paused_in(monkeypatch, stream_module, "between_blocks", lambda: busy.feed(FRAMES)):
        run_in_child(work)
