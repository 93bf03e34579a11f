"""Training on a Dask scheduler and two workers, each a process on 127.0.0.1: what every further token costs each.

It trains on a tenth of the corpus, on all of it and, if the part `scaling` has made that, on ten times as much. The
corpus with rare words added shows what the vocabulary costs.
"""

import math
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from measure import TALLYGRAM, Bench, Cost, cost_of, print_table, process
from vocabulary import add_rare_words, words_in

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
WORKER = ["worker", "--no-nanny", "--nthreads", "1", "--memory-limit", "2GB", "--local-directory", "."]
WORKERS = 2
_RARE_WORDS_PER_TOKEN = 0.15
_WAIT = (
    "import distributed; "
    f"distributed.Client(scheduler_file='scheduler.json', timeout=120).wait_for_workers({WORKERS}, timeout=120)"
)


def run(bench: Bench) -> None:
    texts = {"A tenth": bench.corpus / "small.txt", "The corpus": bench.corpus / "train.txt"}
    runs = {name: _medians(text, bench, bench.repeats) for name, text in texts.items()}
    if (large := bench.scratch / "large.txt").exists():
        runs["Ten times"] = _medians(large, bench, 1)
    add_rare_words(texts["The corpus"], wordy := bench.scratch / "wordy.txt", _RARE_WORDS_PER_TOKEN)
    with_rare = _medians(wordy, bench, 1)
    wordy.unlink()

    rows = [
        [
            name,
            *(f"{each[figure]:,.0f}" for figure in ("tokens", "words", "shards")),
            f"{each['seconds']:.1f} s",
            *(f"{each[figure] / 1e6:,.0f} MB" for figure in ("client peak", "worker peak")),
        ]
        for name, each in (runs | {"The corpus and rare words": with_rare}).items()
    ]
    print_table(["Word 5-gram on Dask", "Tokens", "Words", "Shards", "Time", "Client's peak", "A worker's peak"], rows)

    steps = [{name: after[name] - before[name] for name in after} for before, after in pairwise(runs.values())]

    def for_each_token(name: str, scale: float, unit: str) -> list[str]:
        return [name, *(f"{scale * step[name] / step['tokens']:.1f} {unit}" for step in steps)]

    print_table(
        ["For each further token", *(f"Up to {name.lower()}" for name in list(runs)[1:])],
        [
            *(for_each_token(name, 1e9, "ns") for name in ("Client's CPU", "Scheduler's CPU", "Workers' CPU")),
            *(for_each_token(name, 1, "bytes") for name in ("Written by workers", "Most on disk at once", "Model")),
        ],
    )
    tenth, whole = (runs[name] for name in texts)
    words = with_rare["words"] - whole["words"]  # each is a token too, whose own cost is left in
    client, workers = (1e9 * (with_rare[name] - whole[name]) / words for name in ("Client's CPU", "Workers' CPU"))
    print(
        f"A rare word costs the client {client:.0f} ns, and the workers {workers:.0f} ns, "
        f"which is {workers / with_rare['shards']:.0f} ns for each shard."
    )
    power = math.log(whole["words"] / tenth["words"]) / math.log(whole["tokens"] / tenth["tokens"])
    print(f"From a tenth to the corpus, the distinct words grow as the tokens to the power {power:.2f}.\n")


def _medians(text: Path, bench: Bench, repeats: int) -> dict[str, float]:
    with open(text, "rb") as lines:
        tokens = sum(len(line.split()) for line in lines)
    rounds = [_train(text, bench.scratch) for _ in range(repeats)]
    return {name: statistics.median(each[name] for each in rounds) for name in rounds[0]} | {"tokens": tokens}


def _train(text: Path, scratch: Path) -> dict[str, float]:
    """On a new cluster, whose cost of starting is the same for any text."""
    with TemporaryDirectory(dir=scratch) as name:
        folder, costs, sizes, shards = Path(name), list[Cost](), [0], [1]
        model = folder / "cluster.tally"
        with _cluster(folder, costs) as workers, _watching(folder, sizes, shards):
            flags = ["--scheduler", folder / "scheduler.json", "-o", model]
            client = process(TALLYGRAM, "train", text, *flags, output=model)()
            counters = [psutil.Process(worker.pid).io_counters() for worker in workers]
        *of_workers, scheduler = costs
        return {
            "words": words_in(model),
            "shards": max(shards),
            "seconds": client.seconds,
            "client peak": client.peak_bytes,
            "worker peak": max(each.peak_bytes for each in of_workers),
            "Client's CPU": client.cpu_seconds,
            "Scheduler's CPU": scheduler.cpu_seconds,
            "Workers' CPU": sum(each.cpu_seconds for each in of_workers),
            "Written by workers": sum(each.write_chars for each in counters),
            "Most on disk at once": max(sizes),
            "Model": model.stat().st_size,
        }


@contextmanager
def _cluster(folder: Path, costs: list[Cost]) -> Iterator[list[subprocess.Popen]]:
    """Yields the workers. Afterwards `costs` has theirs, and then the scheduler's."""

    def stop(child: subprocess.Popen) -> None:
        child.kill()
        _, child.returncode, usage = os.wait4(child.pid, 0)
        costs.append(cost_of(0, usage))

    with ExitStack() as stack:
        children = []
        for arguments in [["scheduler", "--port", "0"], *[WORKER] * WORKERS]:
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", "scheduler.json"]
            children.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
            stack.callback(stop, children[-1])
        subprocess.run([sys.executable, "-c", _WAIT], cwd=folder, check=True)
        yield children[1:]


@contextmanager
def _watching(folder: Path, sizes: list[int], shards: list[int]) -> Iterator[None]:
    """Notes, again and again, the bytes in the folder and the shards that have been counted."""

    def watch() -> None:
        while not is_over.is_set():
            with suppress(FileNotFoundError):  # tasks rename and remove files as they go
                sizes.append(sum(path.stat().st_size for path in folder.rglob("*")))
                shards.append(len(list(folder.glob("*/SharedRows-[0-9]*-1"))))
            time.sleep(0.2)

    is_over, thread = threading.Event(), threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
