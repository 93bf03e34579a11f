"""Spelling the labels and the model's words with the same symbols, whatever their case and Unicode form.

Letters are compared decomposed, so that "é" as one label matches "e" and an accent in a word, and the reverse. A letter
is one symbol, or two or more digits in base 32 where the labels have more than 32 different letters.
"""

import unicodedata
from collections.abc import Sequence
from enum import Enum

import numpy as np

from tallygram.decoding.byte_fallback import ByteCharacters
from tallygram.decoding.labels import Label
from tallygram.runtime.arrays import Bytes, Integers, Mask
from tallygram.runtime.errors import UsageError
from tallygram.text.words.vocabulary import SPECIAL_WORDS, Vocabulary

_SYMBOL_BITS = 5  # as in _spelling_trie.pxd
_SAMPLE_WORDS = 2000  # enough to tell the case of a vocabulary
_STRAY_SHARE = 0.01  # of letters in the other case, as in [NOISE], that do not make a text one of mixed case
_NO_LETTER = -1
_NONE = -1  # as in _search.pyx


class Case(Enum):
    LOWER, UPPER, MIXED = "lower", "upper", "mixed"

    @classmethod
    def of(cls, text: str) -> "Case":
        upper, lower = sum(map(str.isupper, text)), sum(map(str.islower, text.replace("ß", "")))  # ß has no capital
        if min(upper, lower) > _STRAY_SHARE * (upper + lower):
            return cls.MIXED
        return cls.UPPER if upper > lower else cls.LOWER


class Alphabet:
    """The labels as the search takes them.

    `table` has a row for each of the `column_count` labels, and then one for each character that byte labels can
    spell. Its columns are the fields of `Label` in _search.pyx. `character_rows` gives the row of each code point.
    """

    def __init__(self, labels: Sequence[Label], vocabulary: Vocabulary) -> None:
        sample = (vocabulary[word] for word in range(0, len(vocabulary), len(vocabulary) // _SAMPLE_WORDS + 1))
        self.word_case = Case.of("".join(word for word in sample if word not in SPECIAL_WORDS))
        all_letters = "".join(label.letters for label in labels)
        label_case = Case.of(all_letters)
        self._case = self.word_case if label_case is Case.MIXED else label_case  # in which the two are compared
        self._has_dotless_i = "ı" in all_letters or "İ" in all_letters
        characters = ByteCharacters.of(labels)
        spellings = [*(label.letters.replace("\n", "") for label in labels), *characters.letters]
        lines = "\n".join([*spellings, ""])
        self._letters = sorted(set(self._comparable(lines)) - {"\n"})
        if not self._letters:
            raise UsageError("none of the labels spells a letter")
        self.symbols_per_letter = max(1, -(-(len(self._letters) - 1).bit_length() // _SYMBOL_BITS))
        self._shifts = _SYMBOL_BITS * np.arange(self.symbols_per_letter - 1, -1, -1, dtype=np.int32)
        self._numbers = np.full(ord(self._letters[-1]) + 2, _NO_LETTER, np.int32)  # the last is for all higher ones
        self._numbers[list(map(ord, self._letters))] = np.arange(len(self._letters))
        self.symbols, starts, stops, _ = self.spell(lines)
        self.column_count = len(labels)
        starts_word = [label.starts_word for label in labels] + characters.starts_word
        continues_word = [label.continues_word for label in labels] + list(map(bool, characters.letters))
        columns = [*range(len(labels)), *characters.last_columns]
        byte_values = np.full(len(spellings), _NONE)
        byte_values[: len(labels)] = [_NONE if label.byte is None else label.byte for label in labels]
        self.table = np.column_stack([starts, stops, starts_word, continues_word, columns, byte_values]).astype(
            np.int32
        )
        self.character_rows = np.full(max(characters.code_points, default=0) + 1, _NONE, np.int32)
        self.character_rows[characters.code_points] = np.arange(len(labels), len(spellings))

    def spell(self, lines: str) -> tuple[Bytes, Integers, Integers, Mask]:
        """For words that each end in a line feed: their symbols, where each starts and stops in those, and whether
        the labels have all its letters."""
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
        is_spelt = self.spell("".join(word + "\n" for word in words))[-1]
        return [word for word, spelt in zip(words, is_spelt.tolist(), strict=True) if not spelt]

    def unknown_word(self, symbols: list[int]) -> str:
        """The word that these symbols spell. It is in lower case where only the model has both cases."""
        numbers = symbols
        if self.symbols_per_letter > 1:
            numbers = (np.reshape(symbols, (-1, self.symbols_per_letter)) << self._shifts).sum(axis=1).tolist()
        word = unicodedata.normalize("NFC", "".join(self._letters[number] for number in numbers))
        is_lowered = self.word_case is Case.MIXED and self._case is not Case.MIXED
        return self.in_case(word, Case.LOWER if is_lowered else self.word_case)

    def in_case(self, text: str, case: Case) -> str:
        if case is Case.MIXED:
            return text
        if self._has_dotless_i:  # as in Turkish, where a dotted i and a dotless one each have their own capital
            text = text.replace("i", "İ") if case is Case.UPPER else text.replace("İ", "i").replace("I", "ı")
        return text.upper() if case is Case.UPPER else text.lower()

    def _comparable(self, text: str) -> str:
        # A typographic apostrophe is spoken as a plain one. Lower-casing would pick a sigma by its place in a label.
        cased = self.in_case(unicodedata.normalize("NFC", text), self._case).replace("’", "'").replace("ς", "σ")
        return unicodedata.normalize("NFD", cased)
