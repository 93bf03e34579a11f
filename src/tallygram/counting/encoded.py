"""A whole text as word ids, ready to be counted."""

from collections import deque
from dataclasses import dataclass, replace

from tallygram.counting.parts import count_text
from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.settings import CountSettings
from tallygram.runtime.arrays import WordIds
from tallygram.runtime.lazy import cached_property
from tallygram.text.encode import Encoder
from tallygram.text.held_ids import HeldBlock, held_blocks, joined_ids
from tallygram.text.words.vocabulary import Vocabulary


@dataclass(frozen=True)
class EncodedText:
    blocks: list[HeldBlock]
    vocabulary: Vocabulary
    settings: CountSettings

    @classmethod
    def read(cls, encoder: Encoder) -> "EncodedText":
        """All of the encoder's text, of which it may hold some already."""
        deque(encoder.hold(), maxlen=0)
        vocabulary, blocks, mapped = encoder.finish()
        return cls(blocks, vocabulary, CountSettings.of(encoder.reading, mapped))

    @cached_property
    def ids(self) -> WordIds:
        """One `</s>`, and then whole sentences."""
        return joined_ids(self.blocks, self.vocabulary.end_id)

    def with_ids(self, ids: WordIds) -> "EncodedText":
        """Another text with the same vocabulary, from what its `ids` are to be."""
        return replace(self, blocks=held_blocks(ids[1:], self.vocabulary.end_id))

    def count(self, order: int, keep_ids: bool = True) -> CountTrie:
        """Without `keep_ids`, the text is let go as it is counted."""
        return count_text(list(self.blocks) if keep_ids else self.blocks, self.vocabulary, order, self.settings)
