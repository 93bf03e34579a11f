"""Opening an output: a file, which is replaced whole, or a stream, which is written in place."""

import errno
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.io import remote
from tallygram.io.compression import COMPRESSIONS, open_compressor
from tallygram.io.files import STANDARD_STREAM, PathName, display_name
from tallygram.io.replacing import replacing, uploading
from tallygram.io.run_files import Inputs
from tallygram.runtime.budget import Memory
from tallygram.runtime.errors import OutputError
from tallygram.runtime.pages import release_pages
from tallygram.runtime.progress import Advance
from tallygram.runtime.resources import Resources

_PLAIN_CHUNK = 1 << 23  # writes that end at its multiples let the system cache the file in huge pages
_COMPRESSED_CHUNK = 1 << 18  # xz needs about 0.2 s for this much, and cannot be interrupted meanwhile
_MOST_LINKS = 40  # in a row, which is as many as Linux follows
_OPEN_FILE = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<descriptor>\d{1,9})")


class Writer:
    """Writes bytes or arrays in chunks, between which Ctrl-C can act."""

    def __init__(self, stream: Any, chunk: int = _PLAIN_CHUNK, sync: Callable[[], None] | None = None) -> None:
        self._stream, self._chunk, self._sync = stream, chunk, sync
        self.written = 0
        self.observer: Callable[[memoryview], None] | None = None  # is shown all that is written

    def write(self, data: bytes | NDArray[Any], advance: Advance | None = None) -> None:
        rest = memoryview(data if isinstance(data, bytes) else data.view(np.uint8).data)
        if self.observer:
            self.observer(rest)
        while rest:
            size = min(len(rest), self._chunk - self.written % self._chunk)
            self._stream.write(rest[:size])
            rest, self.written = rest[size:], self.written + size
            release_pages(data)
            if self._sync and self.written % _PLAIN_CHUNK == 0:
                self._sync()
            if advance:
                advance(size)


def split_compression(path: PathName) -> tuple[str, str | None]:
    """The name in lower case without its compression suffix, and that suffix."""
    name = os.fspath(path).lower()
    stem, dot, suffix = name.rpartition(".")
    return (stem, suffix) if dot and suffix in COMPRESSIONS else (name, None)


def check_output(path: PathName, inputs: Inputs) -> None:
    """Refuse an output that overlaps an input or cannot be written. Cheap enough to call before long work."""
    name = os.fspath(path)
    inputs.refuse_overlap(*((sys.stdout, "standard output") if name == STANDARD_STREAM else (name, "")))
    _require_writable(name)


def _require_writable(name: str) -> None:
    if url := remote.url_of(name):
        remote.require_writable(url)
    elif problem := _why_unwritable(name):
        raise OutputError(f"cannot write {_display_name(name)}: {problem}")


def _why_unwritable(name: str) -> str | None:
    if name == STANDARD_STREAM:
        return "it is closed" if sys.stdout is None or sys.stdout.closed else None
    if (descriptor := _own_descriptor(name)) is not None:
        return None if _is_open_for_writing(descriptor) else "it is closed, or open only for reading"
    if os.path.isdir(name) or not os.path.basename(name):
        return "give the name of a file, not of a folder"
    try:
        # Root may write to any file, but one that has no write permission at all was protected on purpose.
        if not (os.stat(name).st_mode & 0o222 and os.access(name, os.W_OK)):
            return "it is read-only; choose another name, or make it writable"
    except OSError as error:
        if error.errno == errno.ELOOP:
            return "its symbolic links form a loop; remove the link, or choose another name"
        if error.errno not in (errno.ENOENT, errno.ENOTDIR):
            return error.strerror
    folder = os.path.dirname(os.path.realpath(name))
    if is_stream(name) or (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        return None
    return f"the folder {folder} " + ("is not writable" if os.path.isdir(folder) else "does not exist")


def _is_open_for_writing(descriptor: int) -> bool:
    if (descriptor, None) in enumerate([sys.__stdin__, sys.__stdout__, sys.__stderr__]):
        return False  # it was closed when the program started, and its number may since have gone to another file
    try:
        os.write(descriptor, b"")
    except OSError as error:
        return error.errno != errno.EBADF
    return True


def _display_name(name: str) -> str:
    return "standard output" if name == STANDARD_STREAM else display_name(name)


@contextmanager
def open_output(path: PathName) -> Iterator[Writer]:
    """Compresses if the suffix says so."""
    name, compression = os.fspath(path), split_compression(path)[1]
    stream: Any
    with _writing(name), ExitStack() as stack:
        if url := remote.url_of(name):
            stream, sync = stack.enter_context(uploading(url)), None
        elif is_stream(name):
            stream, sync = stack.enter_context(_open_stream(name)), None
        else:
            stream, sync = stack.enter_context(replacing(name))
        if compression:
            stream = stack.enter_context(open_compressor(stream, compression))
        yield Writer(stream, _COMPRESSED_CHUNK if compression else _PLAIN_CHUNK, sync)


def remove_output(name: str) -> None:
    """Delete an earlier output, if there is one."""
    if url := remote.url_of(name):
        remote.remove(url)
    elif os.path.lexists(name):
        try:
            os.unlink(name)
        except OSError as error:
            raise OutputError(f"cannot delete {name}, which is out of date: {error.strerror}") from error


def is_plain_file(path: PathName) -> bool:
    """Whether an output is local and not compressed, and so can be written in any order."""
    return not (remote.url_of(path) or is_stream(path) or split_compression(path)[1])


@contextmanager
def partial_output(path: PathName) -> Iterator[tuple[str, Callable[[], None]]]:
    """For a plain file: the name that it has until this block ends, and a call that starts moving it to the disk."""
    with _writing(name := os.fspath(path)), replacing(name) as (stream, sync):
        yield stream.name, sync


@contextmanager
def _writing(name: str) -> Iterator[None]:
    _require_writable(name)
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        comfort = "" if is_stream(name) else ". Any earlier file of that name is unchanged"
        raise OutputError(f"cannot write {_display_name(name)}: {error.strerror or error}{comfort}") from error


def is_stream(path: PathName) -> bool:
    """Whether it is written in place: `-`, a name for an open file such as /dev/stdout, a device or a pipe."""
    name = os.fspath(path)
    if name == STANDARD_STREAM or _open_file_behind(name):
        return True
    return os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name)


def _open_file_behind(name: str) -> re.Match[str] | None:
    """Follows links one at a time, since `realpath` would go on through the descriptor to the file's own name."""
    with suppress(OSError):  # the name is not a link
        for _ in range(_MOST_LINKS):
            folder = os.path.realpath(os.path.dirname(name))
            if match := _OPEN_FILE.fullmatch(os.path.join(folder, os.path.basename(name))):
                return match
            name = os.path.join(folder, os.readlink(name))
    return None


def _own_descriptor(name: str) -> int | None:
    match = _open_file_behind(name)
    is_own = match and match["process"] in (None, os.path.basename(os.path.realpath("/proc/self")))
    return int(match["descriptor"]) if match and is_own else None


@contextmanager
def _open_stream(name: str) -> Iterator[Any]:
    for printed in (sys.stdout, sys.stderr):  # it may be the same stream, and what was printed earlier comes first
        if printed and not printed.closed:
            printed.flush()
    if name == STANDARD_STREAM:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif (descriptor := _own_descriptor(name)) is not None:
        with open(descriptor, "wb", closefd=False) as stream:  # opening the name would truncate the file behind it
            yield stream
    else:
        with open(name, "ab" if os.path.isfile(name) else "wb") as stream:  # a file here is open in another process
            yield stream


def resources_for(
    threads: int | None = None,
    memory: Memory = None,
    temp_dir: PathName | None = None,
    output: PathName | None = None,
    client: Any = None,
) -> Resources:
    """From the options of a public function. The libraries that upload an output count toward the budget."""
    resources = Resources.of(threads, memory, scratch_parent(temp_dir, output, client is not None), client)
    return replace(resources, budget=remote.reserving_client(resources.budget)) if remote.url_of(output) else resources


def scratch_parent(temp_dir: PathName | None, output: PathName | None, is_shared: bool = False) -> Path:
    """As given; else TMPDIR; else beside the output, as /tmp is often in memory and never shared by a cluster."""
    if temp_dir is not None:
        if not os.path.isdir(temp_dir) or not os.access(temp_dir, os.W_OK):
            raise OutputError(f"the scratch folder {os.fspath(temp_dir)} does not exist or is not writable")
        return Path(temp_dir).absolute()
    if output and not is_stream(output) and not remote.url_of(output) and (is_shared or "TMPDIR" not in os.environ):
        return Path(os.path.realpath(output)).parent
    return Path.cwd() if is_shared else Path(os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp")
