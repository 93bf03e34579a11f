"""A model of words through their classes:

Q(w | h) = P(the class of w | the classes of h) count(w) / count(the class of w)

where P is modified Kneser-Ney on the text written as classes.
"""

from dataclasses import dataclass

import numpy as np

from tallygram.counting.parts import count_text
from tallygram.learning.table import Singles
from tallygram.ngrams.plain import PlainLayout
from tallygram.ngrams.settings import CountSettings
from tallygram.ngrams.storage.segments import gather
from tallygram.runtime.arrays import Integers, Logs, WordIds
from tallygram.runtime.errors import holding_warnings
from tallygram.smoothing.estimate import Estimation, estimate_from_counts
from tallygram.smoothing.methods.modified_kneser_ney import ModifiedKneserNey
from tallygram.text.held_ids import held_blocks
from tallygram.text.words.vocabulary import Vocabulary

_LN_10 = np.float32(np.log(10))
_UNSEEN_COUNT = 0.5  # for a word that was never seen, so that its logarithms are finite


@dataclass(frozen=True)
class ClassModel:
    """Its logarithms are natural ones. A class row is a row of `layout`, or -1 for classes never seen in a row."""

    classes: WordIds  # for each word
    log_share: Singles  # for each word, of its class's count
    layout: PlainLayout

    @classmethod
    def of(cls, text: WordIds, frequency: Integers, classes: WordIds, order: int) -> "ClassModel":
        # Digits sort before the markers, so each class's id is its number, as `find_classes` gives it.
        vocabulary, _ = Vocabulary.of([f"{number:09}" for number in range(int(classes.max()) - 1)])
        method, settings = ModifiedKneserNey(), CountSettings(closed=True)  # <unk> is a word, and has a class
        blocks = held_blocks(gather(classes, text[1:]), vocabulary.end_id)
        with holding_warnings(set()):  # few classes are rare, so the lower orders take the fallback discounts
            layout = estimate_from_counts(count_text(blocks, vocabulary, order, settings), Estimation(method))
        count = np.maximum(frequency, _UNSEEN_COUNT)
        return cls(classes, np.log(count / np.bincount(classes, count)[classes]).astype(np.float32), layout)

    @property
    def order(self) -> int:
        return self.layout.order

    def unigram_logs(self) -> Singles:
        """ln Q(w), for each word."""
        logs: Singles = self.layout.log_probs[0][self.classes] * _LN_10 + self.log_share
        return logs

    def log_weights(self, order: int, histories: Integers) -> Singles:
        """The back-off weight of each of these class rows, as a history in `order`."""
        return _at(self.layout.log_backoffs[order - 2], histories, 0)

    def follow(self, order: int, histories: Integers, words: WordIds, lower: Singles) -> tuple[Integers, Singles]:
        """The class row of each word after its history's class row, and ln Q(w | h), given ln Q(w | h')."""
        rows = self.layout.trie.follow(order, histories, gather(self.classes, words))
        listed = _at(self.layout.log_probs[order - 1], rows, -np.inf) + gather(self.log_share, words)
        # The model is interpolated, so a listed class never gets less than backing off would give it.
        return rows, np.maximum(listed, self.log_weights(order, histories) + lower)


def _at(log10s: Logs, rows: Integers, missing: float) -> Singles:
    if not len(log10s):
        return np.full(len(rows), missing, np.float32)
    return np.where(rows >= 0, gather(log10s, np.maximum(rows, 0)) * _LN_10, np.float32(missing))
