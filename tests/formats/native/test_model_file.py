"""Saving, opening, pickling and replacing a model file, and refusing a damaged one."""

import copy
import gc
import gzip
import multiprocessing
import pickle
import random
import struct
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import tallygram as tg
from tests.helpers import SENTENCES, loaded, quietly, saved, zipf_sentences
from tests.systems import not_on_windows


def test_a_saved_model_is_the_same_model(model):
    again = loaded(saved(model))
    assert (again.order, again.ngrams, list(again.vocabulary)) == (3, model.ngrams, list(model.vocabulary))
    assert again.method == model.method
    assert list(again.score_batch(SENTENCES)) == list(model.score_batch(SENTENCES))
    assert saved(again) == saved(model)


@pytest.mark.parametrize(
    ("name", "format", "is_arpa"),
    [
        ("m.arpa", None, True),
        ("M.LM", None, True),
        ("m.arpa.gz", None, True),
        ("m.lm.zst", None, True),
        ("m.arpa.xz", None, True),
        ("m.arpa.bz2", None, True),
        ("m.model", None, False),
        ("m.tally.gz", None, False),
        ("m.arpa", "tally", False),
        ("m.txt", "arpa", True),
    ],
)
def test_the_name_picks_the_format_and_the_content_shows_it(model, name, format, is_arpa):
    again = loaded(saved(model, name, format=format))
    assert (again.method is None) == is_arpa
    assert again.score("the cat") == model.score("the cat")


def test_a_compressed_name_is_compressed(model):
    assert gzip.decompress(saved(model, "m.arpa.gz")) == saved(model, "m.arpa")


def test_a_newer_format_says_so(model):
    content = bytearray(saved(model))
    struct.pack_into("<I", content, 16, 99)
    with pytest.raises(tg.InputError, match="format version 99, which is newer"):
        loaded(content)


def test_every_truncation_is_refused(model):
    content = saved(model)
    for size in range(16, len(content), 13):
        with pytest.raises(tg.InputError, match="cut short"):
            loaded(content[:size])


@pytest.mark.kernels
def test_damage_never_crashes_and_is_always_caught():
    lines = zipf_sentences(300, words=500)
    content, generator = saved(quietly(tg.train, lines, 3)), random.Random(0)
    scored = 0
    for _ in range(150):
        damaged, start = bytearray(content), generator.randrange(16, len(content) - 2000)
        size = generator.choice([64, 2000])
        damaged[start : start + size] = generator.choice([generator.randbytes(size), b"\xff" * size, b"\x7f" * size])
        with suppress(tg.InputError):
            model = loaded(damaged)
            with np.errstate(all="ignore"):
                scored += len(model.score_batch(lines)) > 0
            state = model.start()
            for word in " ".join(lines[:30]).split():
                _, state = model.advance(state, word)
        for use in (tg.Model.check, saved, lambda model: saved(model, "m.arpa")):
            with pytest.raises(tg.InputError, match="damaged"):
                use(loaded(damaged))
    assert scored > 100


def test_info_check_catches_one_flipped_bit(cli):
    assert "ok" in cli("info", "model.tally", "--check").out
    content = bytearray(Path("model.tally").read_bytes())
    content[-100] ^= 1
    Path("flipped.tally").write_bytes(content)
    result = cli("info", "flipped.tally", "--check")
    assert result.status == 1
    assert "checksum" in result.err


def test_a_mapped_model_is_pickled_by_name(folder):
    tg.train(zipf_sentences(2000, words=2000), 3).save("big.tally")
    model = tg.load("big.tally", lowercase=True)
    assert len(pickle.dumps(model)) < 1000
    state = model.advance(model.start(), "w0")[1]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(model.score, ["W1 w2"]) == model.score("w1 w2")
        assert pool.apply(model.advance, [state, "w1"]) == model.advance(state, "w1")


@not_on_windows("way to replace a mapped file")
def test_a_model_outlives_the_replacement_of_its_file(folder, model):
    mapped = tg.load("model.tally")
    pickled_before = pickle.dumps(mapped)
    quietly(tg.train, ["other text"], 2).save("model.tally")
    for each in (
        mapped,
        pickle.loads(pickle.dumps(mapped)),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(mapped),
    ):
        assert each.score("the cat") == model.score("the cat")
    del mapped, each
    gc.collect()
    with pytest.raises(tg.InputError, match="another model"):
        pickle.loads(pickled_before)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a pickle that loses this race raises an error")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("kind", ["threads", "fork", "spawn"])
def test_scores_stay_right_while_the_file_is_replaced(folder, kind):
    lines, others = zipf_sentences(300), [quietly(tg.train, zipf_sentences(200, seed=seed), 3) for seed in (1, 2)]
    quietly(tg.train, lines, 3, output="live.tally")
    model, stop = tg.load("live.tally"), threading.Event()
    expected, early = list(model.score_batch(lines)), pickle.dumps(model)

    def keep_replacing():
        while not stop.is_set():
            for other in others:
                other.save("live.tally")

    pool = ThreadPoolExecutor(8) if kind == "threads" else ProcessPoolExecutor(2, multiprocessing.get_context(kind))
    with pool, ThreadPoolExecutor(1) as background:
        results = [pool.submit(model.score_batch, lines) for _ in range(8)]
        replacing = background.submit(keep_replacing)
        try:
            results += [pool.submit(model.score_batch, lines) for _ in range(40)]
            assert [list(result.result()) for result in results] == [expected] * 48
        finally:
            stop.set()
        replacing.result()
    assert list(tg.load("live.tally").score_batch(lines)) != expected
    assert list(pickle.loads(early).score_batch(lines)) == expected
