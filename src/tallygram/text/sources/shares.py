"""Cutting a file into shares that can be read apart: lines by ranges of bytes, and Parquet by row groups."""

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

# In these, a byte 10 is always a line feed, and nothing before it changes what the later bytes mean.
_DIVISIBLE_CODECS = re.compile(r"utf-8(-sig)?|ascii|iso8859-\d+|cp125\d|koi8-.")


def shares_of(path: PathName, decoding: Decoding, share_bytes: int) -> list[Share]:
    """Each of about so many stored bytes. There are none of a file that must be read from its start."""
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
    """A paragraph of plain text runs over many lines, and a table's cell may."""
    is_by_line = form == Form.JSON_LINES or (form == Form.TEXT and not decoding.split_sentences)
    return is_by_line and bool(_DIVISIBLE_CODECS.fullmatch(codecs.lookup(decoding.encoding).name))


def _line_cuts(raw: BufferedReader, size: int, share_bytes: int) -> Iterator[int]:
    """Just before line feeds, so that no share but the first starts with what could pass for a byte-order mark."""
    at = share_bytes
    while at < size:
        raw.seek(at)
        if not (ahead := raw.readline(share_bytes // 16 + 1)):
            break
        at += len(ahead)
        if ahead.endswith(b"\n") and at < size:
            yield at - 1
            at += share_bytes
    yield size


def _row_group_cuts(sizes: list[int], share_bytes: int) -> Iterator[int]:
    held = 0
    for groups, size in enumerate(sizes, 1):
        if (held := held + size) >= share_bytes or groups == len(sizes):
            yield groups
            held = 0
