"""Writing a trie file. trie_read.py describes its sections."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tallygram.formats.kenlm_binary.header import TRIE_UNIGRAM, RowShape
from tallygram.formats.kenlm_binary.options import KenlmOptions
from tallygram.formats.kenlm_binary.values import paired, values_to_store
from tallygram.formats.kenlm_binary.words import ids_by_hash, spellings
from tallygram.io.output import Writer
from tallygram.ngrams.compact.codebooks import codebook, codes
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.reversal import ReversedOrder, reversed_orders
from tallygram.ngrams.search import pack_bits
from tallygram.ngrams.storage.columns import Computed
from tallygram.ngrams.storage.scattered import gather_column
from tallygram.ngrams.storage.store import Store
from tallygram.ngrams.trie import LOG_ZERO
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Bytes, Column, Integers, Logs
from tallygram.runtime.errors import OutputError
from tallygram.runtime.parallel import blocks
from tallygram.text.words.word_table import word_hashes

_MOST_CODES = 1 << 16  # more than the quantiser can tell apart; a larger table is padded
_ROWS_IN_WHOLE_BYTES = 8


def write_trie(model: Layout, options: KenlmOptions, store: Store, out: Writer) -> None:
    vocabulary, header = model.vocabulary, options.header(model.sizes)
    if max(model.sizes) >= 2**31:
        raise OutputError("a trie file can be written only for orders of under 2^31 n-grams; write a probing file")
    words = ids_by_hash(vocabulary)
    ending = spellings(vocabulary, words) if header.has_words else b""
    out.write(header.packed())
    hashes = word_hashes(vocabulary.text, vocabulary.offsets)[words[1:]]
    out.write(np.concatenate([[np.uint64(len(hashes))], hashes, [np.uint64(0)]]))
    shapes = {
        k: RowShape.of(header.sizes, k, options.codes, options.table_bits) for k in range(2, len(header.sizes) + 1)
    }
    books = {order: _codebooks(model, order, shape) for order, shape in shapes.items() if options.codes}
    if options.codes:
        out.write(bytes([2, *options.codes, 0, 0, 0, 0, 0]))
        out.write(np.concatenate([book.table for each in books.values() for book in each]))

    orders = reversed_orders(model.trie.truncated(len(header.sizes)), words, store)
    unigrams, records = next(orders), np.zeros(len(words) + 2, TRIE_UNIGRAM)
    records["log_prob"][:-2], records["log_backoff"][:-2] = _unpaired(_values(model, 1, unigrams.rows, store)[:]).T
    records["children"][:-1] = unigrams.children
    out.write(records)
    with progress.stage("Writing the trie", sum(shape.bytes for shape in shapes.values())) as advance:
        for order, shape in shapes.items() if model.order > 1 else ():
            rows = next(orders)
            if shape.pointer_table:
                _write_pointer_table(rows.children, shape, options.table_bits or 0, out)
            for data in _packed(rows, _values(model, order, rows.rows, store), shape, books.get(order)):
                out.write(data, advance)
            del rows  # before the next order's are made
    out.write(bytes(shapes[2].bytes if model.order == 1 else 0) + ending)


@dataclass(frozen=True)
class _TrieCodebook:
    values: Logs  # sorted
    bits: int
    is_of_weights: bool  # if so, the codes 0 and 1 stand for -0 and +0, and `values` start at code 2

    @property
    def table(self) -> Logs:
        table = np.append(np.array([-0.0, 0.0][: 2 * self.is_of_weights], np.float32), self.values)
        return np.pad(table, (0, 2**self.bits - len(table)), "edge")

    def codes(self, values: Logs) -> Integers:
        nearest = codes(values, self.values)
        return np.where(values == 0, ~np.signbit(values), nearest + 2) if self.is_of_weights else nearest


def _codebooks(model: Layout, order: int, shape: RowShape) -> list[_TrieCodebook]:
    def values(is_of_weights: bool, block: slice) -> Logs:
        column = model.back_off_values(order, block)[is_of_weights] if shape.rows else np.zeros(1, np.float32)
        return column[column != 0] if is_of_weights else column

    books = []
    for bits, is_of_weights in ((shape.log_prob, False), (shape.log_backoff, True)):
        if bits:
            column = Computed(max(1, shape.rows), partial(values, is_of_weights))
            levels = codebook(column, min(2**bits, _MOST_CODES) - 2 * is_of_weights, [-np.inf])
            books.append(_TrieCodebook(np.maximum(levels, LOG_ZERO), bits, is_of_weights))
    return books


def _values(model: Layout, order: int, rows: Integers, store: Store) -> Column:
    """The probability and the weight of each of these rows, side by side, so that one cache miss fetches both."""
    return gather_column(Computed(len(rows), lambda block: paired(*values_to_store(model, order, block))), rows, store)


def _unpaired(pairs: Integers) -> Logs:
    return pairs.view(np.float32).reshape(-1, 2)


def _write_pointer_table(children: Integers, shape: RowShape, table_bits: int, out: Writer) -> None:
    """Entry j is the first row whose pointer has high bits of j or more. The entries are aligned in the file."""
    gap, written = -out.written % 8, 0
    out.write(bytes([0, table_bits]) + bytes(gap + 6))
    for block in blocks(len(children)):
        high_bits = children[block] >> shape.pointer
        entries = block.start + high_bits.searchsorted(np.arange(written, high_bits[-1] + 1))
        out.write(entries.astype("<i8"))
        written += len(entries)
        parallel.between_blocks()
    out.write(bytes(7 - gap))


def _packed(rows: ReversedOrder, values: Column, shape: RowShape, books: list[_TrieCodebook] | None) -> Iterator[Bytes]:
    def pack(groups: slice) -> Bytes:
        block = slice(_ROWS_IN_WHOLE_BYTES * groups.start, _ROWS_IN_WHOLE_BYTES * groups.stop)
        pointers = rows.children[block]  # the last block has one row more of these than of the other fields
        prob_at, backoff_at, pointer_at = shape.offsets(bool(books))
        fields: list[tuple[Any, int, int]] = [(rows.words[block], 0, shape.word), (pointers, pointer_at, shape.pointer)]
        pairs = _unpaired(values[block]) if block.start < shape.rows else np.empty((0, 2), np.float32)
        for place, (offset, bits) in enumerate([(prob_at, shape.log_prob), (backoff_at, shape.log_backoff)]):
            column = pairs[:, place]
            fields.append((books[place].codes(column) if books and bits else column.view(np.uint32), offset, bits))
        data = np.zeros((len(pointers) * shape.bits + 7) // 8 + 8, np.uint8)
        for column, offset, bits in fields:
            if bits:
                pack_bits(column.astype(np.uint64) & np.uint64(2**bits - 1), shape.bits, offset, data)
        return data if block.stop > shape.rows else data[:-8]

    return parallel.stream(pack, blocks(shape.rows // _ROWS_IN_WHOLE_BYTES + 1, divisor=_ROWS_IN_WHOLE_BYTES))
