"""How large shards and merged ranges may be. Each estimate is for the worst text, where no two n-grams are alike."""

import math
from dataclasses import dataclass

from tallygram.ngrams.search import INDEX_PAGE
from tallygram.pipeline.shards.keys import KeyCode
from tallygram.pipeline.shards.plan import SLACK
from tallygram.runtime.arrays import id_type

# Where memory allows more, shards are no larger than this until there are _MANY_SHARDS: they sort in the cache.
SHARD_TOKENS = 3_000_000
_MANY_SHARDS = 200
_MOST_WINDOW_WORDS = 200_000_000  # in a shard, so that no step of sorting it holds up Ctrl-C for long


@dataclass(frozen=True)
class ShardSizes:
    tokens: int  # of the whole text
    order: int
    vocabulary_size: int
    task_bytes: int  # the memory that one task may use

    @property
    def shard_tokens(self) -> int:
        fitting = int(self.task_bytes / (SLACK * self._counting_bytes))
        return max(1, min(fitting, self._wanted_tokens))

    @property
    def shards(self) -> int:
        return math.ceil(self.tokens / self.shard_tokens)

    @property
    def range_rows(self) -> int:
        """Of each order. Merging holds two: their keys, and 130 bytes of columns, records and index entries."""
        return max(1, min(self.task_bytes // (2 * self._key_bytes + 130), self._wanted_tokens // 2))

    @property
    def summed_rows(self) -> int:
        """The shared rows that one task adds up. Each takes 80 bytes, and the sums of a few tasks may be waiting."""
        return max(1, self.shard_tokens // 2)

    @property
    def piece_pages(self) -> int:
        """Of the part of an index that one task fills, which has about a slot for each token of a shard."""
        return max(1, self.shard_tokens // INDEX_PAGE)

    @property
    def window_bytes(self) -> int:
        """On disk: each token with the words before it."""
        return self.tokens * self.order * id_type(self.vocabulary_size).itemsize

    @property
    def scratch_bytes(self) -> int:
        """On disk: the ids, the windows, and for each order from 2 a key of mean length and 30 bytes of columns."""
        return 4 * self.tokens + self.window_bytes + self.tokens * (self.order - 1) * (self._key_bytes // 2 + 30)

    @property
    def _wanted_tokens(self) -> int:
        """Of a shard, if memory allows."""
        return min(max(SHARD_TOKENS, self.tokens // _MANY_SHARDS), _MOST_WINDOW_WORDS // self.order)

    @property
    def _key_bytes(self) -> int:
        """Of the longest history."""
        return KeyCode(self.vocabulary_size).width * (self.order - 1)

    @property
    def _counting_bytes(self) -> int:
        """For each token of a shard: its window, and the key and some nine 4-byte columns of each of two orders."""
        return 4 * self.order + 2 * self._key_bytes + 70
