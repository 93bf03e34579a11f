"""Writing a model straight to its file while it is being trained."""

import errno
import os
import pickle
from pathlib import Path

import pytest

import tallygram as tg
from tallygram.io.joint_file import JointFileOwner
from tests.helpers import quietly, zipf_sentences
from tests.systems import not_on_windows

TEXT = zipf_sentences(3000, words=800)


@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize(("slice_bytes", "block_rows"), [(1000, 50), (1000, 10**5), (1 << 16, 700), (1 << 24, 10**5)])
@pytest.mark.parametrize("narrow_limit", [100, 2**31 - 1])
def test_a_model_written_while_it_is_made_has_the_bytes_of_one_saved_afterward(
    folder, monkeypatch, order, slice_bytes, block_rows, narrow_limit
):
    monkeypatch.setattr("tallygram.runtime.parallel.BLOCK_ROWS", block_rows)
    monkeypatch.setattr("tallygram.runtime.arrays.NARROW_LIMIT", narrow_limit)
    monkeypatch.setattr("tallygram.io.joint_file.HUGE_PAGE_BYTES", slice_bytes)
    with monkeypatch.context() as during_training:
        during_training.delattr("tallygram.pipeline.training.save_model")
        model = quietly(tg.train, TEXT, order, output="early.tally")
    quietly(tg.train, TEXT, order).save("late.tally")
    model.save("again.tally")
    assert Path("early.tally").read_bytes() == Path("late.tally").read_bytes() == Path("again.tally").read_bytes()


@pytest.mark.parametrize("text", [["a"], ["a b", "a"]])
def test_orders_with_no_rows_are_written_too(folder, text):
    quietly(tg.train, text, 7, output="early.tally")
    quietly(tg.train, text, 7).save("late.tally")
    assert Path("early.tally").read_bytes() == Path("late.tally").read_bytes()


@not_on_windows("way to replace or delete a mapped file")
def test_the_model_outlives_its_file(folder):
    model = quietly(tg.train, TEXT, 3, output="m.tally")
    expected = quietly(tg.train, TEXT, 3).score_batch(TEXT).tolist()
    model.save("m.tally")
    quietly(tg.train, TEXT[:50], 2, output="m.tally")
    os.remove("m.tally")
    assert model.score_batch(TEXT).tolist() == pickle.loads(pickle.dumps(model)).score_batch(TEXT).tolist() == expected


def test_a_disk_that_fills_meanwhile_leaves_the_earlier_file(folder, monkeypatch):
    write = JointFileOwner.write

    def until_full(file, array, *rest):
        if array == "2.rows":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(file, array, *rest)

    monkeypatch.setattr(JointFileOwner, "write", until_full)
    Path("m.tally").write_text("earlier")
    before = sorted(os.listdir())
    with pytest.raises(tg.OutputError, match=r"cannot write m\.tally: No space left"):
        quietly(tg.train, TEXT, 3, output="m.tally")
    assert (Path("m.tally").read_text(), sorted(os.listdir())) == ("earlier", before)
