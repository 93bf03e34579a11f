"""A model's words. Ids follow their byte order, so they do not depend on how the text was read."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Bytes, Mask, WordIds
from tallygram.runtime.errors import UsageError, quoted
from tallygram.runtime.lazy import cached_property
from tallygram.runtime.memory_costs import vocabulary_bytes
from tallygram.runtime.public import shows_only
from tallygram.text.words.packed_words import NO_COUNTS, PackedWords
from tallygram.text.words.word_table import WordTable

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
SPECIAL_WORDS = (START, END, UNKNOWN)

_PIECE_MARKS = ("▁", "Ġ")  # how SentencePiece and byte-level BPE spell the space before a word
_LEAST_MARKED_FRACTION = 0.05  # of a vocabulary of pieces; in Maltese, which has the letter Ġ, far fewer words start so
_SAMPLED_WORDS = 256


def pack(words: Sequence[bytes]) -> tuple[Bytes, NDArray[np.int64]]:
    """The words end to end, and the offsets between them."""
    offsets = np.zeros(len(words) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, words), np.int64, len(words)), out=offsets[1:])
    return np.frombuffer(b"".join(words), np.uint8), offsets


def unpack(text: Bytes, offsets: NDArray[np.int64]) -> list[bytes]:
    data = text.tobytes()
    return [data[start:end] for start, end in pairwise(offsets.tolist())]


def new_table() -> WordTable:
    """A table for collecting words, which starts with the special ones."""
    table = WordTable()
    table.add_all(*pack([word.encode() for word in SPECIAL_WORDS]))
    return table


def check_unknown_spelling(spelling: str) -> None:
    if not isinstance(spelling, str) or not spelling.isprintable() or spelling.split() != [spelling]:
        raise UsageError(f"the unknown word must be spelt as one printable token, not {spelling!r}")
    if spelling in (START, END):
        raise UsageError(f"{spelling} marks a sentence boundary, so it cannot be the unknown word")


@shows_only("id", "index", "count", "words")
class Vocabulary(Sequence[str]):
    """The words in the order of their ids. `<s>`, `</s>` and `<unk>` are always among them."""

    def __init__(self, text: Bytes, offsets: NDArray[np.int64]) -> None:
        """Take sorted, packed words; a ValueError says that they are not fit to use."""
        if len(offsets) < 2 or offsets[0] != 0 or offsets[-1] != len(text) or (offsets[1:] <= offsets[:-1]).any():
            raise ValueError("the offsets of its words are out of order")
        table = WordTable()
        table.add_all(text, offsets)
        self._use_table(table)
        if table.size != len(offsets) - 1 or min(self.start_id, self.end_id, self.unknown_id) < 0:
            raise ValueError("a word is repeated, or a special word is missing")

    def _use_table(self, table: WordTable) -> None:
        self.table = table
        self.start_id, self.end_id, self.unknown_id = (table.id(word.encode()) for word in SPECIAL_WORDS)

    @cached_property
    def text(self) -> Bytes:
        """The words' bytes, end to end."""
        return _read_only(self.table.columns()[0])

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        return _read_only(self.table.columns()[1])

    @classmethod
    def sorted_from(
        cls, table: WordTable, unknown_alias: str = UNKNOWN, aliases: Mapping[str, str] | None = None
    ) -> tuple["Vocabulary", WordIds]:
        """The table's words, and the new id for each of its ids. An alias gives way to the word that it stands for."""
        words = PackedWords(*table.columns(), NO_COUNTS)
        ranking = words.in_byte_order(np.arange(len(words)))
        spellings = {unknown_alias: UNKNOWN, **(aliases or {})}
        meant = {table.id(alias.encode()): word for alias, word in spellings.items() if alias != word}
        meant.pop(-1, None)
        ranking = ranking[np.isin(ranking, list(meant), invert=True)] if meant else ranking
        words = words.select(ranking)
        vocabulary = cls(words.text, words.offsets)
        new_ids = np.empty(table.size, np.int32)
        new_ids[list(meant)] = list(map(vocabulary.id, meant.values()))
        new_ids[ranking] = np.arange(len(ranking))
        return vocabulary, new_ids

    @classmethod
    def of(cls, words: Sequence[str], unknown_alias: str = UNKNOWN) -> tuple["Vocabulary", WordIds]:
        """The vocabulary of these words, none of them empty, and the id of each."""
        table = new_table()
        ids = table.add_all(*pack([word.encode(errors="replace") for word in words]))
        vocabulary, sorted_ids = cls.sorted_from(table, unknown_alias)
        return vocabulary, sorted_ids[ids]

    @classmethod
    def union(cls, vocabularies: Sequence["Vocabulary"]) -> tuple["Vocabulary", list[WordIds]]:
        """All their words, and for each of them its words' new ids."""
        table = new_table()
        ids = [table.add_all(each.text, each.offsets) for each in vocabularies]
        vocabulary, sorted_ids = cls.sorted_from(table)
        return vocabulary, [sorted_ids[each] for each in ids]

    def table_with_alias(self, unknown_alias: str) -> WordTable:
        """A table in which this other spelling of `<unk>` counts as `<unk>` itself, unless it is a word."""
        if unknown_alias in self:
            return self.table
        table = WordTable()
        table.add_all(self.text, self.offsets)
        [table.unknown_alias] = table.add_all(*pack([unknown_alias.encode()]))
        return table

    @cached_property
    def is_of_token_ids(self) -> bool:
        """Whether most of its words are numbers, as in a model that was trained on token ids."""
        numbers = bisect_left(self, ":") - bisect_left(self, "0")  # ":" is the character after "9"
        return 2 * numbers > len(self) - len(SPECIAL_WORDS)

    @cached_property
    def piece_mark(self) -> str:
        """If its words are subword pieces, the character that marks the first piece of a word. Otherwise empty."""
        sample = self._sample_of_words()
        for mark in _PIECE_MARKS:
            marked = sum(word.startswith(mark) and word != mark for word in sample)
            if marked > max(1, _LEAST_MARKED_FRACTION * len(sample)):
                return mark
        return ""

    def _sample_of_words(self) -> list[str]:
        return [self[word] for word in range(0, len(self), len(self) // _SAMPLED_WORDS + 1)]

    @property
    def cost(self) -> int:
        """The bytes that a budget sets aside for it."""
        return vocabulary_bytes(len(self), len(self.text))

    def subset(self, ids: NDArray[np.intp]) -> "Vocabulary":
        """The words with these ids, which ascend and include the special ones."""
        words = PackedWords(self.text, self.offsets, NO_COUNTS).select(ids)
        return Vocabulary(words.text, words.offsets)

    def ids_of(self, other: "Vocabulary") -> WordIds:
        """The id here of each word there, or -1."""
        return self.table.add_all(other.text, other.offsets, add=False)

    def starting_with(self, prefix: str) -> range:
        """The ids of the words that start so. Strings sort as their UTF-8 does."""
        words = self.words
        return range(bisect_left(words, prefix), bisect_right(words, prefix, key=lambda word: word[: len(prefix)]))

    def reachable(self, ngrams: WordIds) -> Mask | slice:
        """Selects the rows with no `<s>` after their first word, and no `</s>` before their last."""
        starts, ends = ngrams == self.start_id, ngrams == self.end_id
        starts[:, 0] = ends[:, -1] = False
        stray: Mask = starts | ends
        return np.logical_not(stray.any(axis=1)) if stray.any() else slice(None)

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """By their names in our own files."""
        return {"vocabulary.text": self.text, "vocabulary.offsets": self.offsets}

    def digest(self) -> str:
        from hashlib import sha256

        return sha256(self.text.data).hexdigest() + sha256(self.offsets.data).hexdigest()

    def id(self, word: str) -> int:
        """The word's id, or -1."""
        return self.table.id(word.encode(errors="surrogatepass"))

    @cached_property
    def words(self) -> list[str]:
        return [word.decode(errors="replace") for word in unpack(self.text, self.offsets)]

    def __len__(self) -> int:
        return self.table.size

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return self.words[index]
        return self.table.spelling(index)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and self.id(word) >= 0

    def index(self, word: str, start: int = 0, stop: int | None = None) -> int:
        if self.id(word) not in range(len(self))[start:stop]:
            raise ValueError(f"{quoted(word)} is not in the vocabulary")
        return self.id(word)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vocabulary):
            return NotImplemented
        return np.array_equal(self.offsets, other.offsets) and np.array_equal(self.text, other.text)

    def __reduce__(self) -> tuple[type["Vocabulary"], tuple[Bytes, NDArray[np.int64]]]:
        return Vocabulary, (self.text, self.offsets)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} words>"


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
