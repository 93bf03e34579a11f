"""Counts in our own file, which also keeps their tokeniser and whether their vocabulary is closed."""

from dataclasses import astuple
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.formats.model_file import common_columns, common_settings, read_common
from tallygram.io.array_file import Container, damaged, write_container
from tallygram.io.kinds import COUNTS_MAGIC
from tallygram.io.output import Writer
from tallygram.ngrams.layout import CountColumns
from tallygram.ngrams.trie import Trie
from tallygram.text.vocabulary_rules import MappedWords


def write_counts_file(counts: CountColumns, out: Writer) -> None:
    trie = counts.trie
    columns: dict[str, NDArray[Any]] = common_columns(counts.vocabulary, counts.tokenizer)
    columns |= {f"{order}.word": words for order, words in enumerate(trie.words[1:], 2)}
    columns |= {f"{order}.children": children for order, children in enumerate(trie.children, 1)}
    columns |= {f"{order}.count": column for order, column in enumerate(counts.columns, 1)}
    settings = common_settings(trie.order, counts.tokenizer, counts.unk)
    settings |= {"closed": counts.closed, "cut_off": counts.cut_off, "mapped": astuple(counts.mapped)}
    write_container(out, COUNTS_MAGIC, settings, columns)


def read_counts_file(file: Container) -> CountColumns:
    """Verifies all of it, since estimation trusts the columns."""
    file.verify()
    vocabulary, top, tokenizer, unk = read_common(file)
    trie = Trie.of_unigrams(len(vocabulary))
    for order in range(2, top + 1):
        children = file.column(f"{order - 1}.children", np.int32, np.int64)
        if len(children) != trie.sizes[-1] + 1:
            raise damaged(file.name, "its columns do not fit together")
        trie = trie.extended(file.column(f"{order}.word", np.int32), children)
    columns = tuple(file.column(f"{order}.count", np.int32, np.int64) for order in range(1, top + 1))
    if list(map(len, columns)) != trie.sizes or any(column.min(initial=0) < 0 for column in columns):
        raise damaged(file.name, "its counts do not fit its n-grams")
    if flaw := trie.flaw():
        raise damaged(file.name, flaw)
    closed, cut_off = bool(file.settings.get("closed")), bool(file.settings.get("cut_off"))
    try:
        mapped = MappedWords(*map(int, file.settings.get("mapped", ())))  # new in version 2
    except (ValueError, TypeError, OverflowError):
        raise damaged(file.name, "its header makes no sense") from None
    return CountColumns(vocabulary, trie, columns, tokenizer, unk, closed, cut_off, mapped)
