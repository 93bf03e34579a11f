"""Finding the words that start with what a user has typed."""

import sys
from bisect import bisect_left
from collections.abc import Sequence
from itertools import starmap
from typing import NamedTuple

from tallygram.runtime.lazy import cached_property
from tallygram.text.tokenizing.detokenize import detokenize
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.words.vocabulary import SPECIAL_WORDS, Vocabulary


class Prefix(NamedTuple):
    text: str = ""
    ignore_case: bool = False


class Spellings:
    """The words with the ids from `first_id` on. `before` has those with lower ids, if there are any."""

    def __init__(self, words: Sequence[str], tokenizer: Tokenizer, before: "Spellings | None" = None) -> None:
        self._words, self._tokenizer, self._before = words, tokenizer, before
        self.first_id: int = before.size if before else 0
        self.size: int = self.first_id + len(words)

    def word(self, word_id: int) -> str:
        return (
            self._before.word(word_id)
            if self._before and word_id < self.first_id
            else self._listed[word_id - self.first_id]
        )

    def matching(self, prefix: Prefix) -> list[range]:
        """Their ids, in ascending order."""
        if not prefix.text:
            return [range(self.size)]
        texts, ids = self._sorted
        starts, spans = {""}, [range(len(texts))]
        for letters in _cases(prefix.text) if prefix.ignore_case else [[prefix.text]]:
            found = {
                start + each: span for start in starts for each in letters if (span := _starting(texts, start + each))
            }
            starts, spans = set(found), list(found.values())
        if ids is not None:
            spans = [range(each, each + 1) for each in {ids[place] for span in spans for place in span}]
        own = sorted((self.first_id + span.start, self.first_id + span.stop) for span in spans)
        return [*(self._before.matching(prefix) if self._before else ()), *starmap(range, own)]

    @cached_property
    def _listed(self) -> list[str]:
        return self._words.words if isinstance(self._words, Vocabulary) else list(self._words)

    @cached_property
    def _sorted(self) -> tuple[Sequence[str], Sequence[int] | None]:
        """The texts to match, sorted, and the place of each one's word; None if the words are those texts."""
        if type(self._words) is Vocabulary and not self._tokenizer.subwords:
            return self._listed, None
        pairs = [(text, place) for place, word in enumerate(self._listed) for text in self._texts_of(word)]
        pairs.sort()
        return [text for text, _ in pairs], [place for _, place in pairs]

    def _texts_of(self, word: str) -> set[str]:
        """A subword piece matches the text that it adds to a sentence, and its own spelling if that has a marker."""
        subwords = self._tokenizer.subwords
        if not subwords or word in SPECIAL_WORDS or word not in subwords.ids:
            return {word}
        anchor = next(piece for piece in ("a", "▁a", *subwords.pieces[::-1]) if piece in subwords.ids)
        added = detokenize([anchor, word], self._tokenizer).removeprefix(detokenize([anchor], self._tokenizer))
        return {added} if added.lstrip() == word else {added, word}


def _cases(text: str) -> list[set[str]]:
    """For each character, its spellings in any letter case. Greek's sigma has another form at the end of a word."""
    return [{each, each.lower(), each.upper(), each.title(), *"σς" * (each in "Σσς")} for each in text]


def _starting(texts: Sequence[str], prefix: str) -> range:
    start = bisect_left(texts, prefix)
    return range(start, bisect_left(texts, prefix + chr(sys.maxunicode), start))
