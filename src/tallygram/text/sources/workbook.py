"""Records in the sheets of an Excel workbook."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, count, islice
from typing import IO, Any
from xml.parsers import expat

from tallygram.io.extras import import_extra
from tallygram.runtime.budget import size_text
from tallygram.runtime.errors import InputError, TallygramError, option
from tallygram.text.blocks import batches
from tallygram.text.sources.documents import Documents, Form, Request, needs_field
from tallygram.text.sources.tables import MOST_TITLE_ROWS, Row, Table, header_place, likely_columns

MOST_UNPACKED_BYTES = 10**9
MOST_XML_DEPTH = 100  # Excel's own files stay under 20
_ERROR_VALUES = frozenset(
    ["#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"]
)  # of a formula that has no result
_MOST_ROWS = 1 << 20  # of a sheet, in Excel
_STRING_BYTES_PER_XML_BYTE = 4  # openpyxl holds all the shared strings, and what is left of the XML element of each


def workbook_documents(file: IO[bytes], name: str, request: Request) -> Iterator[Documents]:
    """From each visible sheet that has the column."""
    openpyxl = import_extra("openpyxl", "xlsx", f"{name}, an Excel workbook,")
    try:
        _require_within_limits(file, name, request)
        with warnings.catch_warnings(action="ignore"):  # of styles and other parts that are not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            columns, has_field = list[str](), False
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                rows = _rows(sheet, openpyxl)
                early = list(islice(rows, MOST_TITLE_ROWS + 1))
                if (place := header_place(early, request.field)) is None:
                    columns += likely_columns(early)
                    continue
                has_field, header = True, early[place]
                table = Table(header, name, Form.WORKBOOK, request)
                yield table.documents([], [])
                # A cell under no heading is a note in the margin, and cannot be part of the text as it can in CSV.
                cells = (row[: len(header)] for row in chain(early[place + 1 :], rows))
                for batch in batches(cells, lambda row: sum(map(len, row))):
                    yield table.documents(batch, count())
            if not has_field:
                raise needs_field(name, Form.WORKBOOK, columns, request.field)
    except (TallygramError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"{name} is a damaged Excel workbook ({error}). Save it again, or as CSV") from error


def _rows(sheet: Any, openpyxl: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record wrong ones, which would cut rows off
    unescape = openpyxl.utils.escape.unescape
    for number, row in enumerate(sheet.iter_rows(values_only=True)):
        if number >= _MOST_ROWS:
            raise ValueError(f"a sheet has over {_MOST_ROWS:,} rows")
        yield ["" if cell is None or cell in _ERROR_VALUES else unescape(str(cell)) for cell in row]


def _require_within_limits(file: IO[bytes], name: str, request: Request) -> None:
    """A small archive can unpack to any size. Python's reader stops at the sizes that the archive declares."""
    with zipfile.ZipFile(file) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
        if (size := sum(part.file_size for part in archive.infolist())) > MOST_UNPACKED_BYTES:
            raise InputError(
                f"{name} unpacks to {size_text(size)}, past the limit of {size_text(MOST_UNPACKED_BYTES)} for a "
                "workbook. Save it as CSV"
            )
        held = sum(
            part.file_size * (1 if "worksheets/" in part.filename else _STRING_BYTES_PER_XML_BYTE) for part in parts
        )
        if held > request.memory:
            raise InputError(
                f"{name} takes up to {size_text(held)} to read, which does not fit the memory budget. "
                f"Save it as CSV, or raise {option('memory')}"
            )
        for part in parts:
            with archive.open(part) as xml:
                _require_shallow(xml, name)


def _require_shallow(xml: IO[bytes], name: str) -> None:
    depth = 0

    def enter(*_: object) -> None:
        nonlocal depth
        if (depth := depth + 1) > MOST_XML_DEPTH:
            raise InputError(
                f"{name} is nested past the limit of {MOST_XML_DEPTH} levels for a workbook. Save it as CSV"
            )

    def leave(_: object) -> None:
        nonlocal depth
        depth -= 1

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = enter, leave
    parser.ParseFile(xml)
