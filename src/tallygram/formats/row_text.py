"""Printing rows as lines of text, which ARPA and count files share."""

import re
from collections.abc import Iterable

import numpy as np

from tallygram.formats.printing import PADDING, print_rows
from tallygram.io.output import Writer
from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.rows import LOG_PAIR, Rows
from tallygram.ngrams.segments import segment_of
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Bytes, integer_type
from tallygram.runtime.errors import OutputError, quoted
from tallygram.runtime.parallel import blocks, blocks_by_size
from tallygram.runtime.progress import Advance
from tallygram.text.vocabulary import UNKNOWN

_PIECE_BYTES = 1 << 21  # of words in one piece of the output, of which each thread has a few in flight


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
        spelt = b"".join([text[:start].data, unk.encode(), text[end:].data, bytes(PADDING)])
        self._text, self._offsets = np.frombuffer(spelt, np.uint8), offsets
        self._lengths = np.diff(offsets).astype(integer_type(len(spelt)))
        self._source = source

    def write_order(self, order: int, out: Writer, advance: Advance, with_backoffs: bool = False) -> None:
        def pieces(block: slice) -> Iterable[Bytes]:
            """Rows of long words come as pieces that are printed only when it is their turn to be written."""
            rows = self._source.rows(order, block)
            word_bytes = self._lengths.take(rows.words.T)
            if word_bytes.sum() <= _PIECE_BYTES:
                return [self._lines(rows, with_backoffs)]
            parts = blocks_by_size(word_bytes.sum(axis=0).cumsum(), _PIECE_BYTES)
            return (self._lines(rows.select(part), with_backoffs) for part in parts)

        parts = blocks(self._source.trie.sizes[order - 1], divisor=order)
        for block, printed in zip(parts, parallel.stream(pieces, parts), strict=True):
            for piece in printed:
                out.write(piece)
            advance(block.stop - block.start)

    def _lines(self, rows: Rows, with_backoffs: bool) -> Bytes:
        spelling = (np.ascontiguousarray(rows.words.T), self._text, self._offsets)
        if rows.values.dtype != LOG_PAIR:
            return print_rows(*spelling, counts=rows.values)
        log_backoffs = rows.values["log_backoff"] if with_backoffs else None
        return print_rows(*spelling, log_probs=np.minimum(rows.values["log_prob"], 0), log_backoffs=log_backoffs)
