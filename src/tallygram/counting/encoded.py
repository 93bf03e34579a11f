"""A whole text as word ids, ready to be counted."""

from dataclasses import dataclass, replace

from tallygram.counting.batches import count_text
from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.settings import CountSettings
from tallygram.runtime.arrays import WordIds
from tallygram.runtime.lazy import cached_property
from tallygram.text.encode import Encoder
from tallygram.text.held_ids import HeldBlock, held_blocks, joined_ids
from tallygram.text.words.vocabulary import Vocabulary


@dataclass(frozen=True)
class EncodedText:
    """A whole text in memory, as blocks of word ids, with its vocabulary and the settings that it was read with."""

    blocks: list[HeldBlock]
    vocabulary: Vocabulary
    settings: CountSettings

    @classmethod
    def read(cls, encoder: Encoder) -> "EncodedText":
        """Read the encoder's text to its end, and return all of it, including what the encoder already held."""
        for _ in encoder.hold():  # Each step reads one more block into the encoder.
            pass
        vocabulary, blocks, mapped = encoder.finish()
        return cls(blocks, vocabulary, CountSettings.of(encoder.reading, mapped))

    @cached_property
    def ids(self) -> WordIds:
        """The text as one array of word ids: one `</s>`, and then whole sentences."""
        return joined_ids(self.blocks, self.vocabulary.end_id)

    def with_ids(self, ids: WordIds) -> "EncodedText":
        """Return another text with the same vocabulary and settings. `ids` is one `</s>`, and then whole sentences."""
        return replace(self, blocks=held_blocks(ids[1:], self.vocabulary.end_id))

    def count(self, order: int, keep_ids: bool = True) -> CountTrie:
        """Count the text's n-grams up to `order`. If `keep_ids` is false, the blocks are freed as they are counted."""
        return count_text(list(self.blocks) if keep_ids else self.blocks, self.vocabulary, order, self.settings)
