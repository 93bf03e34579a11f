"""An array file that many threads or processes write at once, each its own slices.

The process that makes the file is its *owner*. The owner's threads call `JointFileOwner.write`. A task, which may run
in another process or on another machine, calls `JointFile.write` and returns the result to the owner.

On a network file system, two machines that write to one page can undo each other's work. So a task writes only the
pages that its slice covers completely. The bytes before and after those pages are the slice's *ends*, which the task
hands to the owner to write. A task that runs twice just writes the same bytes again.
"""

import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.io.array_file import Outline, crc32, joined_crc32
from tallygram.io.page_cache import HUGE_PAGE_BYTES, gains_from_preparing, prepare_pages
from tallygram.runtime.arrays import Bytes

_PAGE_BYTES = 1 << 16  # The largest ordinary page that systems use.


@dataclass(frozen=True)
class WrittenSlice:
    """What a task tells the owner about the items that it has written."""

    array: str
    extent: range  # The bytes of the file that the items take.
    checksum: int
    ends: list[tuple[int, bytes]]  # The offsets and bytes that the owner must still write.


@dataclass(frozen=True)
class JointFile:
    """What a task needs in order to write to the file. It can be pickled."""

    path: str
    extents: dict[str, range]  # The bytes of the file that each array takes.
    syncs: bool = False  # Whether a task sends its pages to the disk, which the owner cannot do for another machine.

    def locate(self, array: str, first_item: int, items: NDArray[Any]) -> tuple[Bytes, range]:
        """Return `items` as bytes, and the range of file offsets at which they belong.

        `array` names the array in the file, and `first_item` is the index in it of the first of the items.
        """
        data = np.ascontiguousarray(items).view(np.uint8)
        start = self.extents[array].start + first_item * items.itemsize
        return data, range(start, start + len(data))

    def write(self, array: str, first_item: int, items: NDArray[Any]) -> WrittenSlice:
        """Write items into an array of the file, but only the pages that they cover completely.

        The result holds the remaining bytes at both ends, and must be passed to `JointFileOwner.add`.
        """
        data, extent = self.locate(array, first_item, items)
        head = min(-extent.start % _PAGE_BYTES, len(data))
        tail = max(head, len(data) - extent.stop % _PAGE_BYTES)
        if head < tail:
            if gains_from_preparing(self.path):
                prepare_pages(self.path, extent.start - extent.start % HUGE_PAGE_BYTES, extent.stop)
            _write_at(self.path, [(extent.start + head, data[head:tail].data)], self.syncs)
        ends = [(extent.start, data[:head].tobytes()), (extent.start + tail, data[tail:].tobytes())]
        return WrittenSlice(array, extent, crc32(data), ends)


@dataclass
class _UnfinishedPage:
    """A buffer for one huge page of the file, which is kept in memory until all its bytes have arrived."""

    data: Bytes
    filled: list[slice] = field(default_factory=list)


class JointFileOwner:
    """The owner's side of a joint file, which records the slices that have been written and adds the header.

    The file has no header, and so is not a valid array file, until `finish` is called.

    The threads share lists and dicts, and change them only by single calls, which are atomic. They wait for no lock,
    because a thread that holds one may itself be waiting for the GIL, and all the others would queue behind it.
    """

    def __init__(self, path: str, outline: Outline, start_syncing: Callable[[], None] | None = None) -> None:
        """Take over the empty file at `path`, and extend it to its final size.

        `start_syncing` is a function that starts moving what has been written to the disk. A scratch file needs none.
        """
        self.file = JointFile(path, outline.extents())
        self.is_synced = start_syncing is not None
        self._outline, self._start_syncing = outline, start_syncing
        # The start, stop and CRC of each slice of each array.
        self._written: dict[str, list[tuple[int, int, int]]] = {array: [] for array in self.file.extents}
        self._unfinished: dict[int, _UnfinishedPage] = {}  # By their offsets in the file.
        self._sync_lock = threading.Lock()
        self._prepares_pages = gains_from_preparing(path)
        os.truncate(path, max(extent.stop for extent in self.file.extents.values()))

    def write(self, array: str, first_item: int, items: NDArray[Any]) -> None:
        """Write items into an array of the file, from any thread of this process.

        Bytes that cover only part of a huge page wait in memory until other calls have supplied the rest of that page.
        """
        data, extent = self.file.locate(array, first_item, items)
        checksum = crc32(data)
        for page in range(extent.start - extent.start % HUGE_PAGE_BYTES, extent.stop, HUGE_PAGE_BYTES):
            start = max(page, extent.start)
            fragment = data[start - extent.start : page + HUGE_PAGE_BYTES - extent.start]
            whole = fragment if len(fragment) == HUGE_PAGE_BYTES else self._gather(page, start - page, fragment)
            if whole is not None:
                if self._prepares_pages:
                    prepare_pages(self.file.path, page, page + HUGE_PAGE_BYTES)
                _write_at(self.file.path, [(page, whole.data)])
        self.add([WrittenSlice(array, extent, checksum, ends=[])])

    def _gather(self, page: int, offset: int, fragment: Bytes) -> Bytes | None:
        """Copy `fragment` into the buffer for a huge page, and return the buffer if it is now full.

        `page` is the page's offset in the file, and `offset` is the fragment's offset in the page.
        """
        unfinished = self._unfinished.get(page)
        if unfinished is None:
            unfinished = self._unfinished.setdefault(page, _UnfinishedPage(np.empty(HUGE_PAGE_BYTES, np.uint8)))
        unfinished.data[offset : offset + len(fragment)] = fragment
        unfinished.filled.append(slice(offset, offset + len(fragment)))
        if sum(each.stop - each.start for each in unfinished.filled) < HUGE_PAGE_BYTES:
            return None
        # Two threads may both find the page full, but only one can remove it.
        return None if self._unfinished.pop(page, None) is None else unfinished.data

    def add(self, slices: Iterable[WrittenSlice]) -> None:
        """Record slices that have been written, and write any ends that were left to the owner."""
        slices = list(slices)
        if ends := [end for each in slices for end in each.ends]:
            _write_at(self.file.path, ends)
        for each in slices:
            self._written[each.array].append((each.extent.start, each.extent.stop, each.checksum))
        if self._start_syncing and self._sync_lock.acquire(blocking=False):  # One thread is enough to start a sync.
            try:
                self._start_syncing()
            finally:
                self._sync_lock.release()

    def finish(self) -> None:
        """Write what is still waiting, and then the header with the checksum of each array."""
        for page, unfinished in self._unfinished.items():
            _write_at(self.file.path, [(page + each.start, unfinished.data[each].data) for each in unfinished.filled])
        self._unfinished.clear()
        checksums = {}
        for array, extent in self.file.extents.items():
            slices = sorted(self._written[array])
            if [extent.start, *(stop for _, stop, _ in slices)] != [*(start for start, _, _ in slices), extent.stop]:
                raise AssertionError(f"the slices of {array} do not cover it exactly")
            checksums[array] = joined_crc32((checksum, stop - start) for start, stop, checksum in slices)
        _write_at(self.file.path, [(0, self._outline.head(checksums))])


def _write_at(path: str, slices: Iterable[tuple[int, bytes | memoryview]], syncs: bool = False) -> None:
    """Write each (offset, bytes) pair into an existing file and, if `syncs` is true, wait for the disk.

    The file is never created here, so a task that outlives its run leaves nothing behind.
    """
    with open(path, "r+b") as file:
        for offset, data in slices:
            file.seek(offset)
            file.write(data)
        if syncs:
            file.flush()
            os.fsync(file.fileno())
