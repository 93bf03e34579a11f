"""Mapping a file into memory, and finding the same file again from another process."""

import errno
import glob
import mmap
import os
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from tallygram.io import files
from tallygram.io.files import PathName
from tallygram.runtime.errors import InputError


def map_file(file: Any, access: int = mmap.ACCESS_READ) -> mmap.mmap:
    try:
        memory = mmap.mmap(file.fileno(), 0, access=access)
    except OSError as error:
        if error.errno != errno.ENOMEM:
            raise
        raise InputError(
            "the model does not fit the address space of this process; raise `ulimit -v`, which counts mapped files"
        ) from error
    return memory


class MappedFile:
    """Keeps a mapped file open, so that another process can reach it even after its name is given to a new one."""

    def __init__(self, path: PathName, file: BinaryIO) -> None:
        self.path, self._descriptor = os.path.realpath(path), os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self.memory = map_file(file)
        with suppress(AttributeError, OSError):  # huge pages quicken a search, but only some systems take the hint
            self.memory.madvise(mmap.MADV_HUGEPAGE)

    def read(self, offset: int, size: int) -> bytes:
        """A few bytes. Reading them through the mapping could load a whole huge page, and count it as our memory."""
        if sys.platform == "win32":
            return self.memory[offset : offset + size]
        return os.pread(self._descriptor, size, offset)

    def is_in_place(self) -> bool:
        status = files.file_status(self.path)
        return status is not None and os.path.samestat(status, os.fstat(self._descriptor))


def names_of_mapped_file(path: str) -> Iterator[str]:
    """The path itself and then, on Linux, the files that had this name and that a process still keeps open."""
    yield path
    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):  # closed since it was listed
            if os.readlink(link) == f"{path} (deleted)":
                yield link
