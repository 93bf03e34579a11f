"""A scratch file with no name. The system deletes it once it is closed and unmapped, even if the process is killed."""

import mmap
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tallygram.io.mapping import map_file
from tallygram.runtime.resources import scratch_error

SCRATCH_PREFIX = ".tallygram-mapped."


class ScratchFile:
    """It is closed when nothing refers to it any more. Only one thread may use it."""

    def __init__(self, folder: Path, explains_errors: bool) -> None:
        """With `explains_errors`, an OSError becomes a message that names the folder."""
        import tempfile

        self._folder, self._explains_errors = folder, explains_errors
        with self._errors():
            self._file = tempfile.TemporaryFile(prefix=SCRATCH_PREFIX, dir=folder)  # noqa: SIM115
        weakref.finalize(self, _abandon, self._file)

    def reserve(self, length: int) -> None:
        """Make it so many zero bytes, with the disk space for them."""
        with self._errors():
            getattr(os, "posix_fallocate", lambda *_: self._file.truncate(length))(self._file.fileno(), 0, length)

    def write_at(self, offset: int, array: NDArray[Any]) -> None:
        with self._errors():
            self._file.seek(offset)
            self._file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def read_at(self, offset: int, array: NDArray[Any]) -> None:
        with self._errors():
            self._file.seek(offset)
            self._file.readinto(array.view(np.uint8).data)

    def map_and_close(self) -> mmap.mmap | None:
        """None if it is empty."""
        with self._errors(), self._file as file:
            file.flush()
            return map_file(file, mmap.ACCESS_WRITE) if os.fstat(file.fileno()).st_size else None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self._explains_errors:
                raise scratch_error(self._folder, error) from error
            raise


def _abandon(file: IO[bytes]) -> None:
    with suppress(OSError):  # a full disk has been reported already
        file.close()
