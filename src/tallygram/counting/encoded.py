"""A whole text as word ids, ready to be counted."""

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

    def count(self, order: int, keep_ids: bool = True) -> CountTrie:
        """Counting overwrites the ids that it is given, so it gets a copy unless they are no longer needed."""
        return count_text(self.ids.copy() if keep_ids else self.ids, self.vocabulary, order, self.settings)
