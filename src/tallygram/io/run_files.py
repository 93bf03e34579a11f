"""The files that a run reads, and the rule that none of its outputs may overlap them."""

import glob
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

from tallygram.io import remote
from tallygram.io.files import STANDARD_STREAM, PathName, display_name, file_status, is_pattern
from tallygram.runtime.errors import InputError, UsageError

# The device, the inode and the time of the last change, since an inode is used again once its file is deleted.
# A remote file is known by its URL.
FileIdentity: TypeAlias = tuple[int, int, int] | str
Target: TypeAlias = PathName | IO[Any]

LOCAL_URL = "file://"


@dataclass(frozen=True)
class Inputs:
    """Files are known by identity, so any name, link or open stream that leads to one of them is recognised."""

    files: frozenset[FileIdentity] = frozenset()
    folders: frozenset[Path] = frozenset()  # whose files are all read, so that a new one would be read next time
    remote_folders: frozenset[str] = frozenset()  # the same, as URLs that end in a slash

    @classmethod
    def of(cls, *sources: object) -> "Inputs":
        """From paths, patterns, URLs, "-" and open files. Any other source has no file to protect."""
        folders: set[Path] = set()
        files: set[FileIdentity | None] = set()
        for source in sources:
            is_name = isinstance(source, (str, os.PathLike)) and source != STANDARD_STREAM
            if (url := remote.url_of(source)) and is_pattern(url):
                files.update(map(identity, remote.list_files(url)[1]))
            elif is_name and not url and (os.path.isdir(name := os.fspath(source)) or is_pattern(name)):  # type: ignore[call-overload]
                files.update(_identity_if_regular(status) for _, status in files_matching(name, folders))
            else:
                files.add(identity(source))
        return cls(frozenset(filter(None, files)), frozenset(folders))

    def __or__(self, other: "Inputs") -> "Inputs":
        return Inputs(
            self.files | other.files, self.folders | other.folders, self.remote_folders | other.remote_folders
        )

    def refuse_overlap(self, output: Target, name: str = "") -> None:
        """Raise a UsageError if writing to this path or open stream would change what the run reads."""
        name = name or f"the output {display_name(output) if isinstance(output, (str, os.PathLike)) else output}"
        if identity(output) in self.files:
            raise UsageError(f"{name} is also an input, which would be lost or read again; choose another file")
        if isinstance(output, (str, os.PathLike)) and (folder := self._folder_holding(output)):
            raise UsageError(
                f"{name} is inside the input folder {folder}, so the next run would read it; choose another folder"
            )

    def _folder_holding(self, output: PathName) -> Path | str | None:
        url = remote.url_of(output)
        if url and not url.startswith(LOCAL_URL):
            return next(filter(remote.parse_url(url).canonical.startswith, self.remote_folders), None)
        path = Path(os.path.realpath(url.removeprefix(LOCAL_URL) if url else output))
        for entry in (path, *path.parents):
            if _is_hidden(entry.name):
                break
            if entry.parent in self.folders:
                return entry.parent
        return None


def identity(source: Any) -> FileIdentity | None:
    """Of the regular file behind a path, "-" for standard input, or an open stream. None for anything else."""
    status = None
    if url := remote.url_of(source):
        return identity(url.removeprefix(LOCAL_URL)) if url.startswith(LOCAL_URL) else remote.parse_url(url).canonical
    if isinstance(source, (str, os.PathLike)):
        status = file_status(source)
    else:
        with suppress(AttributeError, OSError, ValueError):  # it has no file, or is closed
            status = os.fstat(source.fileno())
    return _identity_if_regular(status)


def _identity_if_regular(status: os.stat_result | None) -> FileIdentity | None:
    return identity_of_status(status) if status and stat.S_ISREG(status.st_mode) else None


def identity_of_status(status: os.stat_result) -> FileIdentity:
    return status.st_dev, status.st_ino, status.st_mtime_ns


def files_matching(name: PathName, visited: set[Path]) -> Iterator[tuple[str, os.stat_result | None]]:
    """The files below a folder, or those that a pattern matches, in order of name and without hidden ones.

    The real path of each folder that is read whole is added to `visited`. A broken link has no status.
    """
    name = os.fspath(name)
    return _files_among([name] if os.path.isdir(name) else sorted(glob.glob(name, recursive=True)), visited, None)


def _files_among(
    paths: list[str], visited: set[Path], parent: Path | None
) -> Iterator[tuple[str, os.stat_result | None]]:
    for path in paths:
        try:
            status = os.stat(path)
        except OSError:
            status = None
        if not status or not stat.S_ISDIR(status.st_mode):
            yield path, status
            continue
        folder = Path(path).resolve()
        if parent and (folder in visited or folder in parent.parents):  # symbolic links may form a loop
            continue
        visited.add(folder)
        try:
            names, prefix = sorted(os.listdir(path)), os.path.join(path, "")
        except OSError as error:
            raise InputError(f"cannot read the folder {path}: {error.strerror}") from error
        yield from _files_among([prefix + name for name in names if not _is_hidden(name)], visited, folder)


def _is_hidden(name: str) -> bool:
    return name.startswith(".")
