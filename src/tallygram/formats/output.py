"""Writing a file so that its name always holds either the earlier content or the whole new one."""

import os
import stat
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO, TypeAlias

from tallygram.errors import OutputError, UsageError
from tallygram.text.files import STANDARD_STREAM, PathName, file_status

FileIdentity: TypeAlias = tuple[int, int, int]
Write: TypeAlias = Callable[[Any], None]

COMPRESSIONS = ("gz", "bz2", "xz", "zst")

_PLAIN_CHUNK = 1 << 24
_COMPRESSED_CHUNK = 1 << 18  # xz needs about 0.2 s for this much, and cannot be interrupted meanwhile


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
def open_output(path: PathName) -> Iterator[Write]:
    """Yield a function that writes bytes or an array, compressed if the suffix says so."""
    name, compression = os.fspath(path), split_compression(path)[1]
    try:
        with ExitStack() as stack:
            stream: Any
            if name == STANDARD_STREAM:
                stream = sys.stdout.buffer
                stack.callback(stream.flush)
            else:
                stream = stack.enter_context(open(name, "wb") if _is_stream(name) else _replacing(name))
            if compression:
                from xopen import xopen

                stream = stack.enter_context(xopen(stream, "wb", threads=0, format=compression))
            chunk = _COMPRESSED_CHUNK if compression else _PLAIN_CHUNK

            def write(data: Any) -> None:
                view = memoryview(data).cast("B") if len(data) else b""
                for start in range(0, len(view), chunk):
                    stream.write(view[start : start + chunk])

            yield write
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
def _replacing(name: str) -> Iterator[BinaryIO]:
    target = os.path.realpath(name)
    partial = os.path.join(os.path.dirname(target), f".tallygram-{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb") as stream:
            with suppress(OSError):  # there may be no earlier file, or no permissions on this file system
                os.chmod(partial, stat.S_IMODE(os.stat(target).st_mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        os.replace(partial, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(partial)
