"""An array file that many processes write at once, each its own slices, while its owner sees next to none of the data.

On a network file system, two machines that write to one page can undo each other's work. So a task writes only the
whole pages of its slice, and hands the ends to the owner. A task that runs twice just writes the same bytes again.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.io.array_file import Outline, crc32, joined_crc32

_PAGE_BYTES = 1 << 16  # the largest that systems use


@dataclass(frozen=True)
class WrittenSlice:
    """What a task tells the owner of the items that it has written."""

    array: str
    extent: range  # of the file's bytes
    checksum: int
    ends: list[tuple[int, bytes]]  # the bytes that are left to the owner, and their offsets


@dataclass(frozen=True)
class JointFile:
    path: str
    extents: dict[str, range]  # of each array
    syncs: bool  # whether a task sends its pages to the disk, which the owner cannot do for another machine

    def write(self, array: str, first_item: int, items: NDArray[Any]) -> WrittenSlice:
        items = np.ascontiguousarray(items)
        data, start = items.view(np.uint8).data, self.extents[array].start + first_item * items.itemsize
        head = min(-start % _PAGE_BYTES, len(data))
        tail = max(head, len(data) - (start + len(data)) % _PAGE_BYTES)
        if head < tail:
            _write_at(self.path, [(start + head, data[head:tail])], self.syncs)
        ends = [(start, bytes(data[:head])), (start + tail, bytes(data[tail:]))]
        return WrittenSlice(array, range(start, start + len(data)), crc32(items), ends)


class JointFileOwner:
    """Takes over an empty file. That has no header, and so is no array file, until `finish`."""

    def __init__(self, path: str, outline: Outline, tasks_sync: bool) -> None:
        self.file, self._outline = JointFile(path, outline.extents(), tasks_sync), outline
        self._written: dict[str, list[tuple[int, int, int]]] = defaultdict(list)  # the start, stop and checksum of each
        os.truncate(path, max(extent.stop for extent in self.file.extents.values()))

    def add(self, slices: Iterable[WrittenSlice]) -> None:
        ends = []
        for each in slices:
            self._written[each.array].append((each.extent.start, each.extent.stop, each.checksum))
            ends += each.ends
        _write_at(self.file.path, ends)

    def finish(self) -> None:
        checksums = {}
        for array, extent in self.file.extents.items():
            parts = sorted(self._written[array])
            if [extent.start, *(stop for _, stop, _ in parts)] != [*(start for start, _, _ in parts), extent.stop]:
                raise AssertionError(f"the slices of {array} do not cover it exactly")
            checksums[array] = joined_crc32((checksum, stop - start) for start, stop, checksum in parts)
        _write_at(self.file.path, [(0, self._outline.head(checksums))])


def _write_at(path: str, parts: Iterable[tuple[int, bytes | memoryview]], syncs: bool = False) -> None:
    """Never makes the file, so a task that outlives its run leaves nothing behind."""
    with open(path, "r+b") as file:
        for offset, data in parts:
            file.seek(offset)
            file.write(data)
        if syncs:
            file.flush()
            os.fsync(file.fileno())
