"""A run's scratch files. Each holds one record: a dataclass of arrays and plain values.

A file is known by its record's class and a key, such as a shard and an order. It gets its name only once it is whole,
so a task may be killed, or run twice.
"""

import errno
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from tallygram.io.array_file import ArrayFile, write_array_file
from tallygram.io.mapping import map_file
from tallygram.io.output import Writer
from tallygram.runtime.errors import InputError
from tallygram.runtime.pages import transient

Record = TypeVar("Record")

LOCK = "lock"  # how the names of the folder's lock files start; they hold no record
_MAGIC = b"\x89tallygram shard"


@dataclass
class Scratch:
    folder: Path
    needed: int = 0  # about the most bytes that the run will hold there, as far as is known
    is_resumable: bool = False

    def write(self, record: object, *key: object) -> None:
        arrays = {name: value for name, value in vars(record).items() if isinstance(value, np.ndarray)}
        values = {name: value for name, value in vars(record).items() if name not in arrays}
        path, partial = self._path(type(record), key), self.partial_path()
        try:
            with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
                write_array_file(Writer(stream), _MAGIC, values, arrays)
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)

    def read(self, kind: type[Record], *key: object) -> Record:
        """Its arrays are read-only views of the mapped file, and take memory only where they are touched."""
        file = self._open(kind, key)
        return kind(**file.header, **file.arrays)

    def has(self, kind: type, *key: object) -> bool:
        """Scratch files are not synced, so one left by an earlier run is checked whole before it is trusted."""
        try:
            file = self._open(kind, key)
            with transient(file.arrays.values()):
                file.verify()
        except (OSError, ValueError, InputError):  # missing, empty or damaged
            return False
        return True

    def discard(self, kind: type, *key: object) -> None:
        """Free a file's space early, if the system allows that while it may still be mapped."""
        with suppress(OSError):
            Path(self._path(kind, key)).unlink()

    def remove(self, *kinds: type) -> None:
        self._remove_if(lambda name: name in [kind.__name__ for kind in kinds])

    def remove_all_but(self, *kinds: type) -> None:
        self._remove_if(lambda name: name not in [LOCK, *(kind.__name__ for kind in kinds)])

    def require_free(self, size: int) -> None:
        if shutil.disk_usage(self.folder).free < size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _path(self, kind: type, key: Iterable[object]) -> str:
        return os.path.join(self.folder, "-".join([kind.__name__, *map(str, key)]))

    def partial_path(self) -> Path:
        """Return a new name for a file that is still being written."""
        return self.folder / f"partial-{os.urandom(6).hex()}"

    def _open(self, kind: type, key: Iterable[object]) -> ArrayFile:
        with open(path := self._path(kind, key), "rb", buffering=0) as file:
            return ArrayFile.parse(map_file(file), f"the scratch file {path}")

    def _remove_if(self, is_unwanted: Callable[[str], bool]) -> None:
        for path in self.folder.iterdir():
            if is_unwanted(path.name.partition("-")[0]):
                path.unlink(missing_ok=True)
