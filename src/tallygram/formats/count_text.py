"""Counts as text, one n-gram and its count a line: SRILM's count files, Google Books and the Web 1T layout."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from tallygram.formats.count_dialects import plain_rows
from tallygram.formats.row_text import RowPrinter
from tallygram.io.files import PathName
from tallygram.io.output import Writer
from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.rows import Rows
from tallygram.ngrams.trie import MAX_ORDER
from tallygram.runtime import progress
from tallygram.runtime.arrays import GrowingArray, Integers, WordIds
from tallygram.runtime.errors import InputError, either, quoted, warn
from tallygram.text.vocabulary import unpack
from tallygram.text.word_table import WordTable

_COUNT = re.compile(rb"\d{1,18}(\.\d{0,18})?([eE]\+?\d{1,2})?")
_COUNT_LIMIT = 10**18
_TOTALS = (b"Total", b"TOTAL", b"total", b"Total:", b"TOTAL:", b"total:")
_NOT_A_COUNT, _NOT_READ = -1, -2


@dataclass
class ListedCounts:
    """N-grams as a file or a table lists them: in any order, perhaps repeated, and with ids that index `words`."""

    words: list[str]
    by_order: dict[int, Rows]
    is_from_files: bool = False


class CountTextReader:
    """Collects the lines of any number of files."""

    def __init__(self) -> None:
        self._table = WordTable()  # takes the counts too, as few of them are distinct
        self._values = GrowingArray(np.int64)  # for each id, the count that it spells
        self._words: dict[int, GrowingArray[np.int32]] = {}  # by order
        self._counts: dict[int, GrowingArray[np.int64]] = defaultdict(lambda: GrowingArray(np.int64))
        self._orders: dict[str, set[int]] = defaultdict(set)  # of each file
        # Of the current file: the sum and number of its rows, and the word and count of those that may be its total.
        self._sum, self._rows, self._totals = 0.0, 0, list[tuple[int, int]]()

    def add_file(self, name: str, blocks: Iterable[tuple[int, bytes]]) -> None:
        self._sum, self._rows, self._totals = 0.0, 0, []
        for first_line, lines in plain_rows(name, blocks):
            self._add(name, first_line, lines)
        for word, count in self._totals:
            if self._rows > 2 and 2 * count == self._sum:
                warn(f"left out the row of {name} that gives the total of the others, {count:,}")
            else:
                self._append(name, np.array([[word]], np.int32), np.array([count]))

    def _add(self, name: str, first_line: int, lines: bytes) -> None:
        ids, lengths = self._table.split_lines(lines)
        self._values.append(np.full(self._table.size - self._values.size, _NOT_READ))
        filled = np.flatnonzero(lengths)
        ends, orders = np.cumsum(lengths)[filled] - 1, lengths[filled] - 1
        counts = self._counts_spelt(ids[ends])
        if (bad := filled[(counts < 0) | (orders < 1) | (orders > MAX_ORDER)]).size:
            line = lines.split(b"\n")[bad[0]]
            raise InputError(
                f"{name}, line {first_line + bad[0]}: {quoted(line)} is not an n-gram of up to {MAX_ORDER} words and "
                "then a whole number, with white space between and no commas in the number. "
                f"If the file is text to count, give it {either('without --counts', 'to `count`')}"
            )
        self._sum, self._rows = self._sum + counts.sum(dtype=np.float64), self._rows + len(counts)
        may_be_total = (orders == 1) & np.isin(ids[ends - 1], list(map(self._table.id, _TOTALS)))
        self._totals += zip(ids[ends - 1][may_be_total].tolist(), counts[may_be_total].tolist(), strict=True)
        for order in np.unique(orders[~may_be_total]).tolist():
            here = (orders == order) & ((counts > 0) | (order == 1)) & ~may_be_total
            self._append(name, ids[ends[here][:, None] + np.arange(-order, 0)], counts[here])

    def _append(self, name: str, ngrams: WordIds, counts: Integers) -> None:
        order = ngrams.shape[1]
        self._orders[name].add(order)
        self._words.setdefault(order, GrowingArray(np.int32, item_shape=(order,))).append(ngrams)
        self._counts[order].append(counts)

    def _counts_spelt(self, ids: WordIds) -> Integers:
        values, (text, offsets) = self._values.array, self._table.columns()
        for new in np.unique(ids[values[ids] == _NOT_READ]):
            values[new] = _count_of(text[offsets[new] : offsets[new + 1]].tobytes())
        return values[ids]

    def top_orders(self) -> list[int]:
        """How far each set of counts goes. Files may be parts of one set, until they list a unigram a second time."""
        unigrams = self._words[1].array if 1 in self._words else np.empty(0, np.int32)
        if len(np.unique(unigrams)) == len(unigrams):
            return sorted(self._words)[-1:]
        continued = {min(orders) - 1 for orders in self._orders.values()}  # by a file that starts one order higher
        return sorted({max(orders) for orders in self._orders.values() if 1 in orders} - continued | {max(self._words)})

    def take(self) -> ListedCounts:
        by_order = {order: Rows(words.take(), self._counts[order].take()) for order, words in self._words.items()}
        return ListedCounts([word.decode() for word in unpack(*self._table.columns())], by_order, is_from_files=True)


def _count_of(spelling: bytes) -> int:
    """R and awk write a million as 1e+06."""
    if not _COUNT.fullmatch(spelling):
        return _NOT_A_COUNT
    value = int(spelling) if spelling.isdigit() else Fraction(spelling.decode())
    return int(value) if value.denominator == 1 and value < _COUNT_LIMIT else _NOT_A_COUNT


def web_1t_files(folder: PathName) -> list[PathName]:
    """The n-gram files of a folder in that layout, without its indexes and its second copy of the words."""
    root = next((path for path in (Path(folder), Path(folder, "data")) if (path / "1gms").is_dir()), None)
    if root is None:
        return []
    files = sorted(path for path in root.glob("*gms/*") if re.fullmatch(r"(\d+gm-\d+|vocab)(\.\w+)?", path.name))
    if any(path.name.startswith("1gm-") for path in files):
        files = [path for path in files if not path.name.startswith("vocab")]
    # A file may be there both packed and unpacked.
    return list({path.with_suffix(""): path for path in files}.values())


def write_count_text(counts: CountTrie, out: Writer) -> None:
    printer = RowPrinter(counts, "a count file")
    first = min(bisect_left(counts.vocabulary, "##"), len(counts.vocabulary) - 1)
    if counts.vocabulary[first].startswith("##"):
        warn(
            f"SRILM takes rows that start with ##, such as that of {quoted(counts.vocabulary[first])}, for comments. "
            "tallygram reads them back"
        )
    with progress.stage("Writing counts", sum(counts.trie.sizes)) as advance:
        for order in range(1, counts.order + 1):
            printer.write_order(order, out, advance)
