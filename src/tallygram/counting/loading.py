"""Reading counts from files of any of their formats, and adding them up."""

import os
from collections.abc import Iterable
from dataclasses import replace

from tallygram.counting.counts import Counts
from tallygram.counting.from_rows import counts_from_list
from tallygram.formats.count_text import CountTextReader, web_1t_files
from tallygram.formats.own_files import read_counts_file
from tallygram.formats.settings_file import SUFFIX, SettingsFile
from tallygram.io import files
from tallygram.io.files import Decoding, PathName
from tallygram.io.kinds import Kind
from tallygram.io.listing import list_data
from tallygram.io.opening import open_input
from tallygram.io.run_files import Inputs
from tallygram.ngrams.settings import CountSettings
from tallygram.runtime import progress
from tallygram.runtime.errors import UsageError, option
from tallygram.text.tokenizer import common_tokenizer


def count_files(paths: Iterable[PathName]) -> list[PathName]:
    """The files that these files and folders stand for."""
    return [
        file
        for path in paths
        for file in (os.path.isdir(path) and web_1t_files(path)) or list_data([path]).paths
        if not os.fspath(file).endswith(SUFFIX)
    ]


def read_counts(paths: list[PathName], order: int | None, given: CountSettings, decoding: Decoding) -> Counts:
    """`given` is what the user says of files that do not record their settings.

    Those text files are parts of one list, which may be split by order. Every other file is a whole set of counts.
    """
    parts: list[Counts] = []
    text, text_paths = CountTextReader(), []
    with progress.stage("Reading counts", files.total_size(paths)) as advance:
        for path in paths:
            with open_input(path, advance) as opened:
                if opened.kind == Kind.COUNTS:
                    counts = read_counts_file(opened.stream.read(), opened.name)
                    parts.append(Counts(counts.truncated(order or counts.order), own_files=Inputs.of(path)))
                elif opened.kind:
                    raise opened.wrong_kind("does not hold counts")
                elif beside := SettingsFile.beside(path):
                    whole = CountTextReader()
                    whole.add_file(opened.name, beside.watch(opened.lines(decoding)))
                    parts.append(_counts_of_text(whole, [path], order, beside.of_counts if beside.confirm() else given))
                else:
                    text_paths.append(path)
                    text.add_file(opened.name, opened.lines(decoding))
    if text_paths:
        parts.append(_counts_of_text(text, text_paths, order, given))
    if not parts:
        raise UsageError("no file of counts was given")
    _require_one_order(sorted({part.order for part in parts}))
    total = sum(parts[1:], parts[0])
    known = [(each, total.vocabulary) for each in (total.tokenizer, given.tokenizer) if each]
    return replace(total, data=total.data.with_settings(tokenizer=common_tokenizer(known, "counts")))


def _counts_of_text(text: CountTextReader, paths: list[PathName], order: int | None, settings: CountSettings) -> Counts:
    tops = text.top_orders()
    if tops and order and order > tops[0]:
        raise UsageError(f"these counts go up to order {tops[0]}, so they cannot give order {order}")
    _require_one_order([order] if order else tops)
    return Counts(counts_from_list(text.take(), order, settings), Inputs.of(*paths))


def _require_one_order(orders: list[int]) -> None:
    if len(orders) > 1:
        raise UsageError(
            f"cannot add counts of order {orders[0]} and {orders[-1]}; "
            f"give {option('order', orders[0])} to add the orders that all have"
        )
