"""Writing ARPA in the strict form that every reader takes."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tallygram.formats._print import PADDING, print_rows
from tallygram.formats.arpa_rows import TWO_UNKNOWN_WORDS
from tallygram.io.output import Writer
from tallygram.ngrams.layout import ModelColumns
from tallygram.ngrams.segments import segment_of
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Bytes, narrowed
from tallygram.runtime.errors import OutputError, quoted, warn
from tallygram.runtime.parallel import blocks, blocks_by_size
from tallygram.text.vocabulary import UNKNOWN, Vocabulary

_KENLM_HIGHEST_ORDER = 6  # in its default build
_BLOCK_BYTES = 1 << 21  # of words in one piece of the output, of which each thread has a few in flight


def write_arpa(model: ModelColumns, out: Writer) -> None:
    text, offsets = spellings(model.vocabulary, model.unk, "ARPA")
    sizes = [size for size in model.trie.sizes if size]  # readers refuse an empty order
    if len(sizes) == 1:  # but KenLM refuses order 1, and takes a second order with no rows
        sizes.append(0)
    if len(sizes) > _KENLM_HIGHEST_ORDER:
        warn(f"KenLM reads order {len(sizes)} only if it was built with -DKENLM_MAX_ORDER={len(sizes)} or more")
    if "<UNK>" in model.vocabulary and model.unk == UNKNOWN:
        warn(f"this model has {TWO_UNKNOWN_WORDS}")

    lengths = narrowed(np.diff(offsets))

    def lines(task: tuple[int, slice]) -> tuple[int, Iterable[Bytes]]:
        """Rows of long words come as pieces that are printed only when it is their turn to be written."""
        order, rows = task
        ngrams, (log_probs, log_backoffs) = model.trie.ngrams(order, rows), model.back_off_values(order, rows)
        log_backoffs = np.zeros_like(log_probs) if log_backoffs is None else log_backoffs

        def print_piece(piece: slice) -> Bytes:
            return print_rows(
                np.ascontiguousarray(ngrams[:, piece]),
                text,
                offsets,
                log_probs=np.minimum(log_probs[piece], 0),
                log_backoffs=None if order == len(sizes) else log_backoffs[piece],
            )

        word_bytes = lengths.take(ngrams)
        if word_bytes.sum() <= _BLOCK_BYTES:
            return len(log_probs), [print_piece(slice(None))]
        return len(log_probs), map(print_piece, blocks_by_size(word_bytes.sum(axis=0).cumsum(), _BLOCK_BYTES))

    out.write(("\\data\\\n" + "".join(f"ngram {order}={size}\n" for order, size in enumerate(sizes, 1))).encode())
    with progress.stage("Writing ARPA", sum(sizes)) as advance:
        for order, size in enumerate(sizes, 1):
            out.write(f"\n\\{order}-grams:\n".encode())
            tasks = ((order, rows) for rows in blocks(size, divisor=order))
            for rows_written, pieces in parallel.stream(lines, tasks):
                for piece in pieces:
                    out.write(piece)
                advance(rows_written)
    out.write(b"\n\\end\\\n")


def spellings(vocabulary: Vocabulary, unk: str, format: str) -> tuple[Bytes, NDArray[np.int64]]:
    """The packed words as the file spells them."""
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
    return np.frombuffer(
        b"".join([text[:start].data, unk.encode(), text[end:].data, bytes(PADDING)]), np.uint8
    ), offsets
