"""Writing ARPA in the strict form that every reader takes."""

import re

import numpy as np
from numpy.typing import NDArray

from tallygram import progress
from tallygram.arrays import Bytes
from tallygram.errors import OutputError, quoted
from tallygram.formats._print import PADDING, print_rows
from tallygram.formats.columns import ModelColumns
from tallygram.formats.output import Writer
from tallygram.parallel import Workers, blocks
from tallygram.text.vocabulary import UNKNOWN, Vocabulary
from tallygram.trie.segments import segment_of


def write_arpa(model: ModelColumns, out: Writer, workers: Workers) -> None:
    text, offsets = spellings(model.vocabulary, model.unk, "ARPA")
    sizes = [size for size in model.trie.sizes if size]  # readers refuse an empty order

    def lines(task: tuple[int, slice]) -> tuple[int, Bytes]:
        order, rows = task
        log_probs, log_backoffs = model.back_off_values(order, rows)
        log_probs, log_backoffs = np.minimum(log_probs, 0), log_backoffs if order < len(sizes) else None
        return len(log_probs), print_rows(
            model.trie.ngrams(order, rows), text, offsets, log_probs=log_probs, log_backoffs=log_backoffs
        )

    out.write(("\\data\\\n" + "".join(f"ngram {order}={size}\n" for order, size in enumerate(sizes, 1))).encode())
    with progress.stage("Writing ARPA", sum(sizes)) as advance:
        for order, size in enumerate(sizes, 1):
            out.write(f"\n\\{order}-grams:\n".encode())
            tasks = ((order, rows) for rows in blocks(size, divisor=order))
            for rows_written, data in workers.map(lines, tasks):
                out.write(data)
                advance(rows_written)
    out.write(b"\n\\end\\\n")


def spellings(vocabulary: Vocabulary, unk: str, format: str) -> tuple[Bytes, NDArray[np.int64]]:
    """The packed words as the file spells them."""
    text, offsets = vocabulary.text.tobytes(), vocabulary.offsets.copy()
    if space := re.search(rb"\s", text):
        raise OutputError(
            f"{format} cannot hold the token {quoted(vocabulary[segment_of(offsets, space.start())])}, since white "
            "space separates its words. Save a .tally file, or replace the white space in your tokens"
        )
    if unk != UNKNOWN and unk in vocabulary:
        raise OutputError(f"the unknown word cannot be spelt {quoted(unk)}, which is a word of this model")
    start, end = offsets[vocabulary.unknown_id : vocabulary.unknown_id + 2]
    offsets[vocabulary.unknown_id + 1 :] += len(unk.encode()) - len(UNKNOWN)
    return np.frombuffer(text[:start] + unk.encode() + text[end:] + bytes(PADDING), np.uint8), offsets
