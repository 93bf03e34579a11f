"""Rewriting other people's count files as plain rows of an n-gram and its count, with every line in its place.

A file's layout is settled from its first rows, and then holds for all of it. A file with no heading is read as SRILM
reads it, so its quotes are parts of words. Where the first rows allow a second reading, the error names both.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from tallygram.io.kinds import BOOKS_ROW
from tallygram.runtime.errors import InputError, counted, quoted, warn

_SAMPLE_LINES = 100
_HEADING = re.compile(rb'\A\s*?^(\d+|.*[ \t]"?(count|freq|frequency)s?"?)[ \t]*$', re.MULTILINE | re.IGNORECASE)
_ROW_NUMBER_HEADING = re.compile(rb"|#|rank|index|id|no\.?|row|unnamed: 0", re.IGNORECASE)
_WORD_HEADING = re.compile(rb"(w|word|token|gram)[ _]?\d+|(first|second|third)([ _]word)?", re.IGNORECASE)
_ROW_NUMBER = re.compile(rb"^ *\d+[ \t]", re.MULTILINE)
_UNNUMBERED_ROW = re.compile(rb"^(?! *\d+[ \t]|[ \t]*$)", re.MULTILINE)
_HASH_LINE = re.compile(rb"^##.*", re.MULTILINE)
_FINAL_COUNT = re.compile(rb"([ \t]+)\d[\d.]*(?:[eE]\+?\d+)?[ \t]*$")
_TWO_NUMBERS = re.compile(rb"\t[-+]?[\d.,]+([eE][-+]?\d+)?%?\t[\d.]+\s*$")
_SPACE_IN_LAST_CELL = re.compile(rb"\t *+\S++ ++\S[^\t\n]*+$", re.MULTILINE)
_THREE_CELLS = re.compile(rb"\t[^\t\n]*+\t *\S")
_DOTTED_THOUSANDS = re.compile(rb"[ \t]\d{1,3}\.000\s*$")
_MARK_BEFORE_COUNT = re.compile(rb"([,;:|]) +\d+\s*$")
_CELL_WITH_QUOTE = re.compile(rb'(?<![^\t\n])[^\t\n"]*+"[^\t\n]*')
_QUOTED_CELL = re.compile(rb'"((?:[^"]|"")*+)"')
_BOOKS_TAG = re.compile(rb"_(NOUN|VERB|ADJ|ADV|PRON|DET|ADP|NUM|CONJ|PRT|X|ROOT|\.)_?( |$)")


def plain_rows(name: str, blocks: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Comments, a heading and a leading number of rows become blank lines. Google Books rows lose their years."""
    file = _CountFile(name)
    for first_line, lines in blocks:
        yield first_line, file.rewritten(first_line, lines)
    if file.tagged_rows:
        rows = counted(file.tagged_rows, "row")
        warn(f"left out {rows} of {name} with part-of-speech tags, which count the same words again")


class _CountFile:
    """The layout of one file, and the rewriting of its blocks in their order."""

    def __init__(self, name: str) -> None:
        self.tagged_rows = 0
        self._name = name
        self._has_tabs: bool | None = None  # whether a tab comes before each count; None until the first row
        self._heading: list[bytes] | None = None  # its cells, if any; None until the first line that is no comment
        self._is_from_books: bool | None = None  # None until the first row
        self._is_quoted: bool | None = False  # None in a table under a heading, until its first quote
        self._is_numbered = False  # whether each row starts with its rank or index

    def rewritten(self, first_line: int, lines: bytes) -> bytes:
        if self._has_tabs is None and (rows := _first_rows(_HASH_LINE.sub(b"", lines))):
            self._has_tabs = b"\t" in rows[-1]
        if _may_have_comments(lines):
            lines = self._without_comments(first_line, lines)
        if self._heading is None and lines.strip():
            lines = self._without_heading(lines)
        if self._is_quoted is not False and b'"' in lines:
            lines = self._without_quotes(first_line, lines)
        if self._is_numbered:
            lines = self._without_row_numbers(first_line, lines)
        is_first_block = self._is_from_books is None
        if is_first_block and (rows := _first_rows(lines)):
            self._is_from_books = all(map(BOOKS_ROW.fullmatch, rows))
            if not self._is_from_books:
                self._require_one_reading(rows)
        if self._is_from_books:
            lines, tagged_rows = _without_years(self._name, first_line, lines)
            self.tagged_rows += tagged_rows
        elif self._has_tabs:
            self._require_whole_cells(first_line, lines, is_first_block)
        return lines

    def _without_comments(self, first_line: int, lines: bytes) -> bytes:
        """SRILM's comments start with ##, but so do word pieces and Markdown's headings. Those end in a count."""

        def row_or_nothing(line: re.Match[bytes]) -> bytes:
            if not (count := _FINAL_COUNT.search(line[0])):
                return b""
            if b"\t" in count[1] or re.match(rb"##[^\s#]", line[0]):
                return line[0]
            if self._has_tabs is False:
                problem = "may be a comment or a row. Remove it if it is a comment, or else put a tab before its count"
                raise self._error(first_line, lines, line.start(), problem)
            return b""

        return _HASH_LINE.sub(row_or_nothing, lines)

    def _without_heading(self, lines: bytes) -> bytes:
        """Notes what a heading says of the columns."""
        self._heading = []
        if not (match := _HEADING.match(lines)):
            return lines
        heading, has_tabs = match[1], b"\t" in match[1]
        if has_tabs:
            self._is_quoted = True if heading.endswith(b'"') else None
        self._heading = [cell.strip(b' "') for cell in heading.split(b"\t" if has_tabs else None)]
        self._is_numbered = len(self._heading) > 2 and bool(_ROW_NUMBER_HEADING.fullmatch(self._heading[0]))
        word_columns = self._heading[int(self._is_numbered) : -1]
        if has_tabs and len(word_columns) > 1 and not all(map(_WORD_HEADING.fullmatch, word_columns)):
            raise InputError(
                f"{self._name} has the heading {quoted(heading)}, whose columns may be the words of an n-gram, or an "
                "n-gram and other facts. Remove the heading if all are words, or else keep only the n-gram and count"
            )
        return b"\n" * match[0].count(b"\n") + lines[match.end() :]

    def _without_quotes(self, first_line: int, lines: bytes) -> bytes:
        """`ngrams`, pandas and spreadsheets enclose a cell that holds a quote in quotes, and write that one twice."""
        if self._is_quoted is None:
            self._is_quoted = all(map(_is_quoted_for_a_reason, _CELL_WITH_QUOTE.findall(lines)))

        def unquoted(cell: re.Match[bytes]) -> bytes:
            if not (inside := _QUOTED_CELL.fullmatch(cell[0])):
                raise self._error(
                    first_line,
                    lines,
                    cell.start(),
                    "has a quote that is part of a word, but in earlier lines quotes enclose cells. Remove the heading "
                    "if all quotes are parts of words; or else put this cell in quotes, and write its own quotes twice",
                )
            return inside[1].replace(b'""', b'"')

        return _CELL_WITH_QUOTE.sub(unquoted, lines) if self._is_quoted else lines

    def _without_row_numbers(self, first_line: int, lines: bytes) -> bytes:
        if match := _UNNUMBERED_ROW.search(lines):
            raise self._error(first_line, lines, match.start(), "does not start with a row number, as the heading says")
        return _ROW_NUMBER.sub(b"", lines)

    def _require_one_reading(self, rows: list[bytes]) -> None:
        """All that comes before a row's last number is read as words, so refuse rows where that may be a mistake."""
        marks = {match and match[1] for match in map(_MARK_BEFORE_COUNT.search, rows)}
        dotted = list(filter(_DOTTED_THOUSANDS.search, rows))
        example = rows[0]
        if len(rows) > 1 and all(map(_TWO_NUMBERS.search, rows)):
            problem = "with more than one number. Keep only the n-gram and its count, with spaces between its words"
        elif not self._is_numbered and _may_start_with_row_numbers(rows) and not self._names_each_word():
            problem = (
                "whose first number may be a rank or the first word of an n-gram. If it is a rank, remove that column "
                "or add the heading 'rank<TAB>ngram<TAB>count'. If it is a word, put spaces between the words and a "
                "tab before the count"
            )
        elif len(rows) > 1 and len(marks) == 1 and None not in marks:
            problem = (
                "where the mark before the count may separate two columns or end a word. "
                "Put a tab before the count: in place of the mark if it separates columns, and else after it"
            )
        elif dotted and any(row.split()[-1].isdigit() for row in rows):
            example = dotted[0]
            problem = "where the point may separate thousands or decimals. Write each count with digits alone"
        else:
            if len(rows) > 2 and not self._is_quoted and all(re.match(rb'"[^"]+"[ \t]+\d+\s*$', row) for row in rows):
                warn(
                    f"the n-grams of {self._name} are in quotes, which are read as parts of their words. "
                    """If they only enclose the cells, start the file with the heading '"ngram"<TAB>"count"'"""
                )
            return
        raise InputError(f"{self._name} has rows such as {quoted(example)}, {problem}")

    def _require_whole_cells(self, first_line: int, lines: bytes, is_first_block: bool) -> None:
        """Refuses rows in which part of another cell would pass for a word.

        Patterns are slow beside the parser, so the later blocks of a file with no heading get only a quick look.
        """
        is_searched = is_first_block or self._heading or _may_have_spaced_thousands(lines)
        if is_searched and (match := _SPACE_IN_LAST_CELL.search(lines)):
            problem = "has a word or more than one number after its last tab. Write its count alone, with no spaces"
            raise self._error(first_line, lines, match.start(), problem)
        has_two_columns = len(self._heading or ()) == 2 + self._is_numbered
        if has_two_columns and (match := _THREE_CELLS.search(lines)):
            problem = "has more cells than the heading. Put spaces between the words of an n-gram, and no other column"
            raise self._error(first_line, lines, match.start(), problem)

    def _names_each_word(self) -> bool:
        return bool(self._heading and len(self._heading) > 2 and _WORD_HEADING.fullmatch(self._heading[0]))

    def _error(self, first_line: int, lines: bytes, offset: int, problem: str) -> InputError:
        """An error for the line that holds this offset of a block."""
        index = lines.count(b"\n", 0, offset)
        line = lines.split(b"\n", index + 1)[index]
        return InputError(f"{self._name}, line {first_line + index}: {quoted(line)} {problem}")


def _first_rows(lines: bytes) -> list[bytes]:
    return [line for line in lines.lstrip(b"\n").split(b"\n", _SAMPLE_LINES)[:-1] if line.strip()]


def _may_have_comments(lines: bytes) -> bool:
    """Whether a line starts with #. Searching the bytes for two of them would take ten times as long."""
    data = np.frombuffer(lines, np.uint8)
    before = data[np.flatnonzero(data == ord("#")) - 1]  # for the first byte that is the last, a line feed
    return bool((before == ord("\n")).any())


def _may_have_spaced_thousands(lines: bytes) -> bool:
    """Whether a line ends in a space and then three bytes with no tab among them. This is quicker than a pattern."""
    data = np.frombuffer(lines, np.uint8)
    ends = np.flatnonzero((data[4:] == ord("\n")) & (data[:-4] == ord(" ")))
    return bool((data[ends + 2] != ord("\t")).any())


def _is_quoted_for_a_reason(cell: bytes) -> bool:
    """Under a heading with no quotes, a program quotes only what needs it. So `"hi"` there is a word with quotes."""
    inside = _QUOTED_CELL.fullmatch(cell)
    return bool(inside and re.search(rb'[",;]', inside[1]))


def _may_start_with_row_numbers(rows: list[bytes]) -> bool:
    """Whether each row starts with a number that is set apart as its count is, and these look like ranks or indexes."""
    has_tabs = all(b"\t" in row for row in rows)
    table = [row.strip().split(b"\t" if has_tabs else None) for row in rows]
    if not all(len(cells) > 2 and re.fullmatch(rb"\d{1,18}\.? *", cells[0]) for cells in table):
        return False
    numbers = [int(cells[0].rstrip(b". ")) for cells in table]
    # Ties share a rank, and the next rank is then either one higher or the row's own number.
    are_ranks = numbers[0] <= 1 and all(
        later in (earlier, earlier + 1, index + 2) for index, (earlier, later) in enumerate(pairwise(numbers))
    )
    are_distinct = len(set(numbers)) == len(numbers)
    has_word = not all(cell.isdigit() for cells in table for cell in cells[1:-1])
    if not has_tabs:
        return are_ranks and are_distinct and has_word and len(rows) > 1
    ties_share_counts = all(one[-1] == other[-1] for one, other in pairwise(table) if one[0] == other[0])
    return are_distinct or (are_ranks and ties_share_counts)


def _without_years(name: str, first_line: int, lines: bytes) -> tuple[bytes, int]:
    """Each n-gram's years are added up, on the first of its lines. Also returns how many tagged rows were left out."""
    rows = lines.split(b"\n")
    totals: dict[bytes, list[int]] = {}  # the place and the count of each n-gram
    tagged = 0
    for place, row in enumerate(rows):
        if not row.strip():
            continue
        if not (match := BOOKS_ROW.fullmatch(row)):
            raise InputError(
                f"{name}, line {first_line + place}: {quoted(row)} is not a Google Books row, as the first lines are: "
                "an n-gram, a year and counts, with tabs between"
            )
        rows[place] = b""
        if _BOOKS_TAG.search(match[1]):
            tagged += 1
        else:
            count = int(match[2]) if match[2] else sum(int(year.split(b",")[1]) for year in match[3].split())
            totals.setdefault(match[1], [place, 0])[1] += count
    for ngram, (place, count) in totals.items():
        rows[place] = b"%b\t%d" % (ngram.replace(b"_START_", b"<s>").replace(b"_END_", b"</s>"), count)
    return b"\n".join(rows), tagged
