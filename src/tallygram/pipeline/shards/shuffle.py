"""The first shuffle: each token, with the words before it, goes to its shard."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from tallygram.ngrams.storage.loops import tally
from tallygram.pipeline.shards._route import copy_windows, find_shards
from tallygram.pipeline.shards.plan import ShardPlan
from tallygram.pipeline.shards.spill import Chunk
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, NarrowIds, WordIds, id_type


@dataclass(frozen=True)
class Windows:
    """Scratch record: one batch of a chunk's tokens, sorted by shard. A window is a token and the words before it."""

    starts: Integers  # of each shard's windows
    windows: NarrowIds


def route_chunk(plan: ShardPlan, most_tokens: int, chunk: Chunk) -> list[str]:
    """Write the chunk's `Windows`, and return their keys."""
    first_splitter = plan.first_splitters()
    keys: list[str] = []
    for text in _batches(chunk.pieces(plan.scratch), most_tokens, plan):
        shards = np.empty(len(text) - (plan.order - 1), np.int32)
        find_shards(text, plan.splitters, first_splitter, plan.start_id, shards)
        tally(shards + 1, sizes := np.zeros(plan.shards + 1, np.int64))
        starts = np.cumsum(sizes) - sizes[0]
        windows = np.empty((starts[-1], plan.order), id_type(plan.vocabulary_size))
        copy_windows(text, shards, starts[:-1].copy(), windows)
        keys.append(f"{chunk.name}.{len(keys)}")
        plan.scratch.write(Windows(starts, windows), keys[-1])
        parallel.between_blocks()
    return keys


def _batches(blocks: Iterable[WordIds], size: int, plan: ShardPlan) -> Iterator[WordIds]:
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


def read_windows(plan: ShardPlan, keys: list[str], shard: int) -> NarrowIds:
    """One row for each token of the shard."""
    batches = (plan.scratch.read(Windows, key) for key in keys)
    return np.concatenate([batch.windows[batch.starts[shard] : batch.starts[shard + 1]].copy() for batch in batches])
