"""Reading counts from files of any of their formats, and adding them up."""

import os
from collections.abc import Iterable
from dataclasses import replace

from tallygram.counting.counts import Counts
from tallygram.counting.from_rows import counts_from_rows
from tallygram.formats.count_text import CountTextReader, web_1t_files
from tallygram.formats.counts_file import read_counts_file
from tallygram.formats.settings_file import SUFFIX, SettingsFile, TextSettings
from tallygram.io import files
from tallygram.io.array_file import Container
from tallygram.io.files import Decoding, PathName
from tallygram.io.kinds import Kind, recognise
from tallygram.io.run_files import Inputs
from tallygram.runtime import progress
from tallygram.runtime.errors import InputError, UsageError
from tallygram.text.corpus import Corpus
from tallygram.text.tokenizer import Tokenizer, common_tokenizer
from tallygram.text.vocabulary import UNKNOWN


def count_files(paths: Iterable[PathName]) -> list[PathName]:
    """The files that these files and folders stand for."""
    return [
        file
        for path in paths
        for file in (os.path.isdir(path) and web_1t_files(path)) or Corpus.of_paths([path], Decoding()).paths
        if not os.fspath(file).endswith(SUFFIX)
    ]


def read_counts(
    paths: list[PathName],
    order: int | None,
    tokenizer: Tokenizer | None,
    unk: str | None,
    decoding: Decoding,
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
                    stored = read_counts_file(Container.parse(stream.read(), name))
                    counts = Counts.linked(stored, stored.trie.all_suffixes(), own_files=Inputs.of(path))
                    parts.append(counts.truncated(order) if order else counts)
                elif kind:
                    raise InputError(f"{name} does not hold counts: it is {kind.value}")
                elif beside := SettingsFile.beside(path):  # our own export, which is a whole set of counts
                    whole = CountTextReader()
                    for first_line, lines in beside.watch(files.line_blocks(stream, name, decoding)):
                        whole.add(name, first_line, lines)
                    settings = beside.settings if beside.confirm() else TextSettings(tokenizer, unk or UNKNOWN)
                    parts.append(_counts_of_text(whole, [path], order, settings))
                else:
                    text_paths.append(path)
                    for first_line, lines in files.line_blocks(stream, name, decoding):
                        text.add(name, first_line, lines)
    if text_paths:
        parts.append(_counts_of_text(text, text_paths, order, TextSettings(tokenizer, unk or UNKNOWN)))
    if not parts:
        raise UsageError("no file of counts was given")
    _require_one_order(sorted({part.order for part in parts}))
    total = sum(parts[1:], parts[0])
    if tokenizer and total.tokenizer:
        common_tokenizer([(total.tokenizer, total.vocabulary), (tokenizer, total.vocabulary)], "counts")
    return replace(total, tokenizer=total.tokenizer or tokenizer, unk=unk or total.unk)


def _counts_of_text(text: CountTextReader, paths: list[PathName], order: int | None, settings: TextSettings) -> Counts:
    tops = text.top_orders()
    if tops and order and order > tops[0]:
        raise UsageError(f"these counts go up to order {tops[0]}, so they cannot give order {order}")
    _require_one_order([order] if order else tops)
    columns, suffixes = counts_from_rows(text.rows(), order, settings.tokenizer, settings.unk)
    columns = replace(columns, closed=settings.closed, mapped=settings.mapped)
    return Counts.linked(columns, suffixes, inputs=Inputs.of(*paths))


def _require_one_order(orders: list[int]) -> None:
    if len(orders) > 1:
        raise UsageError(
            f"cannot add counts of order {orders[0]} and {orders[-1]}; "
            f"give -n {orders[0]} (`order` in Python) to add the orders that all have"
        )
