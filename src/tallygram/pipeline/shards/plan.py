"""Cutting the tokens into shards by the end of their history.

Sort the histories backwards, last word first, and cut that list into equal parts. The followers of a history,
and the n-grams that extend them to the left, then lie in one shard, unless a cut falls among the histories
that end in it. Those few histories are "shared": the shards send their counts to one place. The empty
history always is, and so is a word too frequent for one shard.
"""

import hashlib
from dataclasses import dataclass

import numpy as np

from tallygram.pipeline.scratch import Scratch
from tallygram.pipeline.shards.keys import KeyCode, Keys
from tallygram.pipeline.shards.spill import Chunk
from tallygram.runtime.arrays import WordIds
from tallygram.runtime.lazy import cached_property
from tallygram.smoothing.tuning.held_out_text import Sampler

SAMPLES_PER_SHARD = 400
SLACK = 1.4  # a shard may be this much larger than the mean, as cuts move to where they share least


@dataclass(frozen=True)
class ShardPlan:
    scratch: Scratch
    order: int
    vocabulary_size: int
    start_id: int
    end_id: int
    splitters: WordIds  # the first key of each shard but the first, as `find_shards` reads them; -1 pads

    @property
    def shards(self) -> int:
        return len(self.splitters) + 1

    @property
    def code(self) -> KeyCode:
        return KeyCode(self.vocabulary_size)

    def first_splitters(self) -> WordIds:
        """For each word, and for one more, the first splitter that starts with that word or a later one."""
        words = self.splitters[:, 0].clip(max=self.vocabulary_size)  # with no history, a key is only a hash
        edges = np.concatenate([[-1], words, [self.vocabulary_size]])
        return np.repeat(np.arange(self.shards, dtype=np.int32), np.diff(edges))

    def shared_histories(self, order: int) -> Keys:
        """Those of the n-grams of this order, which is 2 or more, in sorted order."""
        return self._shared[order - 2]

    @cached_property
    def _shared(self) -> list[Keys]:
        shared = []
        for length in range(1, self.order):
            cuts_within = (self.splitters[:, length] >= 0) & (self.splitters[:, :length] != self.end_id).all(axis=1)
            shared.append(np.unique(self.code.pack(self.splitters[cuts_within, :length].T[::-1])))
        return shared


@dataclass(frozen=True)
class SetAside:
    """Scratch record: the sentences of one chunk that may be chosen for tuning."""

    ids: WordIds


def survey(plan: ShardPlan, rate: float, sampler: Sampler | None, chunk: Chunk) -> tuple[int, WordIds]:
    """The chunk's digest, which adds up over chunks, and its keys sampled at `rate`. Also writes its `SetAside`."""
    digest, samples, order, start_id, end_id = 0, [], plan.order, plan.start_id, plan.end_id
    for ids in chunk.pieces(plan.scratch):
        block_digest = int.from_bytes(hashlib.sha256(ids.data).digest())
        digest += block_digest
        random = np.random.default_rng(block_digest)
        places = random.integers(len(ids), size=random.binomial(len(ids), rate))
        places = places[ids[places] != start_id]
        before = places[:, None] - np.arange(1, order)
        histories = np.where(before < 0, end_id, ids[np.maximum(before, 0)])
        samples.append(np.column_stack([histories, random.integers(2**31, size=len(places))]).astype(np.int32))
    if sampler:
        plan.scratch.write(SetAside(sampler.sample(chunk.blocks(plan.scratch))), chunk.name)
    return digest, np.concatenate(samples)


def choose_splitters(samples: WordIds, shards: int) -> WordIds:
    """Near each even cut, the place where neighbouring keys have least in common."""
    samples = samples[np.lexsort(samples.T[::-1])]
    differs = samples[1:] != samples[:-1]
    common = np.where(differs.any(axis=1), differs.argmax(axis=1), samples.shape[1] - 1)
    step, splitters = len(common) / shards, []
    for shard in range(1, shards) if len(common) else ():
        near = np.arange(max(0, int((shard - 0.12) * step)), min(len(common), int((shard + 0.12) * step) + 1))
        cut = near[np.lexsort((np.abs(near - shard * step), common[near]))[0]]
        splitters.append(np.where(np.arange(samples.shape[1]) <= common[cut], samples[cut + 1], -1))
    return np.unique(np.array(splitters, np.int32).reshape(-1, samples.shape[1]), axis=0)
