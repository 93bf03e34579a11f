"""Reading KenLM's binary trie files (format version 5), as rows like those of an ARPA file.

After a header and the words' hashes come the quantiser's tables, the unigrams, the packed rows of each higher
order, and the words. The trie is reversed: a row's children add a word in front. A packed row holds its word,
its values, and where its children start; the high bits of that may be in a table before the rows.
"""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.io.array_file import damaged
from tallygram.io.mapping import MappedFile
from tallygram.ngrams.compact import PackedColumn
from tallygram.ngrams.rows import Rows, log_pairs
from tallygram.ngrams.trie import MAX_ORDER, Trie
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, Integers, Logs
from tallygram.runtime.errors import InputError
from tallygram.runtime.parallel import blocks
from tallygram.text.vocabulary import pack
from tallygram.text.word_table import WordTable

_MAGIC = b"mmap lm http://kheafield.com/code format version 5\n\0"
# The magic; 0, 1 and -0.5, and integers that show the byte order and sizes; the order, type and flags.
_HEADER = struct.Struct("<56sfffIIxxxxQBxxxxxxxI?xxxI")
_PROBING_TYPES, _QUANTIZED_TYPES, _TYPES_WITH_POINTER_TABLE = (0, 1), (3, 5), (4, 5)
_UNIGRAM = np.dtype([("log_prob", "<f4"), ("log_backoff", "<f4"), ("children", "<i8")])
_SIGN_BIT = np.int32(-(2**31))


@dataclass(frozen=True)
class _StoredOrder:
    words: Column
    log_probs: Callable[[slice], Logs]
    log_backoffs: Callable[[slice], Logs] | None
    children: Integers | None


class KenlmTrieReader:
    def __init__(self, content: bytes | MappedFile, name: str) -> None:
        buffer = content.memory if isinstance(content, MappedFile) else content
        self.name = name
        self._data, self._at = np.frombuffer(buffer, np.uint8), 0
        magic, *proofs, order, kind, has_words, version = _HEADER.unpack(self._take(_HEADER.size).data)
        if not magic.startswith(_MAGIC) or proofs != [0, 1, -0.5, 1, 2**32 - 1, 1]:
            raise InputError(f"{name} is a KenLM file that is unfinished, or from another version or kind of machine")
        if kind in _PROBING_TYPES:
            raise InputError(
                f"{name} is a KenLM probing model, which holds only hashes of its n-grams, so they cannot be read. "
                "Use the ARPA file that it came from, or one built with `build_binary trie`"
            )
        if not has_words:
            raise InputError(f"{name} is a KenLM model that was built without its words (-v), so it cannot be read")
        self._require(2 <= order <= MAX_ORDER and kind <= 5 and version == 1, "its header makes no sense")
        self.sizes: list[int] = self._take(8 * order).view("<u8").tolist()
        self._take(-self._at % 8)
        # <unk> has no hash. A source with both <unk> and <UNK> leaves one word fewer than the header counts.
        word_count = int(self._take(8 * (self.sizes[0] + 1)).view("<u8")[0]) + 1
        self._require(word_count <= self.sizes[0], "its vocabulary makes no sense")

        tables = self._read_tables() if kind in _QUANTIZED_TYPES else [None] * (order - 1)
        unigrams = self._take(_UNIGRAM.itemsize * (self.sizes[0] + 2)).view(_UNIGRAM)[:-1]
        words = np.arange(self.sizes[0], dtype=np.int32)
        children = np.array(unigrams["children"])
        self._orders = [
            _StoredOrder(words, unigrams["log_prob"].__getitem__, unigrams["log_backoff"].__getitem__, children)
        ]
        self._orders += [
            self._read_order(k, each, kind in _TYPES_WITH_POINTER_TABLE) for k, each in enumerate(tables, 2)
        ]
        self._trie = Trie(
            tuple(each.words for each in self._orders),
            tuple(each.children for each in self._orders if each.children is not None),
        )
        for starts, size in zip(self._trie.children, self.sizes[1:], strict=True):
            self._require(
                starts[0] == 0 and starts[-1] == size and (starts[1:] >= starts[:-1]).all(), "its pointers are wrong"
            )

        spellings = self._data[self._at :].tobytes()
        listed, self.sizes[0] = spellings.split(b"\0")[:word_count], word_count
        self._require(spellings.count(b"\0") >= word_count and all(listed), "it is cut short among its words")
        try:
            b" ".join(listed).decode()
        except UnicodeDecodeError:
            raise InputError(f"{name} has words that are not UTF-8; use the ARPA file that it came from") from None
        self._words = pack(listed)

    def read_section(self, order: int, table: WordTable, convert: Callable[[Rows], Rows]) -> Iterator[Rows]:
        this, ids = self._orders[order - 1], table.add_all(*self._words)

        def rows(block: slice) -> Rows:
            words, log_probs = self._trie.ngrams(order, block)[::-1], this.log_probs(block)
            log_backoffs = this.log_backoffs(block) if this.log_backoffs else np.zeros_like(log_probs)
            is_sound = (
                (log_probs < np.inf).all()
                and (log_backoffs < np.inf).all()
                and 0 <= words.min() <= words.max() < len(ids)
            )
            self._require(is_sound, f"its {order}-grams make no sense")
            values = (np.where(each <= -99, -np.inf, each + 0).astype(np.float32) for each in (log_probs, log_backoffs))
            return convert(Rows(ids.take(words.T), log_pairs(*values)))

        return parallel.stream(rows, blocks(self.sizes[order - 1], divisor=order))

    def read_end(self) -> None:
        """All was checked on opening."""

    def _read_tables(self) -> list[Any]:
        """For each order from 2, the values that its probabilities and weights stand for."""
        version, prob_bits, backoff_bits = self._take(8)[:3].tolist()
        self._require(version == 2 and 0 < prob_bits <= 25 and 0 < backoff_bits <= 25, "its quantiser makes no sense")
        bits = [(prob_bits, backoff_bits)] * (len(self.sizes) - 2) + [(prob_bits,)]
        return [[self._take(4 * 2**each).view("<f4") for each in order_bits] for order_bits in bits]

    def _read_order(self, order: int, tables: list[Logs] | None, has_pointer_table: bool) -> _StoredOrder:
        size, is_top, word_bits = self.sizes[order - 1], order == len(self.sizes), self.sizes[0].bit_length()
        pointer_bits, firsts = 0 if is_top else self.sizes[order].bit_length(), None
        if has_pointer_table and not is_top:
            start, following = self._at, self.sizes[order]
            version, most = self._take(2).tolist()
            self._require(version == 0, "its pointers make no sense")
            # The table takes as many high bits as saves most space.
            pointer_bits = min(
                range(pointer_bits, max(0, pointer_bits - most) - 1, -1),
                key=lambda bits: 64 * (following >> bits) + (size + 1) * bits,
            )
            self._take(-start % 8 + 6)
            firsts = self._take(8 * ((following >> pointer_bits) + 1)).view("<i8")
            self._take(7 - -start % 8)
        if tables:
            prob_bits, backoff_bits = len(tables[0]).bit_length() - 1, 0 if is_top else len(tables[1]).bit_length() - 1
        else:
            prob_bits, backoff_bits = 31, 0 if is_top else 32
        row_bits = word_bits + prob_bits + backoff_bits + pointer_bits
        data = self._take(((size + 1) * row_bits + 7) // 8 + 8)

        def field(offset: int, bits: int, rows: int = size, table: Logs | None = None) -> PackedColumn:
            return PackedColumn(data, rows, row_bits, offset, bits, np.dtype("i4" if table is None else "f4"), table)

        children = None
        if not is_top:
            offset, low_bits = row_bits - pointer_bits, min(pointer_bits, 31)
            children = field(offset + low_bits, pointer_bits - low_bits, size + 1)[:].astype(np.int64) << low_bits
            children |= field(offset, low_bits, size + 1)[:]
            if firsts is not None:
                children |= firsts.searchsorted(np.arange(size + 1), "right") - 1 << pointer_bits
        if tables:
            log_probs = field(word_bits + backoff_bits, prob_bits, table=tables[0])
            log_backoffs = None if is_top else field(word_bits, backoff_bits, table=tables[1]).__getitem__
            return _StoredOrder(field(0, word_bits), log_probs.__getitem__, log_backoffs, children)
        probs, backoffs = field(word_bits, 31), field(word_bits + 31, 32)  # a probability has no sign bit
        return _StoredOrder(
            field(0, word_bits),
            lambda rows: (probs[rows] | _SIGN_BIT).view(np.float32),
            None if is_top else lambda rows: backoffs[rows].view(np.float32),
            children,
        )

    def _take(self, size: int) -> NDArray[np.uint8]:
        start, self._at = self._at, self._at + size
        self._require(
            self._at <= len(self._data), f"it is cut short, with {len(self._data):,} of over {self._at - 1:,} bytes"
        )
        return self._data[start : self._at]

    def _require(self, holds: object, problem: str) -> None:
        if not holds:
            raise damaged(self.name, problem)
