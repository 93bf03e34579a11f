"""Printing the rows of a model or of counts as lines of text, for ARPA files and count files."""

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

_BUFFER_BYTES = 3 << 20  # The size of one buffer of printed lines. Each thread has a few buffers waiting to be written.
# A block of n-grams has 1/n of the usual number of rows, and at most a third, so that its lines usually fit one buffer.
_LEAST_BLOCK_DIVISOR = 3


class RowPrinter:
    """Prints the n-grams of a model or of counts with their values, one to a line."""

    def __init__(self, source: Layout | CountTrie, format: str) -> None:
        """Prepare the words for printing, with the unknown word spelt as the settings say.

        Raises OutputError if the words could not be read back. `format` is the format's name for that message.
        """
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
        """Print all the rows of one order on all threads, and write them in sequence."""

        def start_printing(block: slice) -> Iterable[Bytes]:
            """Print the block's first buffer now. If long words need more buffers, those are printed when read."""
            buffers = self._buffers(self._source.rows(order, block), with_backoffs)
            return chain([next(buffers)], buffers)

        row_blocks = blocks(self._source.trie.sizes[order - 1], divisor=max(order, _LEAST_BLOCK_DIVISOR))
        for block, buffers in zip(row_blocks, parallel.stream(start_printing, row_blocks), strict=True):
            for lines in buffers:
                out.write(lines)
            advance(block.stop - block.start)

    def _buffers(self, rows: Rows, with_backoffs: bool) -> Iterator[Bytes]:
        """Yield the lines of these rows, in buffers of about `_BUFFER_BYTES`."""
        words = np.ascontiguousarray(rows.words.T)
        if rows.values.dtype == LOG_PAIR:
            log_backoffs = rows.values["log_backoff"] if with_backoffs else None
            print_from = partial(
                print_rows, log_probs=np.minimum(rows.values["log_prob"], 0), log_backoffs=log_backoffs
            )
        else:
            print_from = partial(print_rows, counts=rows.values)
        row = 0
        while row < len(rows.values):
            lines, row = print_from(words, self._spellings, row, _BUFFER_BYTES)
            yield lines
