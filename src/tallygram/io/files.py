"""The bytes of input files as they are stored."""

import errno
import glob
import io
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

from tallygram.io import remote
from tallygram.runtime.errors import InputError

PathName: TypeAlias = str | os.PathLike[str]

STANDARD_STREAM = "-"
BLOCK_CHARACTERS = 1 << 20


class OpenFile(io.RawIOBase):
    """The rest of a file that the user has opened, as bytes. Closing this leaves that file open."""

    def __init__(self, file: Any) -> None:
        name = getattr(file, "name", None)
        self.name = display_name(name) if name and isinstance(name, str) else "the open file"
        self.is_decoded = isinstance(file.read(0), str)  # its text then comes as UTF-8
        self._file, self._rest = file, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._rest or self._file.read(len(buffer))
        data = data.encode(errors="surrogatepass") if isinstance(data, str) else data
        size = min(len(data), len(buffer))
        buffer[:size], self._rest = data[:size], data[size:]
        return size


def display_name(path: PathName | OpenFile) -> str:
    if isinstance(path, OpenFile):
        return path.name
    if url := remote.url_of(path):
        return remote.parse_url(url).public
    name = os.fspath(path)
    if "://" in name:  # a URL in a form that is not read, such as simplecache::https://...
        return remote.public_name(name)
    return "standard input" if path == STANDARD_STREAM else name


def is_pattern(path: PathName) -> bool:
    """Whether a name or URL has wildcards. The name of a file that exists is never a pattern."""
    if url := remote.url_of(path):
        return remote.is_pattern(url)
    return glob.escape(name := os.fspath(path)) != name and not os.path.lexists(name)


def is_file(path: PathName) -> bool:
    """Whether a name or URL leads to a regular file."""
    return remote.exists(url) if (url := remote.url_of(path)) else os.path.isfile(path)


def file_status(path: PathName) -> os.stat_result | None:
    """The status of a file or of standard input; None if there is no such file."""
    try:
        return os.fstat(_standard_input().fileno()) if path == STANDARD_STREAM else os.stat(path)
    except (OSError, ValueError):
        return None


def _standard_input() -> Any:
    if sys.stdin is None or sys.stdin.closed:
        raise OSError(errno.EBADF, "it is closed")
    return sys.stdin


def total_size(paths: Iterable[PathName]) -> int | None:
    """The bytes on disk, for a progress bar; None where a pipe makes that unknown."""
    sizes = [status.st_size if (status := file_status(path)) else 0 for path in paths]
    return sum(sizes) or None


@contextmanager
def open_raw(path: PathName | OpenFile) -> Iterator[io.BufferedReader]:
    """The bytes of a file, a URL or standard input, just as they are. It is an error if they change meanwhile."""
    name = display_name(path)
    with ExitStack() as stack:
        if isinstance(path, OpenFile):
            stream: io.BufferedReader = io.BufferedReader(path)
            stack.callback(stream.detach)
            yield stream
            return
        if url := remote.url_of(path):
            yield stack.enter_context(remote.open_url(url))
            return
        try:
            stream = _standard_input().buffer if path == STANDARD_STREAM else stack.enter_context(open(path, "rb"))
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}") from error
        version = version_of(stream)

        def require_unchanged() -> None:
            if version_of(stream) != version:
                raise changed_error(name)

        try:
            yield stream
        except InputError:
            require_unchanged()  # a change also looks like damage, and is then the cause to name
            raise
        require_unchanged()


def changed_error(name: str) -> InputError:
    return InputError(f"{name} changed while it was being read; run again once nothing is writing to it")


def version_of(stream: io.BufferedReader) -> tuple[int, int] | None:
    """What any write to a regular file alters, and renaming or deleting it does not."""
    try:
        status = os.fstat(stream.fileno())
    except OSError:  # a stream in memory has no descriptor
        return None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None
