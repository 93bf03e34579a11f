"""Dividing a large file into *shares*, which are slices that different tasks can read independently.

Text and JSON Lines are divided into ranges of bytes, and Parquet into ranges of row groups.
"""

import codecs
import re
from collections.abc import Iterator
from io import BufferedReader
from itertools import pairwise

from tallygram.io.decoding import Decoding
from tallygram.io.files import PathName, version_of
from tallygram.text.sources.documents import Form, Share
from tallygram.text.sources.parquet import row_group_bytes
from tallygram.text.sources.reading import open_source

# In these encodings the byte 10 is always a line feed, and no earlier byte changes what the later bytes mean.
_DIVISIBLE_CODECS = re.compile(r"utf-8(-sig)?|ascii|iso8859-\d+|cp125\d|koi8-.")


def shares_of(path: PathName, decoding: Decoding, share_bytes: int) -> list[Share]:
    """Divide a file into shares of about `share_bytes` each.

    Returns an empty list for a file that can only be read from its start, such as a compressed file or a CSV table.
    """
    with open_source(path, decoding) as (opened, form):
        version = version_of(opened.raw)
        if opened.is_compressed or not version:
            return []
        if form == Form.PARQUET:
            cuts = list(_row_group_cuts(row_group_bytes(opened.raw, opened.name), share_bytes))
        elif _has_separate_lines(form, decoding):
            cuts = list(_line_cuts(opened.raw, version[0], share_bytes))
        else:
            return []
    return [Share(start, stop, version) for start, stop in pairwise([0, *cuts])]


def _has_separate_lines(form: Form, decoding: Decoding) -> bool:
    """Return whether each line of a file can be read without the lines before it.

    The result is false for a table, because a cell may span lines. It is also false for text that is read with
    `split_sentences`, because a paragraph may span lines, and for encodings that cannot be decoded from the middle of a
    file.
    """
    is_by_line = form == Form.JSON_LINES or (form == Form.TEXT and not decoding.split_sentences)
    return is_by_line and bool(_DIVISIBLE_CODECS.fullmatch(codecs.lookup(decoding.encoding).name))


def _line_cuts(raw: BufferedReader, size: int, share_bytes: int) -> Iterator[int]:
    """Yield the offset at which each share of a text file ends. The last offset is the file's `size`.

    Each share but the last ends just before a line feed. The next share then starts with that line feed, and never with
    bytes that could be mistaken for a byte-order mark.
    """
    search_bytes = share_bytes // 16 + 1  # A very long line is searched in steps, and never held whole.
    offset = share_bytes
    while offset < size:
        raw.seek(offset)
        if not (ahead := raw.readline(search_bytes)):
            break
        offset += len(ahead)
        if ahead.endswith(b"\n") and offset < size:
            yield offset - 1
            offset += share_bytes
    yield size


def _row_group_cuts(sizes: list[int], share_bytes: int) -> Iterator[int]:
    """Divide row groups of these sizes into shares, and yield the exclusive end index of each share.

    A share ends once it holds at least `share_bytes`, or at the last row group.
    """
    held = 0
    for groups, size in enumerate(sizes, 1):
        held += size
        if held >= share_bytes or groups == len(sizes):
            yield groups
            held = 0
