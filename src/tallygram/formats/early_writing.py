"""Writing a model file while it is made, so that the disk does not wait and no records are held in memory."""

import operator
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.formats.own_files import RECORD_TYPES, FileStart, model_shapes
from tallygram.io.array_file import ArrayFile
from tallygram.io.files import display_name
from tallygram.io.joint_file import JointFileOwner
from tallygram.io.mapping import MappedFile
from tallygram.io.output import partial_output
from tallygram.ngrams.column_layout import ColumnLayout
from tallygram.ngrams.index import build_indexes, pages_for, spans_of
from tallygram.ngrams.plain import PlainLayout, Records, record_type
from tallygram.ngrams.rows import TrieRows
from tallygram.ngrams.settings import ModelSettings
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Integers, Slots
from tallygram.runtime.pages import release_pages
from tallygram.runtime.parallel import blocks
from tallygram.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

SLICE_BYTES = 1 << 22  # slices that end at its multiples let the system cache the file in huge pages
_BUFFERS = 3  # for each order that is under way

Send: TypeAlias = "Callable[[int, NDArray[Any]], Future[None]]"  # has items written from a place in their array


class RecordWriter:
    """Takes all the rows of one order in sequence, and sends them on as slices of records."""

    def __init__(self, size: int, followers: int | None, offset: int, send: Send) -> None:
        """`followers` is the size of any next order, and `offset` is where this one lies in the file."""
        self._size, self._offset, self._send, self._type = size, offset, send, record_type(followers)
        self._sent: deque[tuple[Future[None], Records]] = deque()
        self._buffer = np.empty(0, self._type)
        self._first = self._next = self._stop = 0  # of the rows of the slice that is in the buffer
        if followers is not None:
            (end := np.zeros(1, self._type))["children"] = followers
            send(size, end)

    def append(self, rows: TrieRows) -> None:
        while len(rows.word):
            if self._next == self._stop:
                self._start_slice()
            count = min(len(rows.word), self._stop - self._next)
            replace(rows.part(slice(0, count)), start=self._next - self._first).write_into(self._buffer)
            rows, self._next = rows.part(slice(count, None)), self._next + count
            if self._next == self._stop:
                self._sent.append((self._send(self._first, self._buffer[: self._stop - self._first]), self._buffer))
        if self._next == self._size:
            self._sent.clear()
            self._buffer = np.empty(0, self._type)

    def _start_slice(self) -> None:
        width, self._first = self._type.itemsize, self._stop
        room = SLICE_BYTES - (self._offset + self._first * width) % SLICE_BYTES
        self._stop = min(self._size, self._first + -(-room // width))
        if len(self._sent) < _BUFFERS:
            self._buffer = np.zeros(min(self._size, -(-SLICE_BYTES // width)), self._type)
        else:
            written, self._buffer = self._sent.popleft()
            written.result()


class EarlyFile:
    """A model file in the plain layout, which is written in the background. Its rows go to its `orders`."""

    model: PlainLayout  # the one in the file, once that is whole

    def __init__(
        self, owner: JointFileOwner, sizes: list[int], background: "Executor", sync: Callable[[], None]
    ) -> None:
        self._owner, self._background, self._sync = owner, background, sync
        self._sent: list[Future[None]] = []
        self.orders = [
            RecordWriter(size, followers, owner.file.extents[name := f"{order}.rows"].start, partial(self._send, name))
            for order, (size, followers) in enumerate(zip(sizes, [*sizes[1:], None], strict=True), 1)
        ]

    def add_indexes(self, indexes: Sequence[Slots]) -> None:
        for order, index in enumerate(indexes, 2):
            step, offset = SLICE_BYTES // index.itemsize, self._owner.file.extents[f"{order}.index"].start
            for first in range(-(offset // index.itemsize % step), len(index), step):
                self._send(f"{order}.index", max(first, 0), index[max(first, 0) : first + step])

    def finish(self) -> None:
        for written in self._sent:
            written.result()
        self._owner.finish()

    def _send(self, name: str, first: int, items: NDArray[Any]) -> "Future[None]":
        def write() -> None:
            self._owner.add([self._owner.file.write(name, first, items)])
            release_pages(items)
            self._sync()

        self._sent.append(written := self._background.submit(write))
        return written


@contextmanager
def writing_early(
    path: str, vocabulary: Vocabulary, settings: ModelSettings, sizes: list[int], spans: list[Integers]
) -> Iterator[EarlyFile]:
    """`spans` are those of the indexes."""
    from concurrent.futures import ThreadPoolExecutor

    start = FileStart.of(vocabulary, len(sizes), settings)
    shapes = model_shapes(sizes, dict(enumerate(map(pages_for, spans), 2)))
    with partial_output(path) as (partial_path, sync), ThreadPoolExecutor(1) as background:
        try:
            yield (file := EarlyFile(start.joint_file(partial_path, shapes), sizes, background, sync))
            file.finish()
        finally:
            background.shutdown(cancel_futures=True)
        with open(partial_path, "rb") as saved:  # Windows could neither rename nor replace a mapped file
            content = saved.read() if sys.platform == "win32" else MappedFile(path, saved)
    arrays = ArrayFile.parse(content, display_name(path), RECORD_TYPES).arrays
    file.model = PlainLayout.in_arrays(vocabulary, settings, arrays, len(sizes))


def write_columns(model: ColumnLayout, path: str) -> PlainLayout:
    """One thread builds the indexes while another keeps the disk busy with the rows."""

    def add_rows() -> None:
        for records in file.orders:
            rows = model.orders.popleft()
            for block in blocks(len(rows.word)):
                records.append(rows.part(block))
                advance(block.stop - block.start)
                parallel.between_blocks()

    with model.finishing() as store, progress.stage("Writing", sum(model.sizes)) as advance:
        spans = spans_of(trie := model.trie)
        with writing_early(path, model.vocabulary, model.settings, model.sizes, spans) as file:
            parallel.run(operator.call, [add_rows, lambda: file.add_indexes(build_indexes(trie, store, spans))])
    return file.model
