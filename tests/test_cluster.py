"""A real Dask scheduler and two workers, with every port on 127.0.0.1."""

import json
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from helpers import saved, sharded, trained, zipf_sentences
from test_sharded import DEV, METHODS, TEXT

import tallygram as tg

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.xdist_group("cluster")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def cluster_in(folder):
    """Yields the scheduler's address and the workers' processes."""
    with ExitStack() as stack:

        def start(*arguments):
            command = [
                sys.executable,
                "-m",
                "dask",
                *arguments,
                *LOOPBACK,
                "--scheduler-file",
                folder / "scheduler.json",
            ]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        workers = [start("worker", "--no-nanny", "--nthreads", "1", "--local-directory", folder) for _ in range(2)]
        with distributed.Client(
            scheduler_file=str(folder / "scheduler.json"), timeout=90, set_as_default=False
        ) as client:
            client.wait_for_workers(2, timeout=90)
        yield json.loads((folder / "scheduler.json").read_text())["address"], workers


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with cluster_in(tmp_path_factory.mktemp("cluster")) as (address, _):
        yield address


@pytest.fixture
def files(folder):
    Path("parts").mkdir()
    for part in range(3):
        Path(f"parts/{part}.txt").write_text("\n".join(TEXT[part::3]))
    return "parts"


@pytest.mark.parametrize("name", METHODS)
def test_each_method_gives_the_same_bytes(address, files, name):
    options = {"method": METHODS[name], "dev": DEV if METHODS[name].can_tune else None, "max_vocab": 300}
    options["prune"] = None if name == "mle" else [0, 0, 1]
    with sharded(2500), distributed.Client(address, set_as_default=False) as client:
        content = saved(tg.train(files, 4, client=client, **options))
    assert content == trained(TEXT, 4, **options)


def test_the_command_line_with_files_and_a_pipe(address, cli, files):
    result = cli("train", files, "-", "-n", 3, "-o", "m.tally", "--scheduler", address, stdin="\n".join(DEV).encode())
    assert result.status == 0
    assert Path("m.tally").read_bytes() == trained(TEXT + DEV)
    assert not list(Path().glob(".tallygram*"))


def test_a_worker_s_error_reaches_the_user(address, cli):
    Path("bad.txt").write_bytes(b"fine\n\xff\n")
    result = cli("train", "bad.txt", "-o", "m.tally", "--scheduler", address)
    assert (result.status, "bad.txt, line 2" in result.err) == (1, True)
    assert "--memory" in cli("train", "corpus.txt", "-o", "m.tally", "--scheduler", address, "--memory", "200M").err


def test_losing_a_worker_changes_nothing(folder):
    text = zipf_sentences(20_000, words=3000)
    Path("big.txt").write_text("\n".join(text))
    with cluster_in(folder) as (address, workers), sharded(4000), ThreadPoolExecutor(1) as pool:
        run = pool.submit(tg.train, "big.txt", 4, client=address, temp_dir=folder)
        while not run.done() and len(list(folder.glob(".tallygram*/levels-*"))) < 3:
            time.sleep(0.005)
        workers[0].kill()
        assert not run.done()
        content = saved(run.result(timeout=200))
    assert content == trained(text, 4)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_unreachable_scheduler_is_a_clear_error(cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        result = cli("train", "corpus.txt", "-o", "m.tally", "--scheduler", address)
    assert result.status == 1
    assert f"cannot reach a Dask scheduler at {address}" in result.err
    assert not os.path.exists("m.tally")


def test_a_scheduler_file_stands_for_its_address(address, cli, monkeypatch):
    Path("scheduler.json").write_text(json.dumps({"type": "Scheduler", "address": address}))
    Path("text.txt").write_text("\n".join(DEV))
    assert cli("train", "text.txt", "-n", 2, "-o", "m.tally", "--scheduler", "scheduler.json").status == 0
    assert Path("m.tally").read_bytes() == trained(DEV, 2)
    monkeypatch.setattr("tallygram.sharded.runners._CONNECT_SECONDS", 0)
    for name, reason in [("missing.json", "No such file"), ("corpus.txt", "it holds no address")]:
        result = cli("train", "text.txt", "-o", "m.tally", "--scheduler", name)
        assert (result.status, f"scheduler file {name} ({reason}" in result.err) == (1, True)
