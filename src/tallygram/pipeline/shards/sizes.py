"""How large shards and merged ranges may be. Each estimate is for the worst text, where no two n-grams are alike."""

import math
from dataclasses import dataclass

from tallygram.ngrams.search import INDEX_PAGE
from tallygram.pipeline.shards.keys import KeyCode
from tallygram.pipeline.shards.plan import SLACK
from tallygram.runtime.arrays import id_type
from tallygram.runtime.memory_costs import range_row_bytes, scratch_token_bytes, shard_token_bytes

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
        fitting = int(self.task_bytes / (SLACK * shard_token_bytes(self.order, self._key_bytes)))
        return max(1, min(fitting, self._wanted_tokens))

    @property
    def shards(self) -> int:
        return math.ceil(self.tokens / self.shard_tokens)

    @property
    def range_rows(self) -> int:
        """The most rows that one range has in any order."""
        return max(1, min(self.task_bytes // range_row_bytes(self._key_bytes), self._wanted_tokens // 2))

    @property
    def summed_rows(self) -> int:
        """The shared rows that one task adds up. Each takes 80 bytes, and the sums of a few tasks may be waiting."""
        return max(1, self.shard_tokens // 2)

    @property
    def section_pages(self) -> int:
        """Of the part of an index that one task fills, which has about a slot for each token of a shard."""
        return max(1, self.shard_tokens // INDEX_PAGE)

    @property
    def window_bytes(self) -> int:
        """On disk: each token with the words before it."""
        return self.tokens * self.order * id_type(self.vocabulary_size).itemsize

    @property
    def scratch_bytes(self) -> int:
        """The most that the scratch files take on disk."""
        return self.window_bytes + self.tokens * scratch_token_bytes(self.order, self._key_bytes)

    @property
    def _wanted_tokens(self) -> int:
        """Of a shard, if memory allows."""
        return min(max(SHARD_TOKENS, self.tokens // _MANY_SHARDS), _MOST_WINDOW_WORDS // self.order)

    @property
    def _key_bytes(self) -> int:
        """Of the longest history."""
        return KeyCode(self.vocabulary_size).width * (self.order - 1)
