"""Reading counts from files of any of their formats, and adding them up."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tallygram.counting.counts import Counts
from tallygram.counting.from_rows import counts_from_list
from tallygram.formats.count_text.count_lines import CountList, CountParser, web_1t_files
from tallygram.formats.native.own_files import read_counts_file
from tallygram.formats.settings_file import SUFFIX, SettingsFile
from tallygram.io import files
from tallygram.io.decoding import Decoding
from tallygram.io.files import PathName
from tallygram.io.kinds import Kind
from tallygram.io.listing import list_data
from tallygram.io.opening import Input, open_input
from tallygram.io.run_files import Inputs
from tallygram.ngrams.layout import resting_bytes
from tallygram.ngrams.rows import Rows
from tallygram.ngrams.settings import CountSettings
from tallygram.ngrams.storage.store import Store, open_store
from tallygram.runtime import parallel, progress
from tallygram.runtime.budget import Budget
from tallygram.runtime.errors import UsageError, option
from tallygram.runtime.progress import Advance
from tallygram.runtime.resources import Resources
from tallygram.text.tokenizing.tokenizer import common_tokenizer
from tallygram.text.words.packed_words import PackedWords

# Of the free budget: for rows that are waiting to be sorted, and for a counts file to be read whole.
_UNSORTED_SHARE = _HELD_SHARE = 0.2
_READ_BYTES = 1 << 22


def count_files(paths: Iterable[PathName]) -> list[PathName]:
    """The files that these files and folders stand for."""
    return [
        file
        for path in paths
        for file in (os.path.isdir(path) and web_1t_files(path)) or list_data([path]).paths
        if not os.fspath(file).endswith(SUFFIX)
    ]


@dataclass(frozen=True)
class CountReading:
    """How to read files of counts."""

    order: int | None  # the highest to keep
    given: CountSettings  # what the user says of files that do not record their settings
    decoding: Decoding

    def parse(self, opened: Input, beside: SettingsFile | None, parser: CountParser, budget: Budget) -> Iterator[Rows]:
        lines = opened.lines(self.decoding, budget.longest_line)
        return parser.rows(opened.name, beside.watch(lines) if beside else lines)

    def settings_of(self, beside: SettingsFile | None) -> CountSettings | None:
        """Once its text is parsed. None if the file has no settings file, and so is part of a list."""
        return None if beside is None else beside.of_counts if beside.confirm() else self.given


class CountAdder:
    """Adds up files one at a time.

    Text files with no settings file are parts of one list, which may be split by order. Every other file is a whole
    set of counts.
    """

    def __init__(self, reading: CountReading, resources: Resources, store: Store) -> None:
        """`store` is for rows that are yet to be sorted."""
        self._reading, self._resources, self._store = reading, resources, store
        self._total: Counts | None = None
        self._listed_paths: list[PathName] = []
        self._list = self._new_list()

    def add_file(self, path: PathName, advance: Advance | None = None) -> None:
        with open_input(path, advance) as opened:
            if opened.kind == Kind.COUNTS:
                counts = read_counts_file(self._content(opened), opened.name)
                self._left().require(counts.vocabulary.cost, f"the words of {opened.name}")
                self._add(Counts(counts.truncated(self._reading.order or counts.order), own_files=Inputs.of(path)))
                return
            if opened.kind:
                raise opened.wrong_kind("does not hold counts")
            beside = SettingsFile.beside(path, opened.head, is_optional=self._reading.given.tokenizer is not None)
            rows = self._new_list() if beside else self._list
            rows.add(opened.name, self._reading.parse(opened, beside, rows.parser, self._resources.budget))
        self._close(path, rows, self._reading.settings_of(beside))

    def add_parsed(
        self, path: PathName, words: PackedWords, parts: Iterable[Rows], settings: CountSettings | None
    ) -> None:
        """A text file that another process has parsed, with the ids of these words."""
        rows = self._new_list() if settings else self._list
        ids = rows.parser.table.add_all(words.text, words.offsets)
        rows.parser.require_words_to_fit()
        rows.add(os.fspath(path), (Rows(ids.take(part.words), part.values.copy()) for part in parts))
        self._close(path, rows, settings)

    def total(self) -> Counts:
        given = self._reading.given
        if self._listed_paths:
            self._add(self._counts_of(self._list, self._listed_paths, given))
        if (total := self._total) is None:
            raise UsageError("no file of counts was given")
        known = [(each, total.vocabulary) for each in (total.tokenizer, given.tokenizer) if each]
        return replace(total, data=total.data.with_settings(tokenizer=common_tokenizer(known, "counts")))

    def _new_list(self) -> CountList:
        budget = self._left().budget
        return CountList(CountParser(budget.reserving(unsorted_bytes(self._resources))), self._store)

    def _close(self, path: PathName, rows: CountList, settings: CountSettings | None) -> None:
        if settings:
            self._add(self._counts_of(rows, [path], settings))
        else:
            self._listed_paths.append(path)

    def _counts_of(self, rows: CountList, paths: list[PathName], settings: CountSettings) -> Counts:
        tops, order = rows.top_orders(), self._reading.order
        if tops and order and order > tops[0]:
            raise UsageError(f"these counts go up to order {tops[0]}, so they cannot give order {order}")
        _require_one_order([order] if order else tops)
        if rows is self._list:
            self._listed_paths = []
        return Counts(counts_from_list(rows.take(), order, settings, self._left()), Inputs.of(*paths))

    def _add(self, counts: Counts) -> None:
        if self._total is not None:
            _require_one_order(sorted({self._total.order, counts.order}))
            counts = self._total.plus(counts, self._left(with_total=False))
        self._total = counts

    def _left(self, with_total: bool = True) -> Resources:
        """Beside the sum so far, and any list that is waiting for more files."""
        held = resting_bytes(self._total.data) if with_total and self._total is not None else 0
        return self._resources.reserving(held + (self._list.resting_bytes if self._listed_paths else 0))

    def _content(self, opened: Input) -> object:
        """In memory if it fits, and else mapped: from the file itself if it is plain, or from a scratch copy."""
        most, content = _HELD_SHARE * self._left().budget.free(self._resources.threads), bytearray()
        if opened.can_be_mapped and os.fstat(opened.raw.fileno()).st_size > most:
            return opened.whole()
        parts = iter(partial(opened.stream.read, _READ_BYTES), b"")
        for part in parts:
            content += part
            if len(content) > most:
                spool = self._store.spool(np.uint8)
                spool.append(np.frombuffer(content, np.uint8))
                for rest in parts:
                    spool.append(np.frombuffer(rest, np.uint8))
                return spool.take()
        return content


def unsorted_bytes(resources: Resources) -> int:
    """The most memory that rows take while they are waiting to be sorted."""
    return int(_UNSORTED_SHARE * max(0, resources.budget.free(resources.threads)))


@contextmanager
def adding_counts(reading: CountReading, resources: Resources) -> Iterator[CountAdder]:
    with (
        parallel.threads(resources.threads),
        open_store(resources.scratch_parent, unsorted_bytes(resources), 0) as store,
    ):
        yield CountAdder(reading, resources, store)


def read_counts(paths: list[PathName], reading: CountReading, resources: Resources) -> Counts:
    with adding_counts(reading, resources) as adder:
        with progress.stage("Reading counts", files.total_size(paths)) as advance:
            for path in paths:
                adder.add_file(path, advance)
        return adder.total()


def _require_one_order(orders: list[int]) -> None:
    if len(orders) > 1:
        raise UsageError(
            f"cannot add counts of order {orders[0]} and {orders[-1]}; "
            f"give {option('order', orders[0])} to add the orders that all have"
        )
