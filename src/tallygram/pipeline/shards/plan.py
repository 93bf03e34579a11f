"""Cutting the tokens into shards by the end of their history.

A token's *sort key* is its history read backwards, last word first, and then a pseudo-random number that tells apart
tokens with the same history. The sorted keys are cut into shards of about equal size, and the key at which a shard
starts is a *splitter*.

Take any history h. The tokens whose histories end in h are next to each other once the keys are sorted, so they
normally lie in one shard. That shard then has all the followers of h, and all the longer n-grams that end in those
followers.

If a cut falls among those tokens, h is *shared*, and the shards send their counts of its followers to one place. Few
histories are shared. The empty history always is, and so is a word that is too frequent for one shard.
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
SLACK = 1.4  # A shard may be this many times the mean size, since cuts move to where they share the fewest histories.
_CUT_REACH = 0.12  # How far a cut may move from its even position, as a fraction of a shard.


@dataclass(frozen=True)
class ShardPlan:
    """How a text is cut into shards, with the other facts that every task on a shard needs."""

    scratch: Scratch
    order: int
    vocabulary_size: int
    start_id: int
    end_id: int
    # One row for each shard but the first. A splitter has only as much of its key as the cut needs, and then -1.
    splitters: WordIds

    @property
    def shards(self) -> int:
        return len(self.splitters) + 1

    @property
    def code(self) -> KeyCode:
        return KeyCode(self.vocabulary_size)

    def first_splitters(self) -> WordIds:
        """Return an array that locates the splitters which start with each word id.

        The splitters that start with the id w have the indexes from item w up to item w + 1. The array therefore has
        one more item than the vocabulary has words.
        """
        # In a unigram model, a key is only its random number.
        words = self.splitters[:, 0].clip(max=self.vocabulary_size)
        edges = np.concatenate([[-1], words, [self.vocabulary_size]])
        return np.repeat(np.arange(self.shards, dtype=np.int32), np.diff(edges))

    def shared_histories(self, order: int) -> Keys:
        """Return the sorted keys of the shared histories that have `order - 1` words.

        `order` must be 2 or more.
        """
        return self._shared[order - 2]

    @cached_property
    def _shared(self) -> list[Keys]:
        """The sorted keys of the shared histories, in one array for each length of history from 1 up.

        A history is shared if a splitter falls among the tokens that follow it. Such a splitter starts with the
        history's words, last word first, and then goes on with another word or the pseudo-random number. Word sequences
        that contain `</s>` are left out, since no real history contains it.
        """
        shared = []
        for length in range(1, self.order):
            cuts_within = (self.splitters[:, length] >= 0) & (self.splitters[:, :length] != self.end_id).all(axis=1)
            shared.append(np.unique(self.code.pack(self.splitters[cuts_within, :length].T[::-1])))
        return shared


@dataclass(frozen=True)
class SetAside:
    """A scratch file that holds the sentences of one chunk that may be chosen for tuning."""

    ids: WordIds


def survey(plan: ShardPlan, rate: float, sampler: Sampler | None, chunk: Chunk) -> tuple[int, WordIds]:
    """Read one chunk of the text. Return a hash of its contents, and a sample of its tokens' sort keys.

    The sample covers about the fraction `rate` of the tokens. The sum of all the chunks' hashes identifies the text. If
    a `sampler` is given, the sentences that it picks from the chunk are saved as `SetAside`.
    """
    digest = 0
    samples = []
    for ids in chunk.slices(plan.scratch):
        slice_digest = int.from_bytes(hashlib.sha256(ids.data).digest())
        digest += slice_digest
        random = np.random.default_rng(slice_digest)
        positions = random.integers(len(ids), size=random.binomial(len(ids), rate))
        positions = positions[ids[positions] != plan.start_id]
        before = positions[:, None] - np.arange(1, plan.order)
        histories = np.where(before < 0, plan.end_id, ids[np.maximum(before, 0)])
        samples.append(np.column_stack([histories, random.integers(2**31, size=len(positions))]).astype(np.int32))
    if sampler:
        plan.scratch.write(SetAside(sampler.sample(chunk.blocks(plan.scratch))), chunk.name)
    return digest, np.concatenate(samples)


def choose_splitters(samples: WordIds, shards: int) -> WordIds:
    """Return splitters that cut a sample of sort keys into at most `shards` shards of about equal size.

    Each cut is moved a little, to where neighbouring keys have the fewest words in common. Fewer histories are then
    shared.
    """
    key_length = samples.shape[1]
    if len(samples) < 2:
        return np.empty((0, key_length), np.int32)
    samples = samples[np.lexsort(samples.T[::-1])]
    differs = samples[1:] != samples[:-1]
    # For each key, the number of leading words that it has in common with the next key.
    common = np.where(differs.any(axis=1), differs.argmax(axis=1), key_length - 1)
    step = len(common) / shards
    splitters = []
    for shard in range(1, shards):
        first = max(0, int((shard - _CUT_REACH) * step))
        stop = min(len(common), int((shard + _CUT_REACH) * step) + 1)
        near = np.arange(first, stop)
        cut = near[np.lexsort((np.abs(near - shard * step), common[near]))[0]]
        splitters.append(np.where(np.arange(key_length) <= common[cut], samples[cut + 1], -1))
    return np.unique(np.array(splitters, np.int32).reshape(-1, key_length), axis=0)
