"""Finding the header of a table among its first rows, and with it the delimiter of a CSV or TSV file."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from tallygram.io.decoding import Decoding
from tallygram.runtime.errors import InputError, option
from tallygram.text.sources.delimited import ONE_COLUMN, Dialect, Row
from tallygram.text.sources.documents import matching_places

MOST_TITLE_ROWS = 20  # above the header
SAMPLE_ROWS = 2 * MOST_TITLE_ROWS  # enough to hold the titles, the header and some records

Sample = list[tuple[int, Row]]  # the first rows of a table, each with the line on which it starts


@dataclass(frozen=True)
class Header:
    """A row that names the field, and so may be the header."""

    cells: Row
    delimiter: str
    line: int
    follows_blank_row: bool
    widths_below: list[int]  # of the sample's later rows

    @property
    def fit(self) -> float:
        """The fraction of the later rows that are as wide as this one. Any lines fit a single column."""
        if len(self.cells) == 1 or not self.widths_below:
            return 1
        return self.widths_below.count(len(self.cells)) / len(self.widths_below)


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _are_titles(above: Sequence[Row], header: Row) -> bool:
    """A title is narrower than the header. One that is not must stand alone, with a blank row before the header."""
    last = max(index for index, cell in enumerate(header) if cell.strip())
    is_wide = [_filled(row) >= max(2, _filled(header)) or _filled(row[last : last + 1]) > 0 for row in above]
    return not any(is_wide) or not (_filled(above[-1]) or any(map(all, pairwise(is_wide))))


def _possible_headers(samples: dict[str, Sample], field: str, may_have_titles: bool) -> list[Header]:
    """In order of their lines. A row is none if the rows down to it make a table under another delimiter."""
    found = []
    for delimiter, sample in samples.items():
        rows = [row for _, row in sample]
        for index, (line, row) in enumerate(sample[: 1 + MOST_TITLE_ROWS * may_have_titles]):
            if not (_filled(row) and matching_places(row, field) and _are_titles(rows[:index], row)):
                continue
            follows_blank_row = index > 0 and not _filled(rows[index - 1])
            header = Header(row, delimiter, line, follows_blank_row, [len(each) for each in rows[index + 1 :] if each])
            others = (other for other in samples.values() if other is not sample)
            if not any(rows[:index]) or not (header.fit < 0.5 or any(_is_table(other, line) for other in others)):
                found.append(header)
    return sorted(found, key=lambda header: header.line)


def _is_table(sample: Sample, last_line: int) -> bool:
    widths = [len(row) for line, row in sample if row and line <= last_line]
    return bool(widths) and min(widths) == max(widths) > 1


def find_header(samples: dict[str, Sample], name: str, decoding: Decoding, suffix: str = "") -> Header | None:
    """The first row that names the field. `samples` has the first rows as each possible delimiter splits them."""
    found = _possible_headers(samples, decoding.fields[0], not decoding.header_line) if decoding.fields else []
    if not (found := [each for each in found if each.fit >= 0.5] or found):
        return None
    first = found[0]
    if _filled(first.cells) == 1:  # it may be a title that happens to be the field's name
        tables = (each for each in found if _filled(each.cells) > 1 and each.fit == 1 and len(each.widths_below) > 1)
        table = next(tables, first)
        if table.line > first.line and not table.follows_blank_row:
            raise InputError(
                f"{name}: the header may be line {first.line}, or else that is a title and the header is line "
                f"{table.line}. Give {option('header_line', first.line)} or {option('header_line', table.line)}"
            )
        first = table
    usual_delimiter = {"csv": ",", "tsv": "\t"}.get(suffix)

    def merit(header: Header) -> tuple[bool, float, bool]:
        return len(header.cells) > 1, header.fit, header.delimiter == usual_delimiter

    best, *rivals = sorted((each for each in found if each.line == first.line), key=merit, reverse=True)
    if rivals and len(best.cells) > 1 and merit(rivals[0]) == merit(best):
        raise InputError(
            f"{name}: both {best.delimiter!r} and {rivals[0].delimiter!r} split it into a table that has the "
            f"column {decoding.fields[0]!r}. Give the right one with {option('delimiter')}"
        )
    return best


def samples_of(head: str, decoding: Decoding) -> dict[str, Sample]:
    """The first rows of a file that starts with `head`, under each delimiter that it may have."""
    skipped = (decoding.header_line or 1) - 1
    lines = io.StringIO(head).readlines()[skipped:]
    declared = re.match(r"sep=(.)\n", head)  # a line that Excel understands
    samples: dict[str, Sample] = {}
    for delimiter in decoding.delimiter or (declared[1] if declared else ",;\t|"):
        reader = Dialect(delimiter, decoding.quoting).reader(lines, strict=False)
        samples[delimiter], line = [], skipped + 1
        for row in islice(reader, SAMPLE_ROWS):
            samples[delimiter].append((line, [] if declared and line == 1 else row))
            line = skipped + reader.line_num + 1
    return samples


def dialect_of(header: Header, head: str, decoding: Decoding) -> Dialect:
    """A header that is quoted settles the quoting."""
    delimiter = header.delimiter if len(header.cells) > 1 else ONE_COLUMN
    is_quoted = '"' in head.split("\n")[header.line - 1] and not any('"' in cell for cell in header.cells)
    is_spaced = delimiter in ",;|" and all(cell.startswith(" ") for cell in header.cells[1:])
    return Dialect(delimiter, decoding.quoting or ("csv" if is_quoted else None), is_spaced)


def likely_columns(samples: dict[str, Sample]) -> Row:
    """For a message: the first row of the usual width that fills its cells, apart from one for an index."""
    tables = [[row for _, row in sample if row] for sample in samples.values()]
    usual = [(*widths, rows) for rows in tables for widths in Counter(map(len, rows)).most_common(1)]
    width, _, rows = max(usual, key=lambda each: (each[0] > 1, each[1]), default=(0, 0, []))
    header = max(rows, key=lambda row: (len(row) == width, min(_filled(row), max(1, width - 1))), default=[])
    return [cell for cell in header if cell.strip()]
