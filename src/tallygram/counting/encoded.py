"""A whole text as word ids, for work that counts it more than once."""

from collections import deque
from dataclasses import dataclass

from tallygram.counting.parts import count_text
from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.settings import CountSettings
from tallygram.runtime.arrays import WordIds
from tallygram.text.encode import Encoder
from tallygram.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class EncodedText:
    ids: WordIds  # one </s>, and then whole sentences
    vocabulary: Vocabulary
    settings: CountSettings

    @classmethod
    def read(cls, encoder: Encoder) -> "EncodedText":
        """All of the encoder's text, of which it may hold some already."""
        deque(encoder.hold(), maxlen=0)
        vocabulary, ids, mapped = encoder.finish()
        return cls(ids, vocabulary, CountSettings.of(encoder.reading, mapped))

    def count(self, order: int) -> CountTrie:
        return count_text(self.ids.copy(), self.vocabulary, order, self.settings)
