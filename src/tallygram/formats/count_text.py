"""Counts as text, one n-gram and its count a line: SRILM's count files, and the Google Web 1T layout."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tallygram.formats._print import print_rows
from tallygram.formats.arpa_write import spellings
from tallygram.io.files import PathName
from tallygram.io.output import Writer
from tallygram.ngrams.layout import CountColumns
from tallygram.ngrams.trie import MAX_ORDER
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import GrowingArray, Integers, WordIds
from tallygram.runtime.errors import InputError, quoted
from tallygram.runtime.parallel import blocks
from tallygram.text.vocabulary import unpack
from tallygram.text.word_table import WordTable

_COUNT = re.compile(rb"(\d{1,18})(\.0*)?")
_NOT_A_COUNT, _NOT_READ = -1, -2


@dataclass
class CountRows:
    """N-grams in any order, perhaps repeated, with ids that index `words`."""

    words: list[str]
    by_order: dict[int, tuple[list[WordIds], Integers]]  # one array of words for each place, and the counts
    is_from_files: bool = False


class CountTextReader:
    """Collects the lines of any number of files."""

    def __init__(self) -> None:
        self._table = WordTable()  # takes the counts too, as few of them are distinct
        self._values = GrowingArray(np.int64)  # for each id, the count that it spells
        self._words: dict[int, list[GrowingArray[np.int32]]] = {}
        self._counts: dict[int, GrowingArray[np.int64]] = defaultdict(lambda: GrowingArray(np.int64))
        self._orders: dict[str, set[int]] = defaultdict(set)  # of each file

    def add(self, name: str, first_line: int, lines: bytes) -> None:
        ids, lengths = self._table.split_lines(lines)
        self._values.append(np.full(self._table.size - self._values.size, _NOT_READ))
        filled = np.flatnonzero(lengths)
        ends, orders = np.cumsum(lengths)[filled] - 1, lengths[filled] - 1
        counts = self._counts_spelt(ids[ends])
        if (bad := filled[(counts < 0) | (orders < 1) | (orders > MAX_ORDER)]).size:
            line = lines.split(b"\n")[bad[0]]
            raise InputError(
                f"{name}, line {first_line + bad[0]}: {quoted(line)} is not an n-gram of up to {MAX_ORDER} words and "
                "then a whole number. If the file is text to count, give it without --counts"
            )
        for order in np.unique(orders).tolist():
            self._orders[name].add(order)
            here = (orders == order) & ((counts > 0) | (order == 1))
            columns = self._words.setdefault(order, [GrowingArray(np.int32) for _ in range(order)])
            for place, column in enumerate(columns):
                column.append(ids[ends[here] - order + place])
            self._counts[order].append(counts[here])

    def _counts_spelt(self, ids: WordIds) -> Integers:
        values, (text, offsets) = self._values.array, self._table.columns()
        for new in np.unique(ids[values[ids] == _NOT_READ]):
            match = _COUNT.fullmatch(text[offsets[new] : offsets[new + 1]].tobytes())
            values[new] = int(match[1]) if match else _NOT_A_COUNT
        return values[ids]

    def top_orders(self) -> list[int]:
        """How far each set of counts goes. Files may be parts of one set, until they list a unigram a second time."""
        unigrams = self._words[1][0].array if 1 in self._words else np.empty(0, np.int32)
        if len(np.unique(unigrams)) == len(unigrams):
            return sorted(self._words)[-1:]
        continued = {min(orders) - 1 for orders in self._orders.values()}  # by a file that starts one order higher
        return sorted({max(orders) for orders in self._orders.values() if 1 in orders} - continued | {max(self._words)})

    def rows(self) -> CountRows:
        words = [word.decode() for word in unpack(*self._table.columns())]
        return CountRows(
            words,
            {
                order: ([column.take() for column in columns], self._counts[order].take())
                for order, columns in self._words.items()
            },
            is_from_files=True,
        )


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


def write_count_text(counts: CountColumns, out: Writer) -> None:
    text, offsets = spellings(counts.vocabulary, counts.unk, "a count file")

    def lines(task: tuple[int, slice]) -> tuple[int, np.ndarray]:
        order, rows = task
        column = counts.columns[order - 1][rows].astype(np.int64)
        seen = (column > 0) | (order == 1)  # a word of the vocabulary stays, even if unseen
        words = np.ascontiguousarray(counts.trie.ngrams(order, rows)[:, seen])
        return len(column), print_rows(words, text, offsets, counts=column[seen])

    tasks = [(order, rows) for order, size in enumerate(counts.trie.sizes, 1) for rows in blocks(size, divisor=order)]
    with progress.stage("Writing counts", sum(counts.trie.sizes)) as advance:
        for rows, data in parallel.stream(lines, tasks):
            out.write(data)
            advance(rows)
