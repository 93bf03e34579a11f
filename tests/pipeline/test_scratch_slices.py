"""Slices of many scratch files are read and joined in one call."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from tallygram.pipeline.scratch import Scratch
from tallygram.pipeline.scratch_slices import GroupedFiles
from tallygram.runtime import parallel


@dataclass
class Grouped:
    starts: np.ndarray
    pairs: np.ndarray
    values: np.ndarray


@pytest.fixture
def written(folder):
    scratch, random, records = Scratch(folder / "größe 語"), np.random.default_rng(0), []
    scratch.folder.mkdir()
    for number, most in enumerate([5, 1, 3000, 2, 40]):
        starts = np.append(0, np.cumsum(random.integers(most, size=4)))
        pairs = random.integers(1 << 16, size=(starts[-1], 2), dtype=np.uint16)
        records.append(Grouped(starts, pairs, random.random(starts[-1])))
        scratch.write(records[-1], "prefix", number)
    return GroupedFiles.of(scratch, Grouped, ["pairs", "values"], range(5), "prefix"), records


@pytest.mark.parametrize("threads", [1, 3, 8])
def test_a_group_is_joined_from_all_the_files(written, threads):
    files, records = written
    for group in range(4):
        with parallel.threads(threads):
            pairs, values = files.read(group)
        rows = [slice(*record.starts[group : group + 2]) for record in records]
        assert np.array_equal(pairs, np.concatenate([r.pairs[each] for r, each in zip(records, rows, strict=True)]))
        assert np.array_equal(values, np.concatenate([r.values[each] for r, each in zip(records, rows, strict=True)]))


def test_a_file_that_is_cut_short_or_missing_is_an_error(written):
    files, _ = written
    [path] = files.scratch.paths(Grouped, ["prefix"], [2])
    os.truncate(path, Path(path).stat().st_size - 1)
    with pytest.raises(OSError, match="cut short"):
        files.read(3)
    Path(path).unlink()
    with pytest.raises(FileNotFoundError, match="Grouped-prefix-2"):
        files.read(0)
