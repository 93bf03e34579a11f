"""A run that fails or is stopped destroys neither its inputs nor an earlier output."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tallygram as tg
from tests.helpers import COMMAND, quietly, run_process, zipf_sentences
from tests.systems import not_on_windows, symlink


@pytest.mark.parametrize("output", ["corpus.txt", "./corpus.txt", "symbolic", "hard"])
def test_the_output_may_not_be_an_input(cli, output):
    before = Path("corpus.txt").read_bytes()
    if output == "symbolic":
        symlink("corpus.txt", "symbolic")
    os.link("corpus.txt", "hard")
    for source in ("corpus.txt", "."):
        result = cli("train", source, "-o", output)
        assert result.status == 2
        assert "also an input" in result.err
    for model in (quietly(tg.train, "corpus.txt"), quietly(tg.estimate, tg.count("corpus.txt"))):
        with pytest.raises(tg.UsageError, match="also an input"):
            model.save(output, format="tally")
    assert Path("corpus.txt").read_bytes() == before


def test_nor_a_redirected_input_nor_the_model_to_convert(cli):
    with open("corpus.txt", "rb") as text:
        assert run_process("train", "-", "-o", "corpus.txt", stdin=text).returncode == 2
    assert cli("convert", "model.tally", "-o", "model.tally", "--format", "arpa").status == 2


@not_on_windows("modes")
def test_saving_keeps_links_and_permissions(folder, model):
    os.chmod("model.tally", 0o600)
    symlink("model.tally", "latest")
    model.save("latest", format="arpa")
    assert Path("model.tally").read_bytes().startswith(b"\\data\\")
    assert os.stat("model.tally").st_mode & 0o777 == 0o600


@not_on_windows("limit on the size of files")
@pytest.mark.parametrize("name", ["out.tally", "out.arpa", "out.arpa.gz", "out.arpa.zst"])
def test_a_full_disk_leaves_the_earlier_file(folder, name):
    Path("big.txt").write_text("\n".join(zipf_sentences(3000, words=2000)))
    Path(name).write_bytes(b"earlier")
    before = set(os.listdir())
    code = (
        "import resource, tallygram.cli.main as cli;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)); cli.main()"
    )
    result = subprocess.run(
        [sys.executable, "-c", code, "train", "big.txt", "-o", name], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(f"tallygram: error: cannot write {name}")
    assert Path(name).read_bytes() == b"earlier"
    assert set(os.listdir()) == before


@not_on_windows("signals between processes")
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", 129), ("SIGKILL", -9)])
def test_a_signal_while_writing_leaves_the_earlier_file(folder, name, status):
    stop = signal.Signals[name]
    Path("big.txt").write_text("\n".join(zipf_sentences(30_000, words=5000)))
    Path("out.arpa.xz").write_bytes(b"earlier")
    with subprocess.Popen(
        [*COMMAND, "train", "big.txt", "-o", "out.arpa.xz"],  # xz takes many seconds to write
        stderr=subprocess.PIPE,
        preexec_fn=lambda: [signal.signal(each, signal.SIG_DFL) for each in (signal.SIGINT, signal.SIGHUP)],
    ) as process:
        while process.poll() is None and not any(folder.glob(".*.partial")):
            time.sleep(0.01)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == status
    assert Path("out.arpa.xz").read_bytes() == b"earlier"
    assert stop == signal.SIGKILL or not list(folder.glob(".*.partial"))
