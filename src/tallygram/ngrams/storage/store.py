"""The allocator: an algorithm asks it for its long arrays, and so runs unchanged within a memory budget.

An array lives in memory while there is room, and else in a mapped scratch file. The pages of such a file are let go
after each block of work. So go through a stored array in blocks. To reach scattered rows, use scattered.py.
"""

import math
import mmap
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tallygram.io.scratch_file import ScratchFile
from tallygram.ngrams.storage.columns import for_blocks
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, GrowingArray
from tallygram.runtime.budget import LEAST_ROOM
from tallygram.runtime.pages import (
    bytes_in_memory,
    is_in_memory,
    release_freed_memory,
    transient,
)
from tallygram.runtime.resources import Resources
from tallygram.text.words.vocabulary import Vocabulary

# A window is the part of a mapped column that a thread reaches into at a time. It takes a quarter of the thread's
# working memory, at up to 16 bytes a row.
_WORKING_BYTES_PER_WINDOW_ROW = 4 * 16
# A huge page is far cheaper to map again than its 512 small ones, but a thread holds one or two for each column.
_WORKING_BYTES_FOR_HUGE_PAGES = 32 * 10**6  # for each thread
# Of the room for n-grams. What is left is for the mapped pages that the threads are at.
_KEPT_SHARE, _WORKING_SHARE = 0.35, 0.4
_LEAST_SHARE_FOR_WORK = 1 / 8  # of the room, however much of it a model that is already in memory takes


class Store:
    """With no arguments, everything is in memory. Use `store_within` or `open_store` for one that has a limit."""

    def __init__(self, folder: Path = Path(), kept_bytes: int = sys.maxsize, working_bytes: int = sys.maxsize) -> None:
        """`kept_bytes` is for the arrays that stay in memory, and `working_bytes` for one step, such as a sort."""
        self.working_bytes = working_bytes
        self.has_files = False
        self.explains_errors = False  # whether a file's OSError becomes a message about the scratch folder
        self._folder, self._free_bytes = folder, kept_bytes
        self.window_rows = max(1, working_bytes // (_WORKING_BYTES_PER_WINDOW_ROW * parallel.thread_count()))
        self._has_huge_pages = working_bytes >= _WORKING_BYTES_FOR_HUGE_PAGES * parallel.thread_count()
        self._transient_maps = ExitStack()

    def can_keep(self, length: int) -> bool:
        """Whether an array of so many bytes would be in memory."""
        return length <= self._free_bytes

    def zeros(self, size: int, dtype: DTypeLike) -> NDArray[Any]:
        length = size * np.dtype(dtype).itemsize
        if length <= self._free_bytes:
            return self._counted(np.zeros(size, dtype), length)
        file = self.scratch_file()
        file.reserve(length)  # since a mapped page that finds the disk full kills the process
        return self._mapped(file, dtype)

    def copy(self, column: Column, dtype: DTypeLike) -> NDArray[Any]:
        """Any column as a stored array."""
        array = self.zeros(len(column), dtype)
        for_blocks(lambda target, source: np.copyto(target, source, "unsafe"), array, column)
        return array

    def release_pages_of(self, arrays: Iterable[NDArray[Any]]) -> None:
        """Let go of the pages of any of these that are mapped, as if they were the store's own."""
        mapped = [array for array in arrays if not is_in_memory(array)]
        self.has_files |= bool(mapped)
        self._transient_maps.enter_context(transient(mapped))

    def growing(
        self, dtype: DTypeLike, most_items: int, item_shape: tuple[int, ...] = ()
    ) -> "GrowingArray[Any] | Spool":
        """Somewhere to `append` up to so many items, and then to `take` them from as one array."""
        length = most_items * math.prod(item_shape) * np.dtype(dtype).itemsize
        if length > self._free_bytes:
            return self.spool(dtype, item_shape)
        array = GrowingArray[Any](np.dtype(dtype), most_items, item_shape)
        self._counted(array.array, length)
        return array

    def spool(self, dtype: DTypeLike, item_shape: tuple[int, ...] = ()) -> "Spool":
        """As `growing`, but always in a file."""
        return Spool(self.scratch_file(), lambda file: self._mapped(file, dtype).reshape(-1, *item_shape))

    def keep(self, array: NDArray[Any]) -> NDArray[Any]:
        """Take over an array that a step has made in its working memory."""
        if array.nbytes <= self._free_bytes:
            return self._counted(array, array.nbytes)
        spool = self.spool(array.dtype, array.shape[1:])
        spool.append(array)
        return spool.take()

    def close(self) -> None:
        """Stop letting go of mapped pages after each block. The arrays stay valid."""
        self._transient_maps.close()

    def _counted(self, array: NDArray[Any], length: int) -> NDArray[Any]:
        """Count so many bytes as taken, until the array's memory is freed."""
        self._free_bytes -= length
        weakref.finalize(array if array.base is None else array.base, self._give_back, length)
        return array

    def _give_back(self, length: int) -> None:
        self._free_bytes += length

    def scratch_file(self) -> ScratchFile:
        self.has_files = True
        return ScratchFile(self._folder, self.explains_errors)

    def _mapped(self, file: ScratchFile, dtype: DTypeLike) -> NDArray[Any]:
        if (memory := file.map_and_close()) is None:
            return np.empty(0, dtype)
        if self._has_huge_pages:
            with suppress(AttributeError, OSError):  # only some systems take the hint
                memory.madvise(mmap.MADV_HUGEPAGE)
        self._transient_maps.enter_context(transient([memory]))
        return np.frombuffer(memory, dtype)


class Spool:
    """A `GrowingArray` that grows in a file."""

    def __init__(self, file: ScratchFile, mapped: Callable[[ScratchFile], NDArray[Any]]) -> None:
        self._file, self._mapped, self.size, self._length = file, mapped, 0, 0

    def append(self, part: NDArray[Any]) -> None:
        self._file.write_at(self._length, part)
        self.size, self._length = self.size + len(part), self._length + part.nbytes

    def take(self) -> NDArray[Any]:
        return self._mapped(self._file)


@contextmanager
def open_store(folder: Path, kept_bytes: int, working_bytes: int) -> Iterator[Store]:
    with closing(Store(folder, kept_bytes, working_bytes)) as store:
        store.explains_errors = True
        yield store


@contextmanager
def store_within(
    resources: Resources, vocabularies: Iterable[Vocabulary], arrays: Iterable[NDArray[Any]] = ()
) -> Iterator[Store]:
    """The threads and the store for work within the budget, beside the vocabularies and arrays that it starts from."""
    arrays = list(arrays)
    room = resources.budget.free(resources.threads) - sum(words.cost for words in vocabularies)
    room = max(room - bytes_in_memory(arrays), int(_LEAST_SHARE_FOR_WORK * room), LEAST_ROOM)
    release_freed_memory()
    shares = int(_KEPT_SHARE * room), int(_WORKING_SHARE * room)
    with parallel.threads(resources.threads), open_store(resources.scratch_parent, *shares) as store:
        store.release_pages_of(arrays)
        del arrays  # the store must not keep them alive
        yield store
