"""Text that has been scored word by word, and the views of it that queries return."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Bytes, Floats, Mask, WordIds
from tallygram.runtime.display import DisplayTable, Report, shaded_html
from tallygram.runtime.lazy import cached_property
from tallygram.text.blocks import Block
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.words.vocabulary import END, START, Vocabulary
from tallygram.text.words.word_table import NO_WORD_ID, UNLISTED_ID

DARKEST_BITS = 20  # a word of one in a million gets the deepest colour


class TokenScore(NamedTuple):
    text: str
    log_prob: float
    order: int  # the length of the longest n-gram that matched
    unknown: bool

    @property
    def surprisal(self) -> float:
        """In bits."""
        return -self.log_prob * math.log2(10) + 0.0


class TokenScores(Report, list[TokenScore]):
    """A list, which prints as a table."""

    def tables(self) -> list[DisplayTable]:
        rows = [[token.text, token.surprisal, token.order, token.unknown] for token in self]
        title = f"{sum(token.surprisal for token in self):.2f} bits in all"
        return [DisplayTable(title, ["token", "bits", "order", "unknown"], rows, decimals={1: 2})]

    def _repr_html_(self) -> str:
        sentence = shaded_html([token.text for token in self], [token.surprisal for token in self], DARKEST_BITS)
        return sentence + super()._repr_html_()


def unknown_places(ids: WordIds, vocabulary: Vocabulary) -> Mask:
    """Where a query has a literal `<unk>`, or a word outside the vocabulary."""
    places: Mask = (ids == vocabulary.unknown_id) | (ids == UNLISTED_ID)
    return places


@dataclass(frozen=True)
class ScoredBlock:
    """Each sentence has one place for its start, which scores 0, and one for each token."""

    block: Block
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    ids: WordIds
    log_probs: Floats
    orders: Bytes
    unlisted_words: int  # the unknown words that were not a literal <unk> or a marker

    def starts(self) -> NDArray[np.intp]:
        return self._starts

    @cached_property
    def _starts(self) -> NDArray[np.intp]:
        is_start: Mask = (self.ids == self.vocabulary.start_id) | (self.ids == NO_WORD_ID)
        return is_start.nonzero()[0]

    def word_count(self) -> int:
        """The number of tokens, without the markers around each sentence."""
        return len(self.ids) - len(self.starts()) - int(np.count_nonzero(self.ids == self.vocabulary.end_id))

    def is_unknown(self) -> Mask:
        return unknown_places(self.ids, self.vocabulary)

    def sentence_scores(self) -> Floats:
        return np.add.reduceat(self.log_probs, self.starts())

    def counted_sentences(self) -> Mask:
        """A blank line inside a document is no sentence, but a document with no word is one empty sentence."""
        is_counted: Mask = np.diff(self.starts(), append=len(self.ids)) > 1 + (self.ids[-1] == self.vocabulary.end_id)
        is_counted[self.block.document_starts] |= self.block.by_document(is_counted.astype(int)) == 0
        return is_counted

    def line_scores(self) -> Floats:
        """One for each line or record of the input. A missing value gets NaN."""
        scores = self.sentence_scores()
        if self.block.document_starts is not None:
            scores = self.block.by_document(np.where(self.counted_sentences(), scores, 0))
        if self.block.missing:
            scores[list(self.block.missing)] = np.nan
        return scores

    def token_scores(self) -> Iterator[TokenScores]:
        """The tokens of each sentence, where blank ones were kept."""
        starts = self.starts().tolist()
        log_probs, orders = self.log_probs.tolist(), self.orders.tolist()
        unknown = self.is_unknown().tolist()
        for start, stop, tokens in zip(
            starts, [*starts[1:], len(self.ids)], self.block.tokens(self.tokenizer), strict=True
        ):
            texts = [*map(bytes.decode, tokens), END]
            first = next(place for place, text in enumerate(texts) if text != START)
            places = slice(start + 1, stop)
            yield TokenScores(map(TokenScore, texts[first:], log_probs[places], orders[places], unknown[places]))
