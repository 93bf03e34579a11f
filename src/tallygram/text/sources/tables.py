"""Rows of cells under a header, as CSV and TSV files and the sheets of a workbook have them."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter
from typing import Any, TypeAlias

from tallygram.runtime.errors import InputError
from tallygram.text.sources.documents import (
    MOST_RECORD_CHARACTERS,
    Documents,
    Form,
    Request,
    find_column,
    matching_places,
    needs_field,
)

Row: TypeAlias = list[str]

MOST_TITLE_ROWS = 20  # above the header
_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # for a single column, whose commas are often not quoted; no text has this character


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def header_place(rows: Sequence[Row], field: str) -> int | None:
    """The first row that names the field, and has above it only a title or notes, which fill fewer cells."""
    named = [place for place, row in enumerate(rows) if field and matching_places(row, field)]
    for place in named:
        is_title = _filled(rows[place]) == 1 and any(
            _filled(rows[later]) > 1 and not any(map(_filled, rows[place + 1 : later]))
            for later in named
            if later > place
        )
        if not is_title and (place == 0 or _filled(rows[place - 1]) < max(2, _filled(rows[place]))):
            return place
    return None


def likely_columns(rows: Sequence[Row]) -> Row:
    """For a message, where no row names the field."""
    most = max(map(_filled, rows), default=0)
    header = next((row for row in rows if _filled(row) >= min(most, max(2, most - 1))), [])  # an index has no heading
    return [cell for cell in header if cell.strip()]


class Table:
    """Turns the rows below a header into documents."""

    def __init__(self, header: Row, name: str, form: Form, request: Request, delimiter: str = ",") -> None:
        self._header, self._name, self._form, self._request = header, name, form, request
        self._delimiter = delimiter
        self._column, keys = find_column(header, request.field, name, form)
        if keys:
            raise needs_field(name, form, header, request.field)

    def documents(self, rows: list[Row], lines: Iterable[int]) -> Documents:
        """`lines` has the number of each row, for a message."""
        header, width, column, skipped = self._header, len(self._header), self._column, 0
        texts = list(map(itemgetter(column), rows)) if set(map(len, rows)) == {width} else [""]
        if not all(map(str.strip, texts)) or header[column] in texts:
            kept = []
            for row, line in zip(rows, lines, strict=False):
                if any(map(str.strip, row[width:])):
                    if not self._request.skip_bad:
                        raise InputError(
                            f"{self._name}, line {line}: it has {len(row)} cells, but the header has {width}. "
                            f"Put quotes around any text that holds {self._delimiter!r}"
                        )
                    skipped += 1
                # Empty rows are no records, nor is the header that joined files repeat. One empty cell is a value.
                elif (_filled(row) and row != header) if width > 1 else row:
                    kept.append(row[:width] + [""] * (width - len(row)))
            rows, texts = kept, list(map(itemgetter(column), kept))
        records = rows if self._request.whole_records else None
        return Documents(texts, records, self._form, self._name, skipped, columns=header, delimiter=self._delimiter)


@dataclass(frozen=True)
class Header:
    cells: Row
    delimiter: str
    first_line: int
    last_line: int

    def reader(self, lines: Iterable[str]) -> Any:
        """Where the header has a space after each delimiter, a quote after such a space still opens a cell."""
        is_spaced = len(self.cells) > 1 and all(cell.startswith(" ") for cell in self.cells[1:])
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=is_spaced, strict=True)


def _early_rows(head: str, delimiter: str) -> list[tuple[Row, int]]:
    """Each with the number of its last line."""
    reader, rows = csv.reader(io.StringIO(head, newline=None), delimiter=delimiter), []
    with suppress(csv.Error):
        for row in islice(reader, MOST_TITLE_ROWS + 1):
            rows.append((row, reader.line_num))
    return rows


def find_header(head: str, field: str) -> Header | None:
    """The delimiter is the one that sets the field's name apart, so nothing is guessed from the data."""
    found = []
    for delimiter in _DELIMITERS:
        rows = _early_rows(head, delimiter)
        if (place := header_place([row for row, _ in rows], field)) is not None:
            cells, first_line = rows[place][0], 1 + (rows[place - 1][1] if place else 0)
            found.append(Header(cells, delimiter if len(cells) > 1 else _NO_DELIMITER, first_line, rows[place][1]))
    # A title may be the field's name too, and is then taken for a single column under the other delimiters.
    first = min((each.first_line for each in found), default=0)
    return max((each for each in found if each.first_line <= first + 2), key=lambda each: len(each.cells), default=None)


def delimited_documents(
    blocks: Iterable[tuple[int, bytes]], head: str, name: str, request: Request
) -> Iterator[Documents]:
    if not (header := find_header(head, request.field)):
        next(iter(blocks), None)  # a wrong encoding hides the header too, and is then the error to give
        tries = ([row for row, _ in _early_rows(head, delimiter)] for delimiter in _DELIMITERS)
        # Under the right delimiter, most rows are as wide as the header.
        rows = max(tries, key=lambda rows: sum(len(row) == len(rows[-1]) > 1 for row in rows))
        raise needs_field(name, Form.DELIMITED, likely_columns(rows[:5]), request.field)
    csv.field_size_limit(max(csv.field_size_limit(), MOST_RECORD_CHARACTERS))
    shown = "," if header.delimiter == _NO_DELIMITER else header.delimiter
    table = Table(header.cells, name, Form.DELIMITED, request, shown)
    lines: list[str] = []  # those not yet parsed
    next_line, unfinished_size, size = header.last_line + 1, 0, 0
    for first_line, data in chain(blocks, [(0, b"")]):
        lines += io.StringIO(data.decode()).readlines()[max(0, header.last_line + 1 - first_line) :]
        size += len(data)
        if data and size < 2 * unfinished_size:  # so a long record is parsed again only each time that it has doubled
            continue
        rows, starts, used = _parse(lines, header, f"{name}, line", next_line, is_last=not data)
        yield table.documents(rows, starts)
        lines, next_line = lines[used:], next_line + used
        size = unfinished_size = sum(map(len, lines))
        if size > request.longest_record:
            raise request.too_long(f"{name}, line {next_line}", "Is a closing quote missing?")


def _parse(
    lines: list[str], header: Header, place: str, first_line: int, is_last: bool
) -> tuple[list[Row], Sequence[int], int]:
    """The whole rows, the line on which each starts, and how many lines they take.

    Many TSV files and single columns quote nothing, so there a line that makes no sense as quoted is taken as it is.
    """
    delimiter, width = header.delimiter, len(header.cells)
    with suppress(csv.Error):
        if len(rows := list(header.reader(lines))) == len(lines):
            return rows, range(first_line, first_line + len(lines)), len(lines)
    may_be_unquoted = delimiter in ("\t", _NO_DELIMITER)
    rows, starts, used = [], [], 0
    while used < len(lines):
        unread, offset = map(lines.__getitem__, range(used, len(lines))), used
        reader = header.reader(unread)
        try:
            for row in reader:
                taken = lines[used : offset + reader.line_num]
                if delimiter == "\t" and taken[1:] and all(line.count("\t") == width - 1 for line in taken):
                    break  # each line is a whole row, so the quotes belong to their texts
                rows.append(row)
                starts.append(first_line + used)
                used += len(taken)
            else:
                break
        except csv.Error as error:
            if not is_last and "end of data" in str(error):
                break
            if not may_be_unquoted:
                raise InputError(
                    f"{place} {first_line + used}: its quotes do not match ({error}). "
                    "Inside quotes, write a quote twice"
                ) from None
        rows.append(lines[used].removesuffix("\n").split(delimiter))
        starts.append(first_line + used)
        used += 1
    return rows, starts, used
