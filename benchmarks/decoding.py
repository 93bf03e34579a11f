"""pyctcdecode with our kenlm module and with the real one.

The decoder's own Python takes nearly all the time, and the machine drifts by more than the rest. So each module has
a process that stays up, and the two take turns on every few utterances.
"""

import importlib.util
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from measure import Bench, print_table

_ALPHABET = "_ abcdefghijklmnopqrstuvwxyz"
_UTTERANCES = 150
_POOL_BATCH = 6

_decoder: Any = None  # in a module's process
_pool: Any = None


def run(bench: Bench) -> None:
    models = {"tallygram": bench.scratch / "ours.tally", "kenlm": bench.scratch / "kenlm.bin"}
    if not (models["kenlm"].exists() and all(map(importlib.util.find_spec, ("kenlm", "pyctcdecode")))):
        print("This part needs KenLM's model from `building`, and the kenlm and pyctcdecode packages.\n")
        return
    lines = (bench.corpus / "test.txt").read_text(encoding="utf-8").splitlines()
    lines = [line for line in lines if line and set(line) <= set(_ALPHABET[1:])]
    logits, rows = _noisy_logits(lines[:_UTTERANCES]), []
    works = {
        f"{_UTTERANCES} utterances": (_decode, logits),
        "The same from a process pool": (_decode_in_pool, _batches(logits, _POOL_BATCH)),
        "Only the time in its calls to score a word": (_decode_timing_words, logits),
    }
    with ProcessPoolExecutor(1) as ours, ProcessPoolExecutor(1) as theirs:
        for process, (module, path) in zip((ours, theirs), models.items(), strict=True):
            process.submit(_start, module, path).result()
        for title, (work, items) in works.items():
            seconds = np.array([_in_turns([ours, theirs], work, items) for _ in range(2 * bench.repeats + 1)])
            ratios, (mine, peer) = seconds[:, 1] / seconds[:, 0], np.median(seconds, axis=0)
            spread = f"{np.median(ratios):.3f}x ({ratios.min():.3f} to {ratios.max():.3f})"
            rows.append([title, f"{mine:.2f} s", f"{peer:.2f} s", spread])
        for process in (ours, theirs):
            process.submit(_stop).result()
    print_table(["pyctcdecode", "tallygram", "kenlm", "Faster by"], rows)


def _noisy_logits(lines: list[str]) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    frames = [np.eye(len(_ALPHABET))[[_ALPHABET.index(each) for each in "_".join(line)]] for line in lines]
    return [6 * each + random.normal(0, 1.3, each.shape) for each in frames]


def _batches(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _in_turns(processes: list[ProcessPoolExecutor], work: Any, items: list[Any]) -> list[float]:
    """The seconds that each process took. They also take turns in going first."""
    seconds = [0.0, 0.0]
    for number, item in enumerate(items):
        results = []
        for turn in (number % 2, 1 - number % 2):
            taken, result = processes[turn].submit(work, item).result()
            seconds[turn] += taken
            results.append(result)
        if results[0] != results[1]:
            sys.exit(f"The transcripts differ: {results}")
    return seconds


def _start(module: str, path: Path) -> None:
    global _decoder, _pool
    if module == "tallygram":
        import tallygram.kenlm

        tallygram.kenlm.install()
    import pyctcdecode

    _decoder = pyctcdecode.build_ctcdecoder(["", *_ALPHABET[1:]], str(path))
    _pool = multiprocessing.get_context("fork").Pool()


def _stop() -> None:
    _pool.terminate()


def _timed(function: Any, *arguments: Any, **options: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def _decode(logits: np.ndarray) -> tuple[float, str]:
    return _timed(_decoder.decode, logits)


def _decode_in_pool(batch: list[np.ndarray]) -> tuple[float, list[str]]:
    return _timed(_decoder.decode_batch, _pool, batch)


def _decode_timing_words(logits: np.ndarray) -> tuple[float, str]:
    model, seconds = _decoder._language_model, []

    def score(*arguments: Any, **options: Any) -> Any:
        taken, result = _timed(type(model).score, model, *arguments, **options)
        seconds.append(taken)
        return result

    model.score = score
    text = _decoder.decode(logits)
    del model.score
    return sum(seconds), text
