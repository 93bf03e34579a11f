"""Writing a model file while it is estimated, so that the disk does not wait and no records are held in memory."""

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
from tallygram.io.mapping import MappedFile
from tallygram.io.output import partial_output
from tallygram.ngrams.plain import Records, record_type
from tallygram.ngrams.rows import TrieRows
from tallygram.ngrams.search import INDEX_PAGE
from tallygram.runtime.arrays import Slots

if TYPE_CHECKING:
    from concurrent.futures import Future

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
    """A model file in the plain layout."""

    saved: ArrayFile  # once `writing` has ended

    def __init__(self, path: str, start: FileStart, sizes: list[int]) -> None:
        self._path, self._start, self._sizes = path, start, sizes

    @contextmanager
    def writing(self, indexes: Sequence[Slots]) -> Iterator[list[RecordWriter]]:
        """A writer for each order."""
        from concurrent.futures import ThreadPoolExecutor

        sizes, sent = self._sizes, list["Future[None]"]()
        shapes = model_shapes(sizes, {order: len(index) // INDEX_PAGE for order, index in enumerate(indexes, 2)})
        with partial_output(self._path) as (path, sync), ThreadPoolExecutor(1) as background:
            owner = self._start.joint_file(path, shapes)

            def write(name: str, first: int, items: NDArray[Any]) -> None:
                owner.add([owner.file.write(name, first, items)])
                sync()

            def send(name: str, first: int, items: NDArray[Any]) -> "Future[None]":
                sent.append(background.submit(write, name, first, items))
                return sent[-1]

            try:
                for order, index in enumerate(indexes, 2):
                    send(f"{order}.index", 0, index)
                names = (f"{order}.rows" for order in range(1, len(sizes) + 1))
                yield [
                    RecordWriter(size, followers, owner.file.extents[name].start, partial(send, name))
                    for name, size, followers in zip(names, sizes, [*sizes[1:], None], strict=True)
                ]
                for written in sent:
                    written.result()
            finally:
                background.shutdown(cancel_futures=True)
            owner.finish()
            with open(path, "rb") as file:  # Windows could neither rename nor replace a mapped file
                content = file.read() if sys.platform == "win32" else MappedFile(self._path, file)
        self.saved = ArrayFile.parse(content, display_name(self._path), RECORD_TYPES)
