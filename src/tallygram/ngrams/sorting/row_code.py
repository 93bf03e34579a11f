"""Rows packed into as few bytes as will do, since sorting needs two copies of them and moves each many times.

A packed row is some 32-bit cells: its value, and then its n-gram as one little-endian number with the last word lowest.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.rows import Rows
from tallygram.ngrams.sorting._row_code import pack_rows, read_words
from tallygram.runtime.arrays import WordIds
from tallygram.runtime.lazy import cached_property

PackedRows: TypeAlias = NDArray[np.uint32]


@dataclass(frozen=True)
class RowCode:
    order: int
    vocabulary_size: int
    value_type: np.dtype[Any]  # of 4 or 8 bytes

    @cached_property
    def word_bits(self) -> int:
        return max(1, (self.vocabulary_size - 1).bit_length())

    @property
    def value_cells(self) -> int:
        return self.value_type.itemsize // 4

    @property
    def cells(self) -> int:
        return self.value_cells + -(-self.order * self.word_bits // 32)

    @cached_property
    def first_bits(self) -> list[int]:
        """Of each of a row's words."""
        return [32 * self.value_cells + after * self.word_bits for after in reversed(range(self.order))]

    def pack(self, rows: Rows) -> PackedRows:
        packed = np.empty((len(rows.values), self.cells), np.uint32)
        pack_rows(rows.words, self.word_bits, rows.values[:, None].view(np.uint32), packed)
        return packed

    def values(self, rows: PackedRows) -> NDArray[Any]:
        """A view. It has an integer type, which NumPy copies far sooner than a structured one."""
        return rows[:, : self.value_cells].view(f"i{self.value_type.itemsize}")[:, 0]

    def words(self, rows: PackedRows, places: slice = slice(None)) -> WordIds:
        """One line of word ids for each row."""
        first_bits = self.first_bits[places]
        words = np.empty((len(first_bits), len(rows)), np.int32)
        for first_bit, out in zip(first_bits, words, strict=True):
            read_words(rows, first_bit, self.word_bits, out)
        return words.T
