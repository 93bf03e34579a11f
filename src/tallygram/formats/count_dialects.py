"""Rewriting other people's count files as plain rows of an n-gram and its count, with every line in its place."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from tallygram.io.kinds import BOOKS_ROW
from tallygram.runtime.errors import InputError, counted, quoted, warn

# SRILM's comments start with ##, but so do word pieces. Those are followed by a count.
_COMMENT = re.compile(rb"^##(?!.*\t\d+$|[^\s#].* \d+$).*", re.MULTILINE)
_HEADING = re.compile(rb"\A\s*?^(\d+|.*[ \t](count|freq|frequency)s?)[ \t]*$", re.MULTILINE | re.IGNORECASE)
_BOOKS_TAG = re.compile(rb"_(NOUN|VERB|ADJ|ADV|PRON|DET|ADP|NUM|CONJ|PRT|X|ROOT|\.)_?( |$)")
_TWO_NUMBERS = re.compile(rb"\t[\d.]+\t[\d.]+\s*$")
_SPACED_THOUSANDS = re.compile(rb"\t\d{1,3}( \d{3})+\s*$")
_SAMPLE_LINES = 100


def plain_rows(name: str, blocks: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Comments, a heading and a leading number of rows become blank lines. Google Books rows lose their years."""
    is_from_books, tagged = None, 0
    for first_line, lines in blocks:
        if _may_have_comments(lines):
            lines = _COMMENT.sub(b"", lines)
        if is_from_books is None and lines.strip():
            lines = _HEADING.sub(lambda match: b"\n" * match[0].count(b"\n"), lines)
            sample = [line for line in lines.split(b"\n", _SAMPLE_LINES)[:-1] if line.strip()]
            is_from_books = all(map(BOOKS_ROW.fullmatch, sample)) if sample else None
            if not is_from_books:
                _require_one_number(name, sample)
        if is_from_books:
            lines, left_out = _without_years(name, first_line, lines)
            tagged += left_out
        yield first_line, lines
    if tagged:
        warn(f"left out {counted(tagged, 'row')} of {name} with part-of-speech tags, which count the same words again")


def _may_have_comments(lines: bytes) -> bool:
    """Whether a line starts with #. Searching the bytes for two of them would take ten times as long."""
    data = np.frombuffer(lines, np.uint8)
    before = data[np.flatnonzero(data == ord("#")) - 1]  # for the first byte that is the last, a line feed
    return bool((before == ord("\n")).any())


def _require_one_number(name: str, sample: list[bytes]) -> None:
    """Otherwise all but the last would pass for words of the n-gram."""
    in_columns = [line for line in sample if _TWO_NUMBERS.search(line)]
    odd = in_columns if len(in_columns) == len(sample) > 1 else list(filter(_SPACED_THOUSANDS.search, sample))
    if odd:
        raise InputError(
            f"{name} has rows such as {quoted(odd[0])}, with more than one number. "
            "Keep only the n-gram and its count, written with no spaces in it"
        )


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
