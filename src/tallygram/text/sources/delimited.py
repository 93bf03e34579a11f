"""Splitting the lines of a CSV or TSV file into rows of cells, with one reading of its quotes for the whole file."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeAlias

from tallygram.runtime.errors import InputError, option, warn
from tallygram.text.sources.documents import MOST_RECORD_CHARACTERS, Request

Row: TypeAlias = list[str]

ONE_COLUMN = "\udfff"  # the delimiter of a single column: a lone surrogate, which no decoded text holds

# The quoting is settled from the text that starts at the first quote, and ends at whichever limit comes first.
_EVIDENCE_CHARACTERS, _EVIDENCE_QUOTES = 1 << 25, 20_000
_QUOTED_CELL = r'"[^"]*+(?:""[^"]*+)*+'  # without its closing quote
_LINE_WITH_DOUBLED_QUOTE = re.compile(r'^"[^"\n]*""', re.MULTILINE)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoting: str | None = None  # "csv", "none", or None until the file has settled it
    is_spaced: bool = False  # whether spaces after a delimiter are padding, so that a quote after them opens a cell

    def reader(self, lines: Iterable[str], strict: bool = True) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), MOST_RECORD_CHARACTERS))
        quotechar = None if self.quoting == "none" else '"'
        return csv.reader(
            lines, delimiter=self.delimiter, quotechar=quotechar, skipinitialspace=self.is_spaced, strict=strict
        )


class RowBatch(NamedTuple):
    rows: list[Row]  # a blank line is a row with no cells
    lines: list[int]  # the line on which each row starts
    dialect: Dialect


def row_batches(
    blocks: Iterable[tuple[int, bytes]], dialect: Dialect, name: str, request: Request, first_line: int = 1
) -> Iterator[RowBatch]:
    """Every row from `first_line` on, a header included. The blocks must have been read with `keeps_line_ends`."""
    if dialect.quoting is None and dialect.delimiter not in ("\t", ONE_COLUMN):
        dialect = replace(dialect, quoting="csv")
    may_warn = dialect.quoting is None and dialect.delimiter == "\t"
    texts = _texts_from(blocks, first_line)
    width = 0  # of the first row
    lines: list[str] = []  # those that are not in a row yet
    size = unfinished_size = 0
    while (text := next(texts, "")) or lines:
        if dialect.quoting is None and '"' in text:
            ahead, is_whole = _read_ahead(text, texts, request)
            texts = chain(ahead[1:], texts)
            dialect = replace(dialect, quoting=_quoting_of("".join(ahead), is_whole, dialect.delimiter, width))
        lines += io.StringIO(text, newline="").readlines()
        size += len(text)
        if text and size < 2 * unfinished_size:  # so a long record is parsed again only each time that it has doubled
            continue
        reader, rows = dialect.reader(lines), []
        starts = [first_line]  # of each row, and then of the lines that are left over
        try:
            for row in reader:
                rows.append(row)
                starts.append(first_line + reader.line_num)
        except csv.Error as error:
            if not text or "end of data" not in str(error):
                raise InputError(
                    f"{name}, line {starts[-1]}: its quotes do not match ({error}). If quotes enclose cells in this "
                    f"file, write a quote inside a cell twice. If they are part of the text, give "
                    f"{option('quoting', 'none')}"
                ) from None
        if rows and not width:
            width = len(rows[0])
        if may_warn and (merged := _merged_rows(lines, starts, width)):
            may_warn = False
            warn(
                f"{name}: lines {merged[0]} to {merged[-1]} are read as one row, because quotes enclose their line "
                f"breaks, but each also looks like a whole row. If the quotes are part of the text, give "
                f"{option('quoting', 'none')}. If they enclose a cell, give {option('quoting', 'csv')}"
            )
        lines = lines[starts[-1] - first_line :]
        first_line = starts.pop()
        size = unfinished_size = sum(map(len, lines))
        if size > request.longest_record:
            raise request.too_long(f"{name}, line {first_line}", "Is a closing quote missing?")
        if rows:
            yield RowBatch(rows, starts, dialect)


def _merged_rows(lines: list[str], starts: list[int], width: int) -> range | None:
    """Return the line numbers of the first TSV row that spans several lines, each of which looks like a whole row.

    A line looks like a whole row if it has `width` cells and its first cell is not empty. `starts` gives the line
    number on which each row starts, followed by the number of the line after the last row.
    """
    first_line = starts[0]
    if starts[-1] - first_line == len(starts) - 1:  # Every row is a single line.
        return None
    for start, stop in pairwise(starts):
        if stop - start > 1:
            row_lines = lines[start - first_line : stop - first_line]
            if all(line.count("\t") == width - 1 and not line.startswith("\t") for line in row_lines):
                return range(start, stop)
    return None


def _texts_from(blocks: Iterable[tuple[int, bytes]], first_line: int) -> Iterator[str]:
    for line, data in blocks:
        if wanted := data if line >= first_line else b"".join(data.splitlines(keepends=True)[first_line - line :]):
            yield wanted.decode()


def _read_ahead(first: str, later: Iterable[str], request: Request) -> tuple[list[str], bool]:
    """The texts that settle the quoting, and whether they reach the end of the file."""
    most_characters = 0 if request.line_by_line else min(_EVIDENCE_CHARACTERS, request.longest_record)
    ahead, size, quotes = [], 0, 0
    for text in chain([first], later):
        ahead.append(text)
        size, quotes = size + len(text), quotes + text.count('"')
        if size >= most_characters or quotes >= _EVIDENCE_QUOTES:
            return ahead, False
    return ahead, True


def _quoting_of(text: str, is_whole: bool, delimiter: str, width: int) -> str:
    """Many TSV files and single columns quote nothing. A file is read so only if it is not valid as quoted cells.

    In a valid file each quote opens a cell, closes one, or is doubled inside one.
    """
    cell = rf'[^"]*+(?<![^{delimiter}\r\n]){_QUOTED_CELL}'
    closed = re.match(rf'(?:{cell}"(?=[{delimiter}\r\n]))*+', text)
    rest = text[closed.end() if closed else 0 :]
    if '"' not in rest:
        return "csv"
    if re.fullmatch(cell, rest) and (not is_whole or '""' in text):
        return "csv"  # the last cell goes on past the text, or else this is a quoted file that was cut short
    if delimiter == ONE_COLUMN:  # any lines make a column, but doubled quotes show a quoted file that is damaged
        return "csv" if _LINE_WITH_DOUBLED_QUOTE.search(text) else "none"
    lines = io.StringIO(text, newline="").readlines()
    delimiters = width - 1 if width else lines[0].count(delimiter)
    return "none" if all(line.count(delimiter) == delimiters for line in lines if '"' in line) else "csv"
