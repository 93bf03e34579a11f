"""Writing a file so that its name always holds either the earlier content or the whole new one."""

import os
import stat
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.errors import OutputError, UsageError
from tallygram.memory import release_pages
from tallygram.progress import Advance
from tallygram.text.files import STANDARD_STREAM, PathName, file_status

FileIdentity: TypeAlias = tuple[int, int, int]

COMPRESSIONS = ("gz", "bz2", "xz", "zst")

_PLAIN_CHUNK = 1 << 23  # writes that end at its multiples let the system cache the file in huge pages
_COMPRESSED_CHUNK = 1 << 18  # xz needs about 0.2 s for this much, and cannot be interrupted meanwhile
_SYNC_BYTES = 1 << 26


class Writer:
    """Writes bytes or arrays in chunks, between which Ctrl-C can act."""

    def __init__(self, stream: Any, chunk: int, sync: Callable[[], None] | None) -> None:
        self._stream, self._chunk, self._sync = stream, chunk, sync
        self.written = 0

    def write(self, data: bytes | NDArray[Any], advance: Advance | None = None) -> None:
        rest = memoryview(data if isinstance(data, bytes) else data.view(np.uint8).data)
        while rest:
            size = min(len(rest), self._chunk - self.written % self._chunk)
            self._stream.write(rest[:size])
            rest, self.written = rest[size:], self.written + size
            release_pages(data)
            if self._sync and self.written % _SYNC_BYTES == 0:
                self._sync()
            if advance:
                advance(size)


def identities(paths: Iterable[PathName]) -> frozenset[FileIdentity]:
    """What tells these files from all others, under whatever name or link."""
    statuses = [status for path in paths if (status := file_status(path)) and stat.S_ISREG(status.st_mode)]
    return frozenset((status.st_dev, status.st_ino, status.st_mtime_ns) for status in statuses)


def split_compression(path: PathName) -> tuple[str, str | None]:
    """The name in lower case without its compression suffix, and that suffix."""
    name = os.fspath(path).lower()
    stem, dot, suffix = name.rpartition(".")
    return (stem, suffix) if dot and suffix in COMPRESSIONS else (name, None)


def check_output(path: PathName, inputs: Collection[FileIdentity]) -> None:
    """Refuse an output that is an input or cannot be written. Cheap enough to call before long work."""
    name = os.fspath(path)
    if name == STANDARD_STREAM:
        return
    if not identities([name]).isdisjoint(inputs):
        raise UsageError(f"the output {name} is also an input, and would be lost; choose another name")
    if os.path.isdir(name) or not os.path.basename(name):
        raise OutputError(f"cannot write {name}: give the name of a file, not of a folder")
    folder = os.path.dirname(os.path.realpath(name))
    if not _is_stream(name) and not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        problem = "is not writable" if os.path.isdir(folder) else "does not exist"
        raise OutputError(f"cannot write {name}: the folder {folder} {problem}")


@contextmanager
def open_output(path: PathName) -> Iterator[Writer]:
    """Compresses if the suffix says so."""
    name, compression = os.fspath(path), split_compression(path)[1]
    try:
        with ExitStack() as stack:
            stream: Any
            sync = None
            if name == STANDARD_STREAM:
                stream = sys.stdout.buffer
                stack.callback(stream.flush)
            elif _is_stream(name):
                stream = stack.enter_context(open(name, "wb"))
            else:
                stream, sync = stack.enter_context(_replacing(name))
            if compression:
                from xopen import xopen

                stream = stack.enter_context(xopen(stream, "wb", threads=0, format=compression))
            yield Writer(stream, _COMPRESSED_CHUNK if compression else _PLAIN_CHUNK, sync)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(
            f"cannot write {name}: {error.strerror or error}. Any earlier file of that name is unchanged"
        ) from error


def _is_stream(name: str) -> bool:
    """Whether it is a device or a pipe, which must be written in place."""
    return os.path.exists(name) and not os.path.isfile(name)


@contextmanager
def _replacing(name: str) -> Iterator[tuple[BinaryIO, Callable[[], None]]]:
    """A new file that takes the name once it is whole, and a call that starts moving its data to the disk."""
    from concurrent.futures import ThreadPoolExecutor

    target = os.path.realpath(name)
    partial = os.path.join(os.path.dirname(target), f".tallygram-{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb") as stream, ThreadPoolExecutor(1) as background:
            with suppress(OSError):  # there may be no earlier file, or no permissions on this file system
                os.chmod(partial, stat.S_IMODE(os.stat(target).st_mode))
            syncing = background.submit(lambda: None)

            def sync() -> None:
                nonlocal syncing
                syncing.result()
                syncing = background.submit(os.fsync, stream.fileno())

            yield stream, sync
            stream.flush()
            sync()
            syncing.result()
        os.replace(partial, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(partial)


def scratch_parent(temp_dir: PathName | None, output: PathName | None, is_shared: bool = False) -> Path:
    """As given; else TMPDIR; else beside the output, as /tmp is often in memory and never shared by a cluster."""
    if temp_dir is not None:
        if not os.path.isdir(temp_dir) or not os.access(temp_dir, os.W_OK):
            raise OutputError(f"the scratch folder {os.fspath(temp_dir)} does not exist or is not writable")
        return Path(temp_dir).absolute()
    is_file = output is not None and output != STANDARD_STREAM and not _is_stream(os.fspath(output))
    if output and is_file and (is_shared or "TMPDIR" not in os.environ):
        return Path(output).resolve().parent
    return Path.cwd() if is_shared else Path(os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp")
