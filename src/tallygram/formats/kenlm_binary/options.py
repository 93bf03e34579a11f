"""The choices that there are in writing a KenLM file, and what each costs in bytes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tallygram.formats.kenlm_binary.header import DEFAULT_MULTIPLIER, TRIE_UNIGRAM, WORD_SLOT, KenlmHeader, RowShape
from tallygram.runtime.errors import UsageError

_CODE_BITS = range(2, 26)


@dataclass(frozen=True)
class KenlmOptions:
    is_trie: bool = False
    has_words: bool = True
    multiplier: float = DEFAULT_MULTIPLIER
    codes: tuple[int, int] | None = None  # the bits of a trie's quantised probabilities and back-off weights
    table_bits: int | None = None  # the most bits of a trie's pointers that a table may hold
    needs_settings: bool = False  # whether the header says that the file needs its settings file

    def __post_init__(self) -> None:
        if not 1 < np.float32(self.multiplier) < 1000:
            raise UsageError(f"a hash table's multiplier must be above 1 and below 1000, not {self.multiplier}")
        if not all(bits in _CODE_BITS for bits in self.codes or ()) or not 0 <= (self.table_bits or 0) <= 255:
            raise UsageError("quantised values take from 2 to 25 bits, and a pointer table from 0 to 255")
        if not self.is_trie and (self.codes or self.table_bits is not None):
            raise UsageError("only a trie can be quantised or have its pointers compressed, not a probing file")

    def header(self, sizes: Sequence[int]) -> KenlmHeader:
        """KenLM refuses order 1, but takes a second order with no rows."""
        filled = [size for size in sizes if size]
        flags = {"is_quantized": bool(self.codes), "has_pointer_tables": self.table_bits is not None}
        flags["needs_settings"] = self.needs_settings
        return KenlmHeader((*filled, 0)[: max(2, len(filled))], self.is_trie, self.has_words, self.multiplier, **flags)

    def model_bytes(self, sizes: Sequence[int], with_rest_costs: bool = False) -> int:
        """What such a file takes between its header and its spellings."""
        header = replace(self.header(sizes), has_rest_costs=with_rest_costs)
        words, orders = header.sizes[0], range(2, len(header.sizes) + 1)
        if not self.is_trie:
            unigrams = 8 + header.slots(1) * WORD_SLOT.itemsize + (words + 1) * header.slot_type(1).itemsize
            return unigrams + sum(header.slots(order) * header.slot_type(order).itemsize for order in orders)
        shapes = [RowShape.of(header.sizes, order, self.codes, self.table_bits) for order in orders]
        size = 8 * (words + 1) + (words + 2) * TRIE_UNIGRAM.itemsize + 8 * bool(self.codes)
        for shape in shapes:
            size += shape.bytes + (8 * shape.pointer_table + 15) * bool(shape.pointer_table)
            size += sum(4 << bits for bits in (shape.log_prob, shape.log_backoff) if bits and self.codes)
        return size


COMPACT_TRIE = KenlmOptions(is_trie=True, codes=(8, 8), table_bits=64)
