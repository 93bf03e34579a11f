"""The first shuffle: each token, with the words before it, goes to its shard."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from tallygram.pipeline.shards._route import copy_windows, find_shards
from tallygram.pipeline.shards.array_file import ArrayFile, writing
from tallygram.pipeline.shards.plan import Plan
from tallygram.pipeline.shards.spill import Chunk
from tallygram.runtime import parallel
from tallygram.runtime.arrays import NarrowIds, WordIds, id_type


def windows_path(plan: Plan, number: int) -> Path:
    return plan.folder / f"windows-{number}"


def route_chunk(plan: Plan, most_tokens: int, task: tuple[int, Chunk]) -> None:
    """Write the chunk's windows in batches, each sorted by shard."""
    number, chunk = task
    first_splitter = plan.splitters[:, 0].searchsorted(np.arange(plan.vocabulary_size + 1)).astype(np.int32)
    with writing(windows_path(plan, number)) as out:
        out.notes["batches"] = 0
        for batch, text in enumerate(_batches(chunk.pieces(), most_tokens, plan)):
            shards = np.empty(len(text) - (plan.order - 1), np.int32)
            find_shards(text, plan.splitters, first_splitter, plan.start_id, shards)
            ends = np.cumsum(np.bincount(shards + 1, minlength=plan.shards + 1)[1:])
            out[f"{batch}.starts"] = starts = np.append([0], ends)
            windows = np.empty((ends[-1], plan.order), id_type(plan.vocabulary_size))
            copy_windows(text, shards, starts[:-1].copy(), windows)
            out[f"{batch}.windows"] = windows
            out.notes["batches"] += 1
            parallel.between_blocks()


def _batches(blocks: Iterable[WordIds], size: int, plan: Plan) -> Iterator[WordIds]:
    """Up to `size` tokens at a time, after the order - 1 words before them."""
    earlier = plan.order - 1
    waiting, held = [np.full(earlier, plan.end_id, np.int32)], 0
    for block in blocks:
        while len(block):
            waiting.append(block[: size - held])
            block, held = block[len(waiting[-1]) :], held + len(waiting[-1])
            if held == size:
                text = np.concatenate(waiting)
                waiting, held = [text[len(text) - earlier :].copy()], 0
                yield text
    if held:
        yield np.concatenate(waiting)


def read_windows(plan: Plan, chunks: int, shard: int) -> NarrowIds:
    """One row for each token of the shard."""
    slices = []
    for file in (ArrayFile(windows_path(plan, number)) for number in range(chunks)):
        for batch in range(file.notes["batches"]):
            start, stop = file.read(f"{batch}.starts", slice(shard, shard + 2)) * plan.order
            slices.append((file, f"{batch}.windows", slice(start, stop)))
    text, size = np.empty(sum(rows.stop - rows.start for *_, rows in slices), id_type(plan.vocabulary_size)), 0
    for file, name, rows in slices:
        text[size : (size := size + rows.stop - rows.start)] = file.read(name, rows)
    return text.reshape(-1, plan.order)
