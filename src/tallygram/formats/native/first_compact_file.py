"""Migrating a compact file of format version 1, as it is opened.

Each order had rows of fixed widths: a word, the code of a probability and, below the top, that of a weight and the
distance of `children` from a base that 32 rows share. A negative base, ~i, means group i of the full `overflow`.
"""

from dataclasses import replace
from itertools import accumulate

import numpy as np

from tallygram.io.array_file import ArrayFile
from tallygram.ngrams.compact.compact_layout import CompactLayout
from tallygram.ngrams.compact.packing import pack
from tallygram.ngrams.compact.quantized import Precision, quantize
from tallygram.ngrams.packed import packed_column
from tallygram.ngrams.plain import PlainLayout, records_of
from tallygram.ngrams.rows import TrieRows
from tallygram.ngrams.settings import ModelSettings
from tallygram.ngrams.storage.columns import computed, row_numbers
from tallygram.ngrams.storage.store import store_within
from tallygram.ngrams.trie import check_order
from tallygram.runtime.arrays import Integers
from tallygram.runtime.resources import Resources
from tallygram.text.words.vocabulary import Vocabulary

_GROUP_ROWS = 32
_WIDEST = 31  # bits of a field
_LOSSLESS = Precision(2**16, 2**16, 2**16)  # no codebook of such a file has more values


def migrate(file: ArrayFile, vocabulary: Vocabulary, settings: ModelSettings, resources: Resources) -> CompactLayout:
    """Today's layout with the same values. A ValueError, LookupError or TypeError says that the file is damaged."""
    sizes, widths = file.header["compact"]["sizes"], file.header["compact"]["widths"]
    check_order(len(sizes))
    if sizes[0] != len(vocabulary) or list(map(len, widths)) != [4] * (len(sizes) - 1) + [2]:
        raise ValueError("its columns do not fit together")
    with store_within(resources, [vocabulary], file.arrays.values()) as store:
        orders = [_rows(file, order, *each) for order, each in enumerate(zip(sizes, widths, strict=True), 1)]
        plain = PlainLayout(vocabulary, settings, [records_of(rows, store) for rows in orders], file=file).verified()
        suffixes = plain.trie.suffixes(store)
        return replace(pack(quantize(plain, suffixes, _LOSSLESS, store), suffixes, store), file=file)


def _rows(file: ArrayFile, order: int, size: int, widths: list[int]) -> TrieRows:
    data, is_top, offsets = file.column(f"{order}.packed", np.uint8), len(widths) == 2, [0, *accumulate(widths)]
    are_possible = widths[0] and all(isinstance(width, int) and 0 <= width <= _WIDEST for width in widths)
    if not (are_possible and size >= 0 and len(data) == ((size + (not is_top)) * offsets[-1] + 7) // 8 + 8):
        raise ValueError("its columns do not fit together")
    tables = [file.column(f"{order}.{name}", np.float32) for name in ["log_prob", "log_backoff"][: 2 - is_top]]
    word, *logs = (
        packed_column(data, size, offsets[-1], offsets[k], widths[k], table) for k, table in enumerate([None, *tables])
    )
    if is_top:
        return TrieRows(word, log_prob=logs[0])
    bases, overflow = (file.column(f"{order}.{name}", np.int32, np.int64) for name in ("children", "overflow"))

    def children(rows: Integers, distances: Integers) -> Integers:
        own_bases = bases[rows // _GROUP_ROWS].astype(np.int64)
        starts, is_full = own_bases + distances, own_bases < 0
        starts[is_full] = overflow[~own_bases[is_full] * _GROUP_ROWS + rows[is_full] % _GROUP_ROWS]
        return starts

    distances = packed_column(data, size + 1, offsets[-1], offsets[3], widths[3])
    return TrieRows(word, computed(children, row_numbers(size + 1), distances), logs[0], logs[1])
