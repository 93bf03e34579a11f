"""Reading counts from files of any of their formats, and adding them up."""

import os
from collections.abc import Iterable
from dataclasses import replace

from tallygram import progress
from tallygram.counting.counts import Counts
from tallygram.counting.from_rows import counts_from_rows
from tallygram.errors import InputError, UsageError
from tallygram.formats.container import Container
from tallygram.formats.count_text import CountTextReader, web_1t_files
from tallygram.formats.counts_file import read_counts_file
from tallygram.parallel import Workers
from tallygram.text import files
from tallygram.text.corpus import Corpus
from tallygram.text.files import Decoding, PathName
from tallygram.text.kinds import Kind, recognise
from tallygram.text.run_files import Inputs
from tallygram.text.tokenizer import Tokenizer, common_tokenizer
from tallygram.text.vocabulary import UNKNOWN


def count_files(paths: Iterable[PathName]) -> list[PathName]:
    """The files that these files and folders stand for."""
    return [
        file
        for path in paths
        for file in (os.path.isdir(path) and web_1t_files(path)) or Corpus.of_paths([path], Decoding()).paths
    ]


def read_counts(
    paths: list[PathName],
    order: int | None,
    tokenizer: Tokenizer | None,
    unk: str | None,
    decoding: Decoding,
    workers: Workers,
) -> Counts:
    """The text files are parts of one list, which may be split by order; the counts files are added to it."""
    parts: list[Counts] = []
    text, text_paths = CountTextReader(), []
    with progress.stage("Reading counts", files.total_size(paths)) as advance:
        for path in paths:
            name = files.display_name(path)
            with files.open_raw(path) as raw, files.decompressed(raw, name, advance) as stream:
                kind = recognise(stream.peek())
                if kind == Kind.COUNTS:
                    stored = read_counts_file(Container.parse(stream.read(), name), workers)
                    counts = Counts.linked(stored, stored.trie.all_suffixes(workers), own_files=Inputs.of(path))
                    parts.append(counts.truncated(order) if order else counts)
                elif kind:
                    raise InputError(f"{name} does not hold counts: it is {kind.value}")
                else:
                    text_paths.append(path)
                    for first_line, lines in files.line_blocks(stream, name, decoding):
                        text.add(name, first_line, lines)
    if text_paths:
        rows = text.rows()
        del text
        if rows.by_order and order and order > max(rows.by_order):
            raise UsageError(f"these counts go up to order {max(rows.by_order)}, so they cannot give order {order}")
        columns, suffixes = counts_from_rows(rows, order, tokenizer, unk or UNKNOWN, workers)
        parts.append(Counts.linked(columns, suffixes, inputs=Inputs.of(*text_paths)))
    if not parts:
        raise UsageError("no file of counts was given")
    orders = sorted({part.order for part in parts})
    if len(orders) > 1:
        raise UsageError(
            f"cannot add counts of order {orders[0]} and {orders[-1]}; "
            f"give -n {orders[0]} (`order` in Python) to add the orders that all have"
        )
    total = sum(parts[1:], parts[0])
    return replace(total, tokenizer=common_tokenizer([total.tokenizer, tokenizer], "counts"), unk=unk or total.unk)
