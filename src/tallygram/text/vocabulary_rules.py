"""Which words a model gets: a list, a size, a least count, and whether others are allowed at all."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tallygram.io.files import Decoding, PathName, display_name
from tallygram.runtime.arrays import Integers, WordIds
from tallygram.runtime.errors import InputError, UsageError, counted, option, quoted, warn
from tallygram.text.corpus import Corpus
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import SPECIAL_WORDS, UNKNOWN, Vocabulary

WordList: TypeAlias = PathName | Iterable[str]

_NUMBER = re.compile(r"[-+]?\d*\.?\d+(e[-+]?\d+)?")
# Two letters at most, with any stress, tone or length marks and Kaldi's position suffix; or a silence or a noise.
_PHONE = re.compile(r"([^A-Za-z]*[A-Za-z]){0,2}[^A-Za-z]*(_[BEIS])?|(?i:sil|spn|nsn)")
_LEAST_SHARE_OF_PHONES = 0.9  # in running text, under a third of the words are that short
_KALDI_SYMBOL = re.compile(r"<eps>|#\d+|#nonterm\S*")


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

    def apply(self, found: Vocabulary, counts: Integers) -> tuple[Vocabulary, WordIds, MappedWords]:
        """The vocabulary for words with these counts, and each word's id in it, which may be `<unk>`'s."""
        candidates = self.listed or found
        places = candidates.ids_of(found)
        candidate_counts = np.zeros(len(candidates), np.int64)
        candidate_counts[places[places >= 0]] = counts[places >= 0]
        special = [candidates.id(word) for word in SPECIAL_WORDS]
        candidate_counts[special] = always = np.iinfo(np.int64).max
        kept = np.flatnonzero(candidate_counts >= (min(self.min_count, always) if self.min_count > 1 else 0))
        if self.max_size is not None:  # ties go to the word that sorts first
            kept = np.sort(kept[np.argsort(-candidate_counts[kept], kind="stable")[: self.max_size + len(special)]])
        vocabulary = candidates.subset(kept)

        ids = vocabulary.ids_of(found)
        outside = np.flatnonzero(((ids < 0) | (ids == vocabulary.unknown_id)) & (counts > 0))
        if self.closed and len(outside):
            raise InputError(
                f"the vocabulary is closed, but the text has {counted(len(outside), 'word')} outside it, such as "
                f"{quoted(found[outside[counts[outside].argmax()]])}. List them, or leave out {option('closed_vocab')}"
            )
        lost, words = counts[ids < 0].sum(), counts.sum() - counts[[found.start_id, found.end_id]].sum()
        if lost > words / 2:
            warn(f"the vocabulary leaves out {lost / words:.0%} of the tokens; check its size, case and tokeniser")
        mapped = MappedWords(int(np.count_nonzero(counts[ids < 0])), int(lost))
        return vocabulary, np.where(ids < 0, vocabulary.unknown_id, ids).astype(np.int32), mapped


def listed_vocabulary(vocab: WordList, tokenizer: Tokenizer, unk: str, decoding: Decoding) -> Vocabulary:
    words = _read_words(vocab, decoding) if isinstance(vocab, (str, os.PathLike)) else list(vocab)
    if not all(isinstance(word, str) for word in words):
        raise UsageError("a vocabulary is a path, or an iterable of strings")
    if unk == UNKNOWN and "<UNK>" in words and UNKNOWN not in words:
        warn(f"the vocabulary has <UNK>; if that is its unknown word, say so with {option('unk', '<UNK>')}")
    vocabulary, _ = Vocabulary.of([tokenizer.token(word) for word in words if word], tokenizer.token(unk))
    if len(vocabulary) == len(SPECIAL_WORDS):
        raise InputError("the vocabulary is empty: it lists no word")
    return vocabulary


def _read_words(path: PathName, decoding: Decoding) -> list[str]:
    """The first column of a word list, a symbol table or a lexicon; or all the words, if they are on one line."""
    plain, as_text = Tokenizer(), Decoding(decoding.encoding, decoding.errors, field="")
    blocks = Corpus.of_paths([path], as_text).blocks(plain)
    lines = [list(map(bytes.decode, line)) for block in blocks for line in block.tokens(plain)]
    filled = [line for line in lines if line and not (line[0].startswith(";;;") and line[1:])]  # CMUdict's comments
    words = [line[0] for line in filled]
    if all(len(line) == 1 for line in filled) or all(len(line) == 2 and _NUMBER.fullmatch(line[1]) for line in filled):
        return [word for word in words if not _KALDI_SYMBOL.fullmatch(word)] if "<eps>" in words else words
    if len(filled) == 1:
        return filled[0]
    if _is_lexicon(filled):  # where word(2) is a second pronunciation
        return [re.sub(r"(?<=.)\(\d+\)$", "", word) for word in words if word != "<eps>"]
    if sum(len(line) > 1 for line in filled) > len(filled) / 2 and min(map(len, filled)) == 1:
        number = 1 + next(place for place, line in enumerate(lines) if len(line) == 1)
        raise InputError(f"{display_name(path)}, line {number}: the word has no number or phones, as the others have")
    number, line = next((number, line) for number, line in enumerate(lines, 1) if len(line) > 1)
    raise InputError(
        f"{display_name(path)}, line {number}: {quoted(' '.join(line))} is more than one word. "
        "A vocabulary has one word a line, or on every line a word and then a number or its phones"
    )


def _is_lexicon(lines: list[list[str]]) -> bool:
    symbols = Counter(symbol for line in lines for symbol in line[1:])
    phones = sum(count for symbol, count in symbols.items() if _PHONE.fullmatch(symbol))
    return all(len(line) > 1 for line in lines) and phones >= _LEAST_SHARE_OF_PHONES * symbols.total()
