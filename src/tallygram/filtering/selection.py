"""Keeping the best share of a stream, in memory that does not grow with it."""

import math
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Floats, Mask
from tallygram.runtime.resources import scratch_error

Batch = TypeVar("Batch")


def lowest_share(
    scored: Iterable[tuple[Batch, Floats]], percent: float, folder: Path
) -> Iterator[tuple[Batch, Floats, Mask]]:
    """Each batch again, with which of its items are among the lowest `percent` of all. Earlier ones win ties."""
    with _scratch_files(folder) as (spool, ranks):
        batches = total = 0
        for batch, scores in scored:
            pickle.dump((batch, scores), spool)
            ranks.write(_ranks(scores).data)
            batches, total = batches + 1, total + len(scores)
        bar, ties = _nth_lowest(ranks, math.ceil(round(total * percent / 100, 9)))
        spool.seek(0)
        for _ in range(batches):
            batch, scores = pickle.load(spool)
            batch_ranks = _ranks(scores)
            keep, tied = batch_ranks < bar, np.flatnonzero(batch_ranks == bar)[:ties]
            keep[tied], ties = True, ties - len(tied)
            yield batch, scores, keep


@contextmanager
def _scratch_files(folder: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    try:
        with tempfile.TemporaryFile(dir=folder) as spool, tempfile.TemporaryFile(dir=folder) as ranks:
            yield spool, ranks
    except OSError as error:
        raise scratch_error(folder, error, "--percentile holds all the documents in it. ") from error


def _ranks(scores: Floats) -> NDArray[np.uint64]:
    """Integers that sort as the scores do, with NaN last."""
    bits = np.where(np.isnan(scores), np.inf, scores).view(np.int64)
    ranks: NDArray[np.uint64] = (bits ^ (bits >> 63 | np.int64(-(2**63)))).view(np.uint64)
    return ranks


def _nth_lowest(ranks: IO[bytes], wanted: int) -> tuple[np.uint64, int]:
    """The highest rank among the lowest `wanted`, and how many have it: sixteen bits with each pass."""
    found = 0
    for shift in (48, 32, 16, 0):
        ranks.seek(0)
        counts = np.zeros(1 << 16, np.int64)
        while data := ranks.read(1 << 20):
            high = np.frombuffer(data, np.uint64) >> np.uint64(shift)
            counts += np.bincount(high[high >> np.uint64(16) == found].astype(np.uint16), minlength=1 << 16)
        digit = int(np.cumsum(counts).searchsorted(wanted))
        found, wanted = found << 16 | digit, wanted - int(counts[:digit].sum())
    return np.uint64(found), wanted
