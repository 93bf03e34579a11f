"""A model in a third of the space: quantised values, with ids and pointers packed into just enough bits.

A row's fields lie side by side, so it is still searched in place. `children` is stored as the distance from a
base that 32 rows share; the few groups whose distances do not fit have their pointers in full in `overflow`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.ngrams.layout import Layout
from tallygram.ngrams.plain import PlainLayout
from tallygram.ngrams.quantize import codebook, codes
from tallygram.ngrams.rows import TrieRows
from tallygram.ngrams.search import GROUP_ROWS, pack_bits, unpack_bits
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Bytes, Integers, integer_type
from tallygram.runtime.parallel import blocks

SUM_TOLERANCE = 0.04
FIELDS = ("word", "log_prob", "log_backoff", "children")
_BITS = {"log_prob": 8, "log_backoff": 7}
_UNIGRAM_BITS = 16  # there are few of them, and every word uses one
_PADDING = 8  # a field is read as eight bytes


@dataclass(frozen=True, eq=False)
class PackedColumn:
    """One field of the packed rows. It is a `Column`, so a slice of it is a plain array."""

    data: Bytes
    size: int
    row_bits: int
    offset: int
    bits: int
    dtype: np.dtype[Any]
    table: NDArray[Any] | None = None  # a codebook, or the bases of `children`
    overflow: Integers | None = None

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, rows: Any) -> Any:
        if not isinstance(rows, slice):
            return self[rows : rows + 1 or None][0]
        start, stop, _ = rows.indices(self.size)
        out = np.empty(max(0, stop - start), self.dtype)
        unpack_bits(self, start, out)
        return out


@dataclass(frozen=True, eq=False)
class CompactLayout(Layout):
    row_counts: tuple[int, ...]  # for each order
    widths: tuple[tuple[int, ...], ...]  # for each order, the bits of its fields
    packed: dict[str, NDArray[Any]]  # the arrays, by their names in a model file

    def __post_init__(self) -> None:
        """A ValueError says that the arrays do not fit the sizes, so that reading them would not be safe."""
        if len(self.row_counts) != len(self.widths) or self.row_counts[0] != len(self.vocabulary):
            raise ValueError("its columns do not fit together")
        for order, (size, widths) in enumerate(zip(self.row_counts, self.widths, strict=True), 1):
            is_top = order == len(self.row_counts)
            if len(widths) != (2 if is_top else 4) or not all(isinstance(n, int) and 0 <= n <= 31 for n in widths):
                raise ValueError("its fields have impossible widths")
            expected = {"packed": (_packed_bytes(size + (not is_top), sum(widths)), "u")}
            expected |= {name: (2**bits, "f") for name, bits in zip(FIELDS, widths, strict=False) if name in _BITS}
            if not is_top:
                expected["children"] = size // GROUP_ROWS + 1, "i"
                expected["overflow"] = len(self.arrays[f"{order}.overflow"]), "i"
            found = {name: (len(array := self.arrays[f"{order}.{name}"]), array.dtype.kind) for name in expected}
            if not (isinstance(size, int) and size >= 0 and widths[0] and found == expected):
                raise ValueError("its columns do not fit together")

    def _column(self, order: int, field: str) -> Any:
        widths, place = self.widths[order - 1], FIELDS.index(field)
        size, table = self.row_counts[order - 1] + (field == "children"), self.arrays.get(f"{order}.{field}")
        kind = np.dtype({"word": "i4", "children": "i8"}.get(field, "f4"))
        overflow = self.arrays[f"{order}.overflow"] if field == "children" else None
        data = self.arrays[f"{order}.packed"]
        return PackedColumn(data, size, sum(widths), sum(widths[:place]), widths[place], kind, table, overflow)

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return self.packed

    def order_rows(self) -> list[TrieRows]:
        return [
            TrieRows(**{field: self._column(order, field) for field in FIELDS[: len(widths)]})
            for order, widths in enumerate(self.widths, 1)
        ]


def compacted(model: PlainLayout, extra_bits: int) -> CompactLayout:
    """`extra_bits` widens the codes of the values above the unigrams."""
    sizes, all_widths = model.sizes, []
    arrays: dict[str, NDArray[Any]] = {}
    with progress.stage("Compacting", sum(sizes)) as advance:
        for order, records in enumerate(model.records, 1):
            tables: dict[str, NDArray[Any]] = {}
            widths = [max(1, (len(model.vocabulary) - 1).bit_length())]
            for field in ("log_prob", "log_backoff")[: 1 + (order < len(sizes))]:
                exact = [-math.inf, 0] + [math.log10(model.settings.unseen.factor or 1)] * (field == "log_backoff")
                book = codebook(
                    records[field], 2 ** (_UNIGRAM_BITS if order == 1 else _BITS[field] + extra_bits), exact
                )
                widths.append((len(book) - 1).bit_length())
                tables[field] = np.pad(book, (0, 2 ** widths[-1] - len(book)), "edge")
            if order < len(sizes):
                bits, tables["children"], tables["overflow"] = _group_children(records["children"])
                widths.append(bits)
            packed, at = np.zeros(_packed_bytes(len(records), sum(widths)), np.uint8), 0
            for rows, data in _packed_blocks(records, widths, tables):
                packed[at : (at := at + len(data))] = data
                advance(rows)
            arrays |= {f"{order}.{name}": array for name, array in {"packed": packed, **tables}.items()}
            all_widths.append(tuple(widths))
    settings = replace(model.settings, quantized=True)
    return CompactLayout(model.vocabulary, settings, tuple(sizes), tuple(all_widths), arrays)


def _packed_bytes(rows: int, row_bits: int) -> int:
    return (rows * row_bits + 7) // 8 + _PADDING


def _whole_groups(rows: int) -> list[slice]:
    groups = blocks(-(-rows // GROUP_ROWS), divisor=GROUP_ROWS)
    return [slice(each.start * GROUP_ROWS, min(rows, each.stop * GROUP_ROWS)) for each in groups]


def _group_children(children: Integers) -> tuple[int, Integers, Integers]:
    """The width that takes least space, each group's base (or ~ its place in the overflow), and the overflow."""

    def grouped(block: slice) -> Integers:
        return np.pad(children[block], (0, -(block.stop - block.start) % GROUP_ROWS), "edge").reshape(-1, GROUP_ROWS)

    parts, kind = _whole_groups(len(children)), integer_type(int(children[-1]))
    edges = np.concatenate(parallel.run(lambda block: grouped(block)[:, [0, -1]], parts))
    bases, lasts = edges.T.astype(kind, order="C")
    spans = lasts - bases
    bits = min(range(1, 25), key=lambda bits: bits + 8 * bases.itemsize * float(np.mean(spans >> bits > 0)))
    overflows = spans >> bits > 0
    overflow = parallel.run(
        lambda block: (each := grouped(block))[(each[:, -1] - each[:, 0]) >> bits > 0].ravel(), parts
    )
    bases[overflows] = ~np.arange(np.count_nonzero(overflows))
    return bits, bases, np.concatenate(overflow).astype(kind)


def _packed_blocks(
    records: NDArray[np.void], widths: list[int], tables: dict[str, NDArray[Any]]
) -> Iterator[tuple[int, Bytes]]:
    def pack(block: slice) -> tuple[int, Bytes]:
        rows = records[block]
        out = np.zeros(_packed_bytes(len(rows), sum(widths)), np.uint8)
        for field, offset in zip(FIELDS[: len(widths)], accumulate(widths, initial=0), strict=False):
            values = rows[field]
            if field == "children":
                bases = tables[field][np.arange(block.start, block.stop) // GROUP_ROWS]
                values = np.where(bases < 0, 0, values - bases)
            elif field != "word":
                values = codes(values, tables[field])
            pack_bits(values.astype(np.uint64), sum(widths), offset, out)
        return len(rows), out[:-_PADDING]

    return parallel.stream(pack, _whole_groups(len(records)))
