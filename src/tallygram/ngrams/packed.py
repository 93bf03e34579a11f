"""Rows of one fixed number of bits, as in KenLM's trie and in the compact files of format version 1."""

import numpy as np

from tallygram.ngrams.search import unpack_bits
from tallygram.ngrams.storage.columns import Computed
from tallygram.runtime.arrays import Bytes, Logs, WordIds


def packed_column(data: Bytes, size: int, row_bits: int, offset: int, bits: int, table: Logs | None = None) -> Computed:
    """A field of up to 31 bits, or what it stands for in a table. `data` has eight spare bytes after the last row."""

    def unpack(rows: slice) -> WordIds | Logs:
        numbers = np.empty(rows.stop - rows.start, np.int32)
        unpack_bits(data, rows.start * row_bits + offset, row_bits, bits, numbers)
        return numbers if table is None else table.take(numbers)

    return Computed(size, unpack, np.int32 if table is None else table.dtype)
