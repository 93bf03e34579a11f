"""Spelling the labels and the model's words with the same symbols, whatever their case and Unicode form.

Letters are compared in decomposed form, so that "é" as one character matches "e" followed by an accent. Each distinct
letter of the labels gets a number. The search works with *symbols*, which are numbers below 32. So a letter is one
symbol or, if the labels have more than 32 letters, the several digits of its number in base 32.
"""

import math
import unicodedata
from collections.abc import Sequence
from enum import Enum

import numpy as np

from tallygram.decoding.byte_fallback import ByteCharacters
from tallygram.decoding.labels import Label
from tallygram.runtime.arrays import Bytes, Integers, Mask
from tallygram.runtime.errors import UsageError
from tallygram.text.words.vocabulary import SPECIAL_WORDS, Vocabulary

_SYMBOL_BITS = 5  # 2 to this power must equal SYMBOLS in _spelling_trie.pxd
_SAMPLE_WORDS = 2000  # enough to tell the case of a vocabulary
# Text is not of mixed case if at most this fraction of its letters have the other case, as in "[NOISE]".
_STRAY_FRACTION = 0.01
_NO_LETTER = -1
_NONE = -1  # the same value as NONE in _search.pyx


class Case(Enum):
    """Whether some text is in lower case, in upper case, or in both."""

    LOWER, UPPER, MIXED = "lower", "upper", "mixed"

    @classmethod
    def of(cls, text: str) -> "Case":
        """Return the case of the text, ignoring a few stray letters of the other case."""
        upper = sum(map(str.isupper, text))
        lower = sum(map(str.islower, text.replace("ß", "")))  # ß also appears in upper-case text.
        if min(upper, lower) > _STRAY_FRACTION * (upper + lower):
            return cls.MIXED
        return cls.UPPER if upper > lower else cls.LOWER


class Alphabet:
    """The letters that the labels can spell, and the labels as arrays that the search can read.

    Attributes:
        word_case: The case of the model's words.
        symbols_per_letter: How many symbols make up each letter.
        symbols: The spellings of all the rows of `table`, end to end.
        column_count: The number of labels, which is the number of columns in a frame.
        table: A row for each label, and then a row for each character that byte labels can spell. The columns are the
            fields of `SearchLabel` in _search.pyx.
        character_rows: For each code point, the row of `table` for that character when it is spelt by bytes, or -1.
    """

    def __init__(self, labels: Sequence[Label], vocabulary: Vocabulary) -> None:
        sample = (vocabulary[word] for word in range(0, len(vocabulary), len(vocabulary) // _SAMPLE_WORDS + 1))
        self.word_case = Case.of("".join(word for word in sample if word not in SPECIAL_WORDS))
        all_letters = "".join(label.letters for label in labels)
        label_case = Case.of(all_letters)
        # Labels and words are both put in this case before they are compared.
        self._case = self.word_case if label_case is Case.MIXED else label_case
        self._has_dotless_i = "ı" in all_letters or "İ" in all_letters
        characters = ByteCharacters.of(labels)
        spellings = [*(label.letters.replace("\n", "") for label in labels), *characters.letters]
        lines = "\n".join([*spellings, ""])
        self._letters = sorted(set(self._comparable(lines)) - {"\n"})
        if not self._letters:
            raise UsageError("none of the labels spells a letter")
        letter_bits = (len(self._letters) - 1).bit_length()
        self.symbols_per_letter = max(1, math.ceil(letter_bits / _SYMBOL_BITS))
        self._shifts = _SYMBOL_BITS * np.arange(self.symbols_per_letter - 1, -1, -1, dtype=np.int32)
        # This array gives the number of each code point's letter. Its last entry stands for all higher code points.
        self._numbers = np.full(ord(self._letters[-1]) + 2, _NO_LETTER, np.int32)
        self._numbers[list(map(ord, self._letters))] = np.arange(len(self._letters))
        self.symbols, starts, stops, _ = self.spell(lines)
        self.column_count = len(labels)
        starts_word = [label.starts_word for label in labels] + characters.starts_word
        continues_word = [label.continues_word for label in labels] + list(map(bool, characters.letters))
        columns = [*range(len(labels)), *characters.last_columns]
        byte_values = np.full(len(spellings), _NONE)
        byte_values[: len(labels)] = [_NONE if label.byte is None else label.byte for label in labels]
        fields = np.column_stack([starts, stops, starts_word, continues_word, columns, byte_values])
        self.table = fields.astype(np.int32)
        self.character_rows = np.full(max(characters.code_points, default=0) + 1, _NONE, np.int32)
        self.character_rows[characters.code_points] = np.arange(len(labels), len(spellings))

    def spell(self, lines: str) -> tuple[Bytes, Integers, Integers, Mask]:
        """Turn words into symbols. Each word in `lines` ends with a line feed.

        Returns the symbols, the offsets at which each word starts and stops in them, and a mask of the words that the
        labels can spell. The symbols of any other word are meaningless.
        """
        code_points = np.frombuffer(self._comparable(lines).encode("utf-32-le", "surrogatepass"), np.int32)
        numbers = self._numbers.take(code_points, mode="clip")
        stops = np.flatnonzero(code_points == ord("\n"))
        starts = np.append(0, stops + 1)[:-1]
        numbers[stops] = 0
        is_spelt = stops > starts
        is_spelt[np.searchsorted(stops, np.flatnonzero(numbers == _NO_LETTER))] = False
        symbols = (numbers[:, None] >> self._shifts).astype(np.uint8).ravel() & np.uint8(2**_SYMBOL_BITS - 1)
        return symbols, starts * self.symbols_per_letter, stops * self.symbols_per_letter, is_spelt

    def unspellable(self, words: Sequence[str]) -> list[str]:
        """Return the words that have a letter that no label spells."""
        is_spelt = self.spell("".join(word + "\n" for word in words))[-1]
        return [word for word, spelt in zip(words, is_spelt.tolist(), strict=True) if not spelt]

    def unknown_word(self, symbols: list[int]) -> str:
        """Return the word that these symbols spell, in the case of the model's words.

        If the model's words have both cases but the labels have only one, the word is put in lower case.
        """
        numbers = symbols
        if self.symbols_per_letter > 1:
            numbers = (np.reshape(symbols, (-1, self.symbols_per_letter)) << self._shifts).sum(axis=1).tolist()
        word = unicodedata.normalize("NFC", "".join(self._letters[number] for number in numbers))
        is_lowered = self.word_case is Case.MIXED and self._case is not Case.MIXED
        return self.in_case(word, Case.LOWER if is_lowered else self.word_case)

    def in_case(self, text: str, case: Case) -> str:
        """Return the text in upper or lower case. For `Case.MIXED`, return it unchanged."""
        if case is Case.MIXED:
            return text
        # In Turkish, the dotted and the dotless i each have their own capital.
        if self._has_dotless_i:
            text = text.replace("i", "İ") if case is Case.UPPER else text.replace("İ", "i").replace("I", "ı")
        return text.upper() if case is Case.UPPER else text.lower()

    def _comparable(self, text: str) -> str:
        """Return the text in the one case and decomposed form in which labels and words are compared."""
        # A curly apostrophe is spoken like a straight one. The two lower-case sigmas are merged, because lower-casing
        # picks one by its position in the label, which need not be its position in the word.
        cased = self.in_case(unicodedata.normalize("NFC", text), self._case).replace("’", "'").replace("ς", "σ")
        return unicodedata.normalize("NFD", cased)
