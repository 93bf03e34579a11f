"""Which words a model gets: a list, a size, a least count, and whether others are allowed at all."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from tallygram.io.decoding import Decoding
from tallygram.io.files import PathName
from tallygram.runtime.arrays import Integers, WordIds
from tallygram.runtime.errors import InputError, UsageError, counted, option, quoted, warn
from tallygram.runtime.memory_costs import vocabulary_bytes
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.word_lists import read_word_list
from tallygram.text.words.packed_words import NO_COUNTS, NO_WORDS, PackedWords
from tallygram.text.words.vocabulary import SPECIAL_WORDS, UNKNOWN, Vocabulary, new_table, pack
from tallygram.text.words.word_table import WordTable

WordList: TypeAlias = PathName | Iterable[str]


@dataclass(frozen=True)
class MappedWords:
    """What vocabulary options have turned into `<unk>`."""

    distinct: int = 0
    tokens: int = 0

    def __add__(self, other: "MappedWords") -> "MappedWords":
        """The words themselves are gone, so one that both have mapped counts twice."""
        return MappedWords(self.distinct + other.distinct, self.tokens + other.tokens)

    def unknown_words(self, unknown_count: int) -> int:
        """How many words `<unk>` stands for, given its count: those mapped, and one for each literal `<unk>`."""
        return max(1, self.distinct + int(unknown_count) - self.tokens)


@dataclass(frozen=True)
class VocabularyRules:
    listed: Vocabulary | None = None
    max_size: int | None = None  # not counting the special words
    min_count: int = 1
    closed: bool = False

    @property
    def keeps_all(self) -> bool:
        return self == VocabularyRules()

    def apply(self, found: PackedWords, unknown_alias: str = UNKNOWN) -> tuple[Vocabulary, WordIds, MappedWords]:
        """The vocabulary for these words, and each word's id in it, which may be `<unk>`'s."""
        mapping = WordMapping(self.choose(lambda: [found], unknown_alias), unknown_alias, self.closed)
        return mapping.vocabulary, mapping.ids(found), mapping.finish()

    def choose(
        self,
        parts: Callable[[], Iterable[PackedWords]],
        unknown_alias: str,
        require: Callable[[int], object] = lambda _: None,
    ) -> Vocabulary:
        """From words that come in parts, of which only one is held at a time. No two share any but the special words.

        `require` is told what the vocabulary will cost before that memory is taken.
        """
        if self.listed:
            counts = np.zeros(len(self.listed), np.int64)
            for part in parts():
                ids = self.listed.table.add_all(part.text, part.offsets, add=False)
                counts[ids[ids >= 0]] += part.counts[ids >= 0]
            listed = PackedWords(self.listed.text, self.listed.offsets, counts)
            return replace(self, listed=None).choose(lambda: [listed], unknown_alias)
        reserved = _reserved_words(unknown_alias)

        def candidates(part: PackedWords) -> Integers:
            is_ordinary = reserved.add_all(part.text, part.offsets, add=False) < 0
            return np.flatnonzero(is_ordinary & (part.counts >= self.min_count) if self.min_count > 1 else is_ordinary)

        words = text_bytes = 0
        for part in parts():
            ids = candidates(part)
            words, text_bytes = words + len(ids), text_bytes + int(np.diff(part.offsets)[ids].sum())
        size = min(words, words if self.max_size is None else self.max_size)
        require(vocabulary_bytes(size, text_bytes * size // max(1, words)))
        best = _MostFrequent(size)
        for part in parts() if size else ():
            best.add(part, candidates(part))
            require(vocabulary_bytes(size, best.text_bytes))  # the frequent words may be longer than the mean
        return best.as_vocabulary()


class _MostFrequent:
    """Finds them among any number of words, and holds half as many again, beside those just added."""

    def __init__(self, size: int) -> None:
        self._size, self._parts = size, [NO_WORDS]
        self._last: tuple[int, np.uint64] | None = None  # the count and sort key of the word that only just stays
        self.text_bytes = 0  # of the most frequent, when they were last picked out

    def add(self, words: PackedWords, ids: Integers) -> None:
        if self._last:
            counts, (least, key) = words.counts[ids], self._last
            ids = ids[(counts > least) | ((counts == least) & (words.sort_keys(ids) <= key))]
        self._parts.append(words.select(ids))
        if sum(map(len, self._parts)) > 1.5 * self._size:
            self._parts = [best := self._take().most_frequent(self._size)]
            self._last = best.counts[-1], best.sort_keys(np.array([self._size - 1]))[0]
            self.text_bytes = len(best.text)

    def as_vocabulary(self) -> Vocabulary:
        words = replace(self._take().most_frequent(self._size), counts=NO_COUNTS)
        words = PackedWords.joined([words, PackedWords(*new_table().columns(), NO_COUNTS)])
        words = words.select(words.in_byte_order(np.arange(len(words))))
        return Vocabulary(words.text, words.offsets)

    def _take(self) -> PackedWords:
        whole, self._parts = PackedWords.joined(self._parts), []
        return whole


class WordMapping:
    """Gives the words of a text their ids in its vocabulary, part by part, and notes those that it leaves out."""

    def __init__(self, vocabulary: Vocabulary, unknown_alias: str, closed: bool) -> None:
        self.vocabulary, self._closed, self._reserved = vocabulary, closed, _reserved_words(unknown_alias)
        self._mapped, self._tokens = MappedWords(), 0
        self._outside, self._example = 0, NO_WORDS  # of the words that a closed vocabulary lacks

    def ids(self, words: PackedWords) -> WordIds:
        vocabulary, counts = self.vocabulary, words.counts
        ids = vocabulary.table.add_all(words.text, words.offsets, add=False)
        if self._reserved.size > len(SPECIAL_WORDS):
            is_alias = self._reserved.add_all(words.text, words.offsets, add=False) == len(SPECIAL_WORDS)
            ids[is_alias] = vocabulary.unknown_id
        if len(counts):
            self._mapped += MappedWords(int(np.count_nonzero(counts[ids < 0])), int(counts[ids < 0].sum()))
            self._tokens += int(counts[(ids != vocabulary.start_id) & (ids != vocabulary.end_id)].sum())
        ids[ids < 0] = vocabulary.unknown_id
        if self._closed:
            outside = words.select(np.flatnonzero((ids == vocabulary.unknown_id) & (counts > 0)))
            self._outside += len(outside)
            self._example = PackedWords.joined([self._example, outside]).most_frequent(1)
        return ids

    def finish(self) -> MappedWords:
        if self._outside:
            example = quoted(self._example.text.tobytes().decode(errors="replace"))
            raise InputError(
                f"the vocabulary is closed, but the text has {counted(self._outside, 'word')} outside it, such as "
                f"{example}. List them, or leave out {option('closed_vocab')}"
            )
        if (share := self._mapped.tokens / max(1, self._tokens)) > 0.5:
            warn(f"the vocabulary leaves out {share:.0%} of the tokens; check its size, case and tokeniser")
        return self._mapped


def _reserved_words(unknown_alias: str) -> WordTable:
    """The special words, and then any other spelling of `<unk>`."""
    table = new_table()
    table.add_all(*pack([unknown_alias.encode()]))
    return table


def listed_vocabulary(vocab: WordList, tokenizer: Tokenizer, unk: str, decoding: Decoding) -> Vocabulary:
    words = read_word_list(vocab, decoding) if isinstance(vocab, (str, os.PathLike)) else list(vocab)
    if not all(isinstance(word, str) for word in words):
        raise UsageError("a vocabulary is a path, or an iterable of strings")
    if unk == UNKNOWN and "<UNK>" in words and UNKNOWN not in words:
        warn(f"the vocabulary has <UNK>; if that is its unknown word, say so with {option('unk', '<UNK>')}")
    vocabulary, _ = Vocabulary.of([tokenizer.token(word) for word in words if word], tokenizer.token(unk))
    if len(vocabulary) == len(SPECIAL_WORDS):
        raise InputError("the vocabulary is empty: it lists no word")
    return vocabulary
