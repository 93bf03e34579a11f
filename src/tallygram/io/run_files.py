"""The files that a run reads, and the rule that none of its outputs may overlap them."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

from tallygram.io.files import STANDARD_STREAM, PathName, file_status
from tallygram.runtime.errors import InputError, UsageError

# The device, the inode and the time of the last change, since an inode is used again once its file is deleted.
FileIdentity: TypeAlias = tuple[int, int, int]
Target: TypeAlias = PathName | IO[Any]


@dataclass(frozen=True)
class Inputs:
    """Files are known by identity, so any name, link or open stream that leads to one of them is recognised."""

    files: frozenset[FileIdentity] = frozenset()
    folders: frozenset[Path] = frozenset()  # whose files are all read, so that a new one would be read next time

    @classmethod
    def of(cls, *sources: object) -> "Inputs":
        """From paths, "-" and open files. Any other source, such as a list of words, has no file to protect."""
        folders: set[Path] = set()
        files: list[object] = []
        for source in sources:
            is_folder = isinstance(source, (str, os.PathLike)) and source != STANDARD_STREAM and os.path.isdir(source)
            files += files_below(Path(source), folders) if is_folder else [source]  # type: ignore[arg-type]
        return cls(frozenset(filter(None, map(identity, files))), frozenset(folders))

    def __or__(self, other: "Inputs") -> "Inputs":
        return Inputs(self.files | other.files, self.folders | other.folders)

    def refuse_overlap(self, output: Target, name: str = "") -> None:
        """Raise a UsageError if writing to this path or open stream would change what the run reads."""
        is_path = isinstance(output, (str, os.PathLike))
        name = name or f"the output {output}"
        if identity(output) in self.files:
            raise UsageError(f"{name} is also an input, which would be lost or read again; choose another file")
        if is_path and (folder := self._folder_holding(Path(os.path.realpath(output)))):  # type: ignore[arg-type]
            raise UsageError(
                f"{name} is inside the input folder {folder}, so the next run would read it; choose another folder"
            )

    def _folder_holding(self, path: Path) -> Path | None:
        for entry in (path, *path.parents):
            if _is_hidden(entry):
                break
            if entry.parent in self.folders:
                return entry.parent
        return None


def identity(source: Any) -> FileIdentity | None:
    """Of the regular file behind a path, "-" for standard input, or an open stream. None for anything else."""
    status = None
    if isinstance(source, (str, os.PathLike)):
        status = file_status(source)
    else:
        with suppress(AttributeError, OSError, ValueError):  # it has no file, or is closed
            status = os.fstat(source.fileno())
    return (status.st_dev, status.st_ino, status.st_mtime_ns) if status and stat.S_ISREG(status.st_mode) else None


def files_below(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """All files in order of name, hidden ones aside. The real path of each folder read is added to `visited`."""
    visited.add(folder.resolve())  # symbolic links may form a loop
    try:
        entries = sorted(entry for entry in folder.iterdir() if not _is_hidden(entry))
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from error
    for entry in entries:
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in visited and entry.resolve() not in folder.resolve().parents:
            yield from files_below(entry, visited)


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".")
