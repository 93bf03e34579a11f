"""A run's scratch files. Each file holds one *scratch record*, which is a dataclass of arrays and plain values.

A file is named after its record's class and a key, such as a shard and an order. It gets that name only once it is
whole, so a task may safely be killed, or run twice.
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

from tallygram.io.array_file import ArrayFile, Outline, shapes_of, write_array_file
from tallygram.io.mapping import map_file
from tallygram.io.output import Writer
from tallygram.runtime import parallel
from tallygram.runtime.errors import InputError
from tallygram.runtime.pages import transient

Record = TypeVar("Record")

LOCK = "lock"  # The names of the folder's lock files start with this. Those files hold no record.
_MAGIC = b"\x89tallygram shard"


@dataclass
class Scratch:
    """The folder of one run's scratch files. Tasks get a copy of this object, through which they reach the files."""

    folder: Path
    needed: int = 0  # Roughly the most bytes that the run will keep there, for the error about a full disk.
    is_resumable: bool = False  # Whether the folder is worth keeping if the run is stopped.

    def write(self, record: object, *key: object) -> None:
        """Save a record under its class and the key, replacing any earlier record there."""
        arrays = {name: value for name, value in vars(record).items() if isinstance(value, np.ndarray)}
        values = {name: value for name, value in vars(record).items() if name not in arrays}
        path = self._path(type(record), key)
        partial = self.partial_path()
        try:
            with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
                write_array_file(Writer(stream), _MAGIC, values, arrays)
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)

    def read(self, kind: type[Record], *key: object) -> Record:
        """Return the record of the class `kind` that was saved under the key.

        Its arrays are read-only views of the mapped file, and take memory only where they are touched.
        """
        file = self._open(kind, key)
        return kind(**file.header, **file.arrays)

    def offsets(self, kind: type, *key: object) -> dict[str, int]:
        """Return the byte at which each array of a record starts in its file."""
        file = self._open(kind, key)
        extents = Outline(_MAGIC, file.header, shapes_of(file.arrays)).extents()
        return {name: extent.start for name, extent in extents.items()}

    def paths(
        self, kind: type, key_prefix: Iterable[object], items: Iterable[object], key_suffix: Iterable[object] = ()
    ) -> list[str]:
        """Return the paths of several records of the class `kind`, one for each of the items.

        A record's key consists of `key_prefix`, then the item, and then `key_suffix`.
        """
        start = self._path(kind, key_prefix)
        end = "".join(f"-{each}" for each in key_suffix)
        return [f"{start}-{item}{end}" for item in items]

    def has(self, kind: type, *key: object) -> bool:
        """Say whether the record exists and passes its checksums.

        Scratch files are not synced to disk, so a file that an earlier run left may be damaged.
        """
        try:
            file = self._open(kind, key)
            with transient(file.arrays.values()):
                file.verify()
        except (OSError, ValueError, InputError):  # The file is missing, empty or damaged.
            return False
        return True

    def discard(self, kind: type, *key: object) -> None:
        """Delete one record early to free its space. Do nothing if the system will not delete a mapped file."""
        with suppress(OSError):
            Path(self._path(kind, key)).unlink()

    def remove(self, *kinds: type) -> None:
        """Delete every record of these classes."""
        self._remove_if(lambda name: name in [kind.__name__ for kind in kinds])

    def remove_all_but(self, *kinds: type) -> None:
        """Delete every file except the locks and the records of these classes."""
        self._remove_if(lambda name: name not in [LOCK, *(kind.__name__ for kind in kinds)])

    def require_free(self, size: int) -> None:
        """Raise the OSError of a full disk unless `size` bytes are free in the folder."""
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
        """Delete the files of the unwanted record classes.

        `is_unwanted` is called with the start of each file's name, up to the first hyphen. For a record, that is the
        name of its class.
        """
        unwanted = [path for path in self.folder.iterdir() if is_unwanted(path.name.partition("-")[0])]
        parallel.run(lambda path: path.unlink(missing_ok=True), unwanted)  # Freeing a file's cached pages takes time.
