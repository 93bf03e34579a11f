"""Word ids as they wait in memory to be counted."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tallygram.runtime import parallel
from tallygram.runtime.arrays import Integers, NarrowIds, WordIds
from tallygram.text.words._packed import renumber

_MOST_WIDE_SHARE = 1 / 16  # of a block's ids, that may be kept apart because they do not fit its type


@dataclass(frozen=True)
class HeldBlock:
    """Whole sentences, in the narrowest type that holds nearly all their ids.

    A table numbers words as it meets them, so the frequent ones have low ids, and a character takes about a byte.
    """

    narrow: NarrowIds
    wide_places: Integers  # where `narrow` lacks the id
    wide_ids: WordIds
    final_ids: WordIds | None = None  # the vocabulary's id for each of these, if they are those of another table

    @classmethod
    def of(cls, ids: WordIds) -> "HeldBlock":
        for kind in (np.uint8, np.uint16):
            is_wide = ids > np.iinfo(kind).max
            if np.count_nonzero(is_wide) <= _MOST_WIDE_SHARE * len(ids):
                places = np.flatnonzero(is_wide).astype(np.int32)
                return cls(ids.astype(kind), places, ids[places])
        return cls(ids, ids[:0], ids[:0])

    def __len__(self) -> int:
        return len(self.narrow)

    @property
    def nbytes(self) -> int:
        return self.narrow.nbytes + self.wide_places.nbytes + self.wide_ids.nbytes

    def ids(self) -> WordIds:
        return self.write_into(np.empty(len(self), np.int32))

    def write_into(self, ids: WordIds) -> WordIds:
        ids[:] = self.narrow
        ids[self.wide_places] = self.wide_ids
        if self.final_ids is not None:
            renumber(ids, self.final_ids)
        return ids


def held_blocks(sentences: WordIds, end_id: int) -> list[HeldBlock]:
    """Cut whole sentences into blocks."""
    cuts = [0]
    for block in parallel.blocks(len(sentences)):
        cuts += (block.start + 1 + np.flatnonzero(sentences[block] == end_id)[-1:]).tolist()
    return parallel.run(HeldBlock.of, (sentences[start:stop] for start, stop in pairwise(cuts)))


def joined_ids(blocks: list[HeldBlock], end_id: int) -> WordIds:
    """One `</s>`, and then the blocks' sentences."""
    edges = np.cumsum([1, *map(len, blocks)]).tolist()
    text = np.empty(edges[-1], np.int32)
    text[0] = end_id
    parallel.run(lambda k: blocks[k].write_into(text[edges[k] : edges[k + 1]]), range(len(blocks)))
    return text
