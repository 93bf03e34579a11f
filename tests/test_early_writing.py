import errno
import os
from pathlib import Path

import pytest
from helpers import quietly, zipf_sentences

import tallygram as tg
from tallygram.io.joint_file import JointFile

TEXT = zipf_sentences(3000, words=800)


@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize("slice_bytes", [1000, 1 << 16, 1 << 24])
def test_a_model_written_while_it_is_made_has_the_bytes_of_one_saved_afterward(folder, monkeypatch, order, slice_bytes):
    monkeypatch.setattr("tallygram.formats.early_writing._SLICE_BYTES", slice_bytes)
    with monkeypatch.context() as during_training:
        during_training.delattr(tg.Model, "save")
        model = quietly(tg.train, TEXT, order, output="early.tally")
    model.save("late.tally")
    assert Path("early.tally").read_bytes() == Path("late.tally").read_bytes()


def test_a_disk_that_fills_meanwhile_leaves_the_earlier_file(folder, monkeypatch):
    write = JointFile.write

    def until_full(file, array, *rest):
        if array == "2.rows":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(file, array, *rest)

    monkeypatch.setattr(JointFile, "write", until_full)
    Path("m.tally").write_text("earlier")
    before = sorted(os.listdir())
    with pytest.raises(tg.OutputError, match=r"cannot write m\.tally: No space left"):
        quietly(tg.train, TEXT, 3, output="m.tally")
    assert (Path("m.tally").read_text(), sorted(os.listdir())) == ("earlier", before)
