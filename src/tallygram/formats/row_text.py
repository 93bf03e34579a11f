"""Printing rows as lines of text, which ARPA and count files share."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from tallygram.formats._row_printing import WordCells, print_rows
from tallygram.io.output import Writer
from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.rows import LOG_PAIR, Rows
from tallygram.ngrams.storage.segments import segment_of
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Bytes
from tallygram.runtime.errors import OutputError, quoted
from tallygram.runtime.parallel import blocks
from tallygram.runtime.progress import Advance
from tallygram.text.words.vocabulary import UNKNOWN

_PIECE_BYTES = 3 << 20  # of the output; each thread has a few pieces in flight
_FEWEST_PARTS = 3  # of a block of rows, so that a part of short n-grams is one piece too


class RowPrinter:
    def __init__(self, source: Layout | CountTrie, format: str) -> None:
        """Refuses a vocabulary that the format, which is named for the message, cannot spell."""
        vocabulary, unk = source.vocabulary, source.settings.unk
        text, offsets = vocabulary.text, vocabulary.offsets.copy()
        if space := re.search(rb"[ \t\r\n]", text.data):
            raise OutputError(
                f"{format} cannot hold the token {quoted(vocabulary[segment_of(offsets, space.start())])}, since white "
                "space separates its words. Save a .tally file, or replace the white space in your tokens"
            )
        if unk != UNKNOWN and unk in vocabulary:
            raise OutputError(f"the unknown word cannot be spelt {quoted(unk)}, which is a word of this model")
        start, end = offsets[vocabulary.unknown_id : vocabulary.unknown_id + 2]
        offsets[vocabulary.unknown_id + 1 :] += len(unk.encode()) - len(UNKNOWN)
        spelt = b"".join([text[:start].data, unk.encode(), text[end:].data])
        self._spellings = WordCells(np.frombuffer(spelt, np.uint8), offsets)
        self._source = source

    def write_order(self, order: int, out: Writer, advance: Advance, with_backoffs: bool = False) -> None:
        def pieces(block: slice) -> Iterable[Bytes]:
            """Rows of long words come as further pieces, which are printed only when it is their turn to be written."""
            each = self._pieces(self._source.rows(order, block), with_backoffs)
            return chain([next(each)], each)

        parts = blocks(self._source.trie.sizes[order - 1], divisor=max(order, _FEWEST_PARTS))
        for block, printed in zip(parts, parallel.stream(pieces, parts), strict=True):
            for piece in printed:
                out.write(piece)
            advance(block.stop - block.start)

    def _pieces(self, rows: Rows, with_backoffs: bool) -> Iterator[Bytes]:
        words, row = np.ascontiguousarray(rows.words.T), 0
        if rows.values.dtype == LOG_PAIR:
            log_backoffs = rows.values["log_backoff"] if with_backoffs else None
            printed = partial(print_rows, log_probs=np.minimum(rows.values["log_prob"], 0), log_backoffs=log_backoffs)
        else:
            printed = partial(print_rows, counts=rows.values)
        while row < len(rows.values):
            lines, row = printed(words, self._spellings, row, _PIECE_BYTES)
            yield lines
