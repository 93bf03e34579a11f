"""Keeping the resident memory down. The pages of a mapped file count toward it from when they are touched."""

import ctypes
import mmap
import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h

# Maps that are being read or written in one pass. A run lets go of their pages after each block of work.
_transient: "weakref.WeakSet[mmap.mmap]" = weakref.WeakSet()
_transient_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    # A fork waits for the lock. Otherwise the child could inherit it as held by a thread that the child does not have.
    os.register_at_fork(
        before=_transient_lock.acquire, after_in_parent=_transient_lock.release, after_in_child=_transient_lock.release
    )


def release_freed_memory() -> None:
    """Have glibc, which keeps freed blocks of up to 32 MB for itself, give them back before a step that needs more."""
    with suppress(AttributeError, OSError, TypeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)


def keep_freed_memory() -> None:
    """Have glibc keep what one block of work frees for the next. Otherwise each 4 KB of it costs a page fault."""
    with suppress(AttributeError, OSError, TypeError):  # another C library
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 16 << 20)


def release_pages(array: Any) -> None:
    """If the array is a mapped file, stop counting the pages read so far as ours. They stay in the system's cache."""
    if (memory := _map_behind(array)) is not None and hasattr(mmap, "MADV_DONTNEED"):
        memory.madvise(mmap.MADV_DONTNEED)


@contextmanager
def transient(arrays: Iterable[Any]) -> Iterator[None]:
    """Inside this block, the pages of any mapped files behind these arrays are let go after each block of work."""
    maps = weakref.WeakSet(memory for memory in map(_map_behind, arrays) if memory is not None)
    del arrays  # this block must not keep them alive
    with _transient_lock:
        maps -= _transient  # those are left to the block around this one
        _transient.update(maps)
    try:
        yield
    finally:
        with _transient_lock:
            _transient.difference_update(maps)


def release_transient_pages() -> None:
    if _transient:
        with _transient_lock:
            maps = list(_transient)
        for memory in maps:
            release_pages(memory)


def is_in_memory(column: Any) -> bool:
    """Whether it is a plain array, with no mapped file behind it."""
    return isinstance(column, np.ndarray) and _map_behind(column) is None


def bytes_in_memory(arrays: Iterable[Any]) -> int:
    return sum(array.nbytes for array in arrays if is_in_memory(array))


def _map_behind(array: Any) -> mmap.mmap | None:
    while array is not None and not isinstance(array, mmap.mmap):
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
    return array
