"""The characters that byte labels such as `<0xC3>` can spell. The search treats each one as a further label."""

import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from tallygram.decoding.labels import Label, is_unspaced

_NEVER_IN_WORDS = ("Cc", "Cn", "Co", "Cs")  # the categories of control, unassigned, private and surrogate code points


@dataclass(frozen=True)
class ByteCharacters:
    """The characters that can be spelt with the byte labels, as four lists with one item for each character."""

    code_points: list[int]
    letters: list[str]  # the character itself, or "" for white space, which is a word boundary
    starts_word: list[bool]  # whether the character may start a new word
    last_columns: list[int]  # the column of the label of the character's last byte

    @classmethod
    def of(cls, labels: Sequence[Label]) -> "ByteCharacters":
        """Find every character that can occur in text and whose UTF-8 bytes all have labels."""
        found = cls([], [], [], [])
        column_of_byte = {label.byte: column for column, label in enumerate(labels) if label.byte is not None}
        if not column_of_byte:
            return found
        available = set(column_of_byte)
        for character in map(chr, range(sys.maxunicode + 1)):
            if unicodedata.category(character) in _NEVER_IN_WORDS and not character.isspace():
                continue
            encoded = character.encode()
            if available.issuperset(encoded):
                column = column_of_byte[encoded[-1]]
                letters = character.strip()
                found.code_points.append(ord(character))
                found.letters.append(letters)
                found.starts_word.append(labels[column].starts_word or not letters or is_unspaced(letters))
                found.last_columns.append(column)
        return found
