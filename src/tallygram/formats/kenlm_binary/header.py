"""The header of a KenLM file, and the size of each section, which follows from it. The file has no offsets."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tallygram.io.array_file import damaged
from tallygram.io.mapping import MappedFile
from tallygram.io.zeroed import ZEROED
from tallygram.ngrams.trie import MAX_ORDER
from tallygram.runtime.errors import InputError
from tallygram.text.words.vocabulary import SPECIAL_WORDS

_LEAST_TRIED = 1 << 16
_SUSPECT_RUN = 16  # so many unigrams in a row whose bytes are all zero are taken for damage
_MAGIC = b"mmap lm http://kheafield.com/code format version 5\n"
_PROOFS = (0, 1, -0.5, 1, 2**32 - 1, 1)  # numbers that show the writer's byte order and sizes of types
# The magic and the proofs; the order, the multiplier, the type, whether there are spellings, and the search's version.
_FIXED = struct.Struct("<56sfffIIxxxxQBxxxfI?xxxI")
# These bytes, by their offsets, mark a file that needs its settings file. They lie in padding that KenLM ignores.
_SETTINGS_MARK = {89: b"tal", 101: b"ly!"}
_PROBING, _WITH_REST_COSTS, _TRIE, _MOST_TYPE = 0, 1, 2, 5  # a trie adds 1 if quantised, and 2 for pointer tables

DEFAULT_MULTIPLIER = 1.5
WORD_SLOT = np.dtype([("key", "<u8"), ("id", "<u4")])
TRIE_UNIGRAM = np.dtype([("log_prob", "<f4"), ("log_backoff", "<f4"), ("children", "<i8")])


def has_settings_mark(head: bytes) -> bool:
    return head.startswith(_MAGIC) and all(head.startswith(part, offset) for offset, part in _SETTINGS_MARK.items())


class Sections:
    """Hands out a file's bytes in sequence."""

    def __init__(self, content: bytes | MappedFile, name: str) -> None:
        self.name, self.at = name, 0
        self.data = np.frombuffer(content.memory if isinstance(content, MappedFile) else content, np.uint8)

    def take(self, count: int, dtype: DTypeLike = np.uint8) -> NDArray[Any]:
        start, self.at = self.at, self.at + count * np.dtype(dtype).itemsize
        size = len(self.data)
        self.require(self.at <= size, f"it is cut short, with {size:,} of over {self.at - 1:,} bytes")
        return self.data[start : self.at].view(dtype)

    def require(self, holds: object, problem: str) -> None:
        if not holds:
            raise damaged(self.name, problem)


def require_no_zeroed_unigrams(file: Sections, unigrams: NDArray[np.void]) -> None:
    """A unigram of zero bytes has the probability 1. A grammar may give that to every word, but not to just one run."""
    is_zeroed = (unigrams["log_prob"].view(np.uint32) | unigrams["log_backoff"].view(np.uint32)) == 0
    if np.count_nonzero(~is_zeroed) > len(SPECIAL_WORDS):
        file.require(np.ones(_SUSPECT_RUN, bool).tobytes() not in is_zeroed.tobytes(), ZEROED)


@dataclass(frozen=True)
class KenlmHeader:
    sizes: tuple[int, ...]  # the n-grams of each order
    is_trie: bool
    has_words: bool = True  # whether their spellings end the file
    multiplier: float = DEFAULT_MULTIPLIER  # a hash table's slots for each entry
    has_rest_costs: bool = False  # a further value in each slot, which only machine translation uses
    is_quantized: bool = False
    has_pointer_tables: bool = False
    needs_settings: bool = False  # whether to write the mark; `has_settings_mark` reads it

    @property
    def most_tried(self) -> int:
        """Far more slots than any search needs, as runs of filled slots grow with 1 / (the share that is empty)^2."""
        return max(_LEAST_TRIED, int(100 / max(1 - 1 / self.multiplier, 1e-3) ** 2))

    @classmethod
    def read(cls, file: Sections) -> "KenlmHeader":
        magic, *proofs, order, multiplier, kind, has_words, version = _FIXED.unpack(file.take(_FIXED.size).data)
        if magic.rstrip(b"\0") != _MAGIC or tuple(proofs) != _PROOFS:
            raise InputError(
                f"{file.name} is a KenLM file that is unfinished, or from another version or kind of machine"
            )
        is_trie, is_sound = kind >= _TRIE, 2 <= order <= MAX_ORDER and 1 <= multiplier < 1e6 and kind <= _MOST_TYPE
        file.require(is_sound and version == is_trie, "its header makes no sense")
        sizes = tuple(file.take(order, "<u8").tolist())
        file.take(-file.at % 8)
        extras = max(0, kind - _TRIE)
        return cls(sizes, is_trie, has_words, multiplier, kind == _WITH_REST_COSTS, bool(extras & 1), bool(extras & 2))

    def packed(self) -> bytes:
        kind = _TRIE + self.is_quantized + 2 * self.has_pointer_tables if self.is_trie else _PROBING
        fixed = _FIXED.pack(_MAGIC, *_PROOFS, len(self.sizes), self.multiplier, kind, self.has_words, self.is_trie)
        if self.needs_settings:
            for offset, part in _SETTINGS_MARK.items():
                fixed = fixed[:offset] + part + fixed[offset + len(part) :]
        return fixed + np.array(self.sizes, "<u8").tobytes() + bytes(-len(fixed) % 8)

    def slots(self, order: int) -> int:
        """In the hash table of an order, or for order 1 in that of the words. KenLM multiplies in single precision."""
        size = self.sizes[order - 1]
        return max(size + 1, int(np.float32(self.multiplier) * np.float32(size)))

    def slot_type(self, order: int) -> np.dtype[np.void]:
        """The unigrams are an array by id, and so have no key."""
        fields = [("key", "<u8")] * (order > 1) + [("log_prob", "<f4")]
        if order < len(self.sizes):
            fields += [("log_backoff", "<f4")] + [("rest", "<f4")] * self.has_rest_costs
        return np.dtype(fields)


@dataclass(frozen=True)
class RowShape:
    """The widths in bits of the fields of a trie's packed rows, for one order from 2 up."""

    rows: int
    word: int
    log_prob: int
    log_backoff: int  # 0 in the top order, as is `pointer`
    pointer: int  # the low bits of where a row's children start
    pointer_table: int  # the entries of the table that gives the high bits; 0 if there is none

    @classmethod
    def of(cls, sizes: Sequence[int], order: int, codes: tuple[int, int] | None, table_bits: int | None) -> "RowShape":
        """`codes` are the widths of quantised values, and `table_bits` the most bits that a pointer table may take."""
        rows, (prob_bits, backoff_bits) = sizes[order - 1], codes or (31, 32)  # a probability has no sign bit
        if order == len(sizes):
            return cls(rows, sizes[0].bit_length(), prob_bits, 0, 0, 0)
        children, entries = sizes[order], 0
        pointer = children.bit_length()
        if table_bits is not None:  # the table takes as many high bits as saves most space
            widths = range(pointer, max(0, pointer - table_bits) - 1, -1)
            pointer = min(widths, key=lambda bits: 64 * (children >> bits) + (rows + 1) * bits)
            entries = (children >> pointer) + 1
        return cls(rows, sizes[0].bit_length(), prob_bits, backoff_bits, pointer, entries)

    @property
    def bits(self) -> int:
        return self.word + self.log_prob + self.log_backoff + self.pointer

    @property
    def bytes(self) -> int:
        """One more row holds the end of the last pointer, and a field is read as eight bytes."""
        return ((self.rows + 1) * self.bits + 7) // 8 + 8

    def offsets(self, is_quantized: bool) -> tuple[int, int, int]:
        """Of the probability, the back-off weight and the pointer. Quantised rows have the weight first."""
        prob, backoff = (
            (self.word + self.log_backoff, self.word) if is_quantized else (self.word, self.word + self.log_prob)
        )
        return prob, backoff, self.bits - self.pointer
