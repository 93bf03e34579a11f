"""The allocator: an algorithm asks it for its long arrays, and so runs unchanged within a memory budget.

An array lives in memory while there is room, and else in a mapped scratch file. The pages of such a file are let go
after each block of work. So go through a stored array in blocks, and reach scattered rows only through the store.
"""

import math
import mmap
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tallygram.io.mapping import map_file
from tallygram.ngrams.loops import tally
from tallygram.ngrams.segments import gather
from tallygram.runtime import parallel
from tallygram.runtime.arrays import GrowingArray, Integers, Mask, Scalar
from tallygram.runtime.pages import release_transient_pages, transient
from tallygram.runtime.resources import scratch_error

# A window is the part of a mapped column that a thread reaches into at a time. It takes a quarter of the thread's
# working memory, at up to 16 bytes a row.
_WORKING_BYTES_PER_WINDOW_ROW = 4 * 16


class Store:
    """With no arguments, everything is in memory. Use `open_store` for one that has a limit."""

    def __init__(self, folder: Path = Path(), kept_bytes: int = sys.maxsize, working_bytes: int = sys.maxsize) -> None:
        """`kept_bytes` is for the arrays that stay in memory, and `working_bytes` for one step, such as a sort."""
        self.working_bytes = working_bytes
        self.has_files = False
        self._folder, self._free_bytes = folder, kept_bytes
        self._window_rows = max(1, working_bytes // (_WORKING_BYTES_PER_WINDOW_ROW * parallel.thread_count()))
        self._transient_maps = ExitStack()

    def zeros(self, size: int, dtype: DTypeLike) -> NDArray[Any]:
        length = size * np.dtype(dtype).itemsize
        if length <= self._free_bytes:
            return self._counted(np.zeros(size, dtype), length)
        with self._new_file() as file:
            # Reserved now, since a mapped page that finds the disk full kills the process.
            getattr(os, "posix_fallocate", lambda *_: file.truncate(length))(file.fileno(), 0, length)
            return self._mapped(file, dtype)

    def growing(
        self, dtype: DTypeLike, most_items: int, item_shape: tuple[int, ...] = ()
    ) -> "GrowingArray[Any] | Spool":
        """Somewhere to `append` up to so many items, and then to `take` them from as one array."""
        length = most_items * math.prod(item_shape) * np.dtype(dtype).itemsize
        if length > self._free_bytes:
            return Spool(self._new_file(), lambda file: self._mapped(file, dtype).reshape(-1, *item_shape))
        array = GrowingArray[Any](np.dtype(dtype), most_items, item_shape)
        self._counted(array.array, length)
        return array

    def joined(self, parts: Iterable[NDArray[Any]], dtype: DTypeLike, most_items: int) -> NDArray[Any]:
        whole = self.growing(dtype, most_items)
        for part in parts:
            whole.append(part.astype(dtype, copy=False))
            parallel.between_blocks()
        return whole.take()

    def keep(self, array: NDArray[Any]) -> NDArray[Any]:
        """Take over an array that a step has made in its working memory."""
        if array.nbytes <= self._free_bytes:
            return self._counted(array, array.nbytes)
        spool = self.growing(array.dtype, len(array), array.shape[1:])
        spool.append(array)
        return spool.take()

    def reach_into(self, mapped: Iterable[NDArray[Any]]) -> None:
        """Treat these arrays, which lie in mapped files, as the store treats its own."""
        self.has_files = True
        self._transient_maps.enter_context(transient(mapped))

    def groups(self, rows: Integers) -> Iterator[slice | Integers]:
        """Parts of `rows` that each lie within one window of a column, and so may be reached in one go."""
        if not self.has_files:
            yield slice(None)
            return
        windows = rows // self._window_rows
        ranking = np.argsort(windows.astype(np.uint16) if windows.max(initial=0) < 2**16 else windows, kind="stable")
        for group in np.split(ranking, np.flatnonzero(np.diff(windows[ranking])) + 1):
            yield group
            release_transient_pages()

    def gather(self, column: NDArray[Scalar], rows: Integers) -> NDArray[Scalar]:
        """`column[rows]`"""
        out = np.empty(len(rows), column.dtype)
        for group in self.groups(rows):
            out[group] = gather(column, rows[group])
        return out

    def add(self, column: NDArray[Any], rows: Integers, amounts: NDArray[Any] | None = None) -> None:
        """Add each amount, or else 1, to its row. A row may come many times."""
        for group in self.groups(rows):
            if amounts is None:
                tally(rows[group], column)
            else:
                np.add.at(column, rows[group], amounts[group].astype(column.dtype, copy=False))

    def mark(self, column: Mask, rows: Integers) -> None:
        for group in self.groups(rows):
            column[rows[group]] = True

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

    def _new_file(self) -> IO[bytes]:
        """The system deletes it once it is closed and no longer mapped, even if this process is killed."""
        import tempfile

        self.has_files = True
        return tempfile.TemporaryFile(prefix=".tallygram-mapped.", dir=self._folder)

    def _mapped(self, file: IO[bytes], dtype: DTypeLike) -> NDArray[Any]:
        if not os.fstat(file.fileno()).st_size:
            return np.empty(0, dtype)
        memory = map_file(file, mmap.ACCESS_WRITE)
        self._transient_maps.enter_context(transient([memory]))
        return np.frombuffer(memory, dtype)


class Spool:
    """A `GrowingArray` that grows in a file."""

    def __init__(self, file: IO[bytes], mapped: Callable[[IO[bytes]], NDArray[Any]]) -> None:
        self._file, self._mapped, self.size = file, mapped, 0
        weakref.finalize(self, file.close)  # for a run that stops early

    def append(self, part: NDArray[Any]) -> None:
        self._file.write(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        self.size += len(part)

    def take(self) -> NDArray[Any]:
        with self._file:
            self._file.flush()
            return self._mapped(self._file)


@contextmanager
def open_store(folder: Path, kept_bytes: int, working_bytes: int) -> Iterator[Store]:
    try:
        with closing(Store(folder, kept_bytes, working_bytes)) as store:
            yield store
    except OSError as error:
        raise scratch_error(folder, error) from error
