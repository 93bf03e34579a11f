"""Counts as text, one n-gram and its count a line: SRILM's count files, and the Google Web 1T layout."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tallygram.formats.row_text import RowPrinter
from tallygram.io.files import PathName
from tallygram.io.output import Writer
from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.rows import Rows
from tallygram.ngrams.trie import MAX_ORDER
from tallygram.runtime import progress
from tallygram.runtime.arrays import GrowingArray, Integers, WordIds
from tallygram.runtime.errors import InputError, either, quoted
from tallygram.text.vocabulary import unpack
from tallygram.text.word_table import WordTable

_COUNT = re.compile(rb"(\d{1,18})(\.0*)?")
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

    def add_file(self, name: str, blocks: Iterable[tuple[int, bytes]]) -> None:
        for first_line, lines in blocks:
            self._add(name, first_line, lines)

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
                f"then a whole number. If the file is text to count, give it {either('without --counts', 'to `count`')}"
            )
        for order in np.unique(orders).tolist():
            self._orders[name].add(order)
            here = (orders == order) & ((counts > 0) | (order == 1))
            words = self._words.setdefault(order, GrowingArray(np.int32, item_shape=(order,)))
            words.append(ids[ends[here][:, None] + np.arange(-order, 0)])
            self._counts[order].append(counts[here])

    def _counts_spelt(self, ids: WordIds) -> Integers:
        values, (text, offsets) = self._values.array, self._table.columns()
        for new in np.unique(ids[values[ids] == _NOT_READ]):
            match = _COUNT.fullmatch(text[offsets[new] : offsets[new + 1]].tobytes())
            values[new] = int(match[1]) if match else _NOT_A_COUNT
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
    with progress.stage("Writing counts", sum(counts.trie.sizes)) as advance:
        for order in range(1, counts.order + 1):
            printer.write_order(order, out, advance)
