"""Writing a model file or a counts file from the runs, with all the rows and indexes made and written by tasks.

Tasks say how many rows each range has, which fixes where it goes in the file. Other tasks then merge and write the
ranges, and sort their entries of the hash indexes by piece. The last ones fill and write those pieces.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tallygram.formats.own_files import FileStart, model_shapes
from tallygram.io.array_file import Shape
from tallygram.io.joint_file import JointFile, WrittenSlice
from tallygram.io.kinds import MODEL_MAGIC
from tallygram.ngrams._index import insert_entries
from tallygram.ngrams.index import index_entries, index_pages
from tallygram.ngrams.rows import Rows, TrieRows
from tallygram.ngrams.search import INDEX_PAGE
from tallygram.ngrams.segments import gather
from tallygram.ngrams.sort import sort_by_word
from tallygram.pipeline.runners import Runner
from tallygram.pipeline.shards.counting import SHARED
from tallygram.pipeline.shards.merging import (
    MergedOrder,
    NgramRange,
    choose_cuts,
    measure_runs,
    merge_range,
    ranges_between,
)
from tallygram.pipeline.shards.plan import Plan
from tallygram.pipeline.shards.runs import WordFacts
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Integers, Slots, integer_type
from tallygram.runtime.resources import scratch_error


@dataclass(frozen=True)
class IndexEntries:
    """Scratch record: what one range has for the index of one order, sorted by the piece that it goes into."""

    starts: Integers  # of each piece's entries
    homes: Integers
    entries: Slots


@dataclass(frozen=True)
class Assembly:
    """The runs must be written, with probabilities for a model file and with counts for a counts file."""

    plan: Plan
    runner: Runner
    log_unseen: float  # the weight of a row that has no followers
    samples_per_range: int
    piece_pages: int  # of an index, which one task fills

    def write(self, start: FileStart, path: str, sync: Callable[[], None] | None = None) -> None:
        """Into an empty file. For one that must last, `sync` starts moving this machine's part of it to the disk."""
        plan, cuts = self.plan, choose_cuts(self.plan, self.samples_per_range)
        before, (indexed, largest) = np.zeros((len(cuts), plan.order), np.int64), np.zeros((2, plan.order), np.int64)
        for rows, in_index, count in self.runner.map(partial(measure_runs, plan, cuts), range(SHARED, plan.shards)):
            before, indexed, largest = before + rows, indexed + in_index, np.maximum(largest, count)
        ranges, is_model = ranges_between(cuts, before), start.magic == MODEL_MAGIC
        pages = {order: index_pages(int(rows)) for order, rows in enumerate(indexed[1:], 2) if is_model}
        shapes = model_shapes(ranges[-1].stops, pages) if is_model else _counts_shapes(ranges[-1].stops, largest)
        owner = start.joint_file(path, shapes, tasks_sync=bool(sync) and self.runner.is_remote)
        owner.add(_ends_of_children(owner.file, shapes, ranges[-1].stops))

        writer = SliceWriter(plan, owner.file, shapes, self.log_unseen, pages, self.piece_pages, len(ranges))
        pieces = [(order, piece) for order in pages for piece in range(writer.pieces(order))]
        with progress.stage("Writing", sum(map(len, owner.file.extents.values()))) as advance:
            stages: list[tuple[Any, list[Any]]] = [
                (writer.write_range, list(enumerate(ranges))),
                (writer.write_index, pieces),
            ]
            for slices in (result for stage in stages for result in self.runner.map(*stage)):
                owner.add(slices)
                advance(sum(len(each.extent) for each in slices))
                if sync and not owner.file.syncs:
                    sync()
        owner.finish()
        plan.scratch.remove(IndexEntries)


@dataclass(frozen=True)
class SliceWriter:
    """What the tasks do."""

    plan: Plan
    file: JointFile
    shapes: dict[str, Shape]
    log_unseen: float
    pages: dict[int, int]  # of each order's index
    piece_pages: int
    ranges: int

    def pieces(self, order: int) -> int:
        return -(-self.pages[order] // self.piece_pages)

    def write_range(self, task: tuple[int, NgramRange]) -> list[WrittenSlice]:
        (number, part), slices = task, list[WrittenSlice]()
        is_kept = self.plan.scratch.read(WordFacts).is_kept
        new_ids = None if is_kept.all() else np.cumsum(is_kept, dtype=np.int32) - 1
        for order, merged in enumerate(merge_range(self.plan, self.log_unseen, part), 1):
            if new_ids is not None:
                merged = replace(merged, rows=replace(merged.rows, word=gather(new_ids, merged.rows.word[:])))
            slices += _write_rows(self.file, self.shapes, order, merged.rows)
            if self.pages.get(order):
                self._write_entries(order, number, merged, int(np.count_nonzero(is_kept)))
        return slices

    def write_index(self, task: tuple[int, int]) -> list[WrittenSlice]:
        order, piece = task
        first_page = piece * self.piece_pages
        slots = np.zeros(min(self.piece_pages, self.pages[order] - first_page) * INDEX_PAGE, np.uint32)
        for number in range(self.ranges):
            found = self.plan.scratch.read(IndexEntries, *self._entries_key(order, number))
            own = slice(*found.starts[piece : piece + 2])
            insert_entries(found.homes[own], found.entries[own], first_page * INDEX_PAGE, slots)
            parallel.between_blocks()
        return [self.file.write(f"{order}.index", first_page * INDEX_PAGE, slots)]

    def _write_entries(self, order: int, number: int, merged: MergedOrder, words: int) -> None:
        homes, entries = index_entries(merged.rows.word[:], merged.rows.start, merged.spans, words, self.pages[order])
        found = Rows(entries.view(np.int32)[:, None], homes)
        pieces, by_piece = (homes // (self.piece_pages * INDEX_PAGE)).astype(np.int32), Rows(*map(np.empty_like, found))
        starts = np.append([0], np.cumsum(sort_by_word(pieces, found, by_piece, self.pieces(order))))
        record = IndexEntries(starts, by_piece.values, by_piece.words[:, 0].view(np.uint32))
        try:
            self.plan.scratch.write(record, *self._entries_key(order, number))
        except OSError as error:  # which would else be blamed on the output
            raise scratch_error(self.plan.scratch.folder.parent, error) from error

    def _entries_key(self, order: int, number: int) -> tuple[object, ...]:
        """With the file's random name, as a task of a killed run may yet write entries for other ranges."""
        return os.path.basename(self.file.path), order, number


def _counts_shapes(sizes: list[int], largest: Integers) -> dict[str, Shape]:
    shapes: dict[str, Shape] = {f"{k}.word": (np.dtype(np.int32), (size,)) for k, size in enumerate(sizes[1:], 2)}
    for order, followers in enumerate(sizes[1:], 1):
        shapes[f"{order}.children"] = np.dtype(integer_type(followers)), (sizes[order - 1] + 1,)
    for order, (size, count) in enumerate(zip(sizes, largest, strict=True), 1):
        shapes[f"{order}.count"] = np.dtype(integer_type(count)), (size,)
    return shapes


def _write_rows(file: JointFile, shapes: dict[str, Shape], order: int, rows: TrieRows) -> Iterator[WrittenSlice]:
    """As records, or else as the columns that the file has."""
    columns = rows.columns
    if shape := shapes.get(f"{order}.rows"):
        replace(rows, start=0).write_into(records := np.zeros(len(rows.word), shape[0]))
        columns = {"rows": records}
    for name, column in columns.items():
        if shape := shapes.get(f"{order}.{name}"):
            yield file.write(f"{order}.{name}", rows.start, column[:].astype(shape[0], copy=False))


def _ends_of_children(file: JointFile, shapes: dict[str, Shape], sizes: list[int]) -> Iterator[WrittenSlice]:
    """Below the top order, one more item follows the rows."""
    for order, followers in enumerate(sizes[1:], 1):
        name = f"{order}.rows" if f"{order}.rows" in shapes else f"{order}.children"
        end = np.zeros(1, shapes[name][0])
        (end["children"] if end.dtype.names else end)[0] = followers
        yield file.write(name, sizes[order - 1], end)
