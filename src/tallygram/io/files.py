"""The bytes of input files as they are stored, and decoding bytes into blocks of whole lines."""

import codecs
import errno
import io
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tallygram.runtime.errors import DecodingError, InputError, UsageError, option

PathName: TypeAlias = str | os.PathLike[str]

STANDARD_STREAM = "-"
BLOCK_CHARACTERS = 1 << 20
_PIECE_CHARACTERS = 1 << 15  # pieces stay in the cache, and most take the codecs' fast path for ASCII

# A bad byte decodes to a lone surrogate, which no valid text holds, so its line can be found later.
_MARK_BAD_BYTES = "tallygram.mark"
codecs.register_error(_MARK_BAD_BYTES, lambda error: ("\udcff", error.end))


@dataclass(frozen=True)
class Decoding:
    """How bytes become text: the encoding, and whether bad bytes are an error or become U+FFFD."""

    encoding: str = "utf-8"
    errors: str = "strict"
    field: str | None = None  # that holds the text of a JSON Lines or Parquet record; "" to take JSON as text

    def __post_init__(self) -> None:
        try:
            " ".encode(self.encoding)
        except (LookupError, TypeError, UnicodeError):
            raise UsageError(f"unknown encoding {self.encoding!r}; try utf-8, utf-16 or cp1252") from None
        if self.errors not in ("strict", "replace"):
            raise UsageError(f"encoding errors must be 'strict' or 'replace', not {self.errors!r}")

    def reader(self, stream: io.BufferedReader) -> io.TextIOWrapper:
        encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        return io.TextIOWrapper(stream, encoding, _MARK_BAD_BYTES if self.errors == "strict" else "replace")


def display_name(path: PathName) -> str:
    return "standard input" if path == STANDARD_STREAM else os.fspath(path)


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
def open_raw(path: PathName) -> Iterator[io.BufferedReader]:
    """The bytes of a file, or of standard input for `-`, just as they are. It is an error if they change meanwhile."""
    name = display_name(path)
    with ExitStack() as stack:
        try:
            stream = _standard_input().buffer if path == STANDARD_STREAM else stack.enter_context(open(path, "rb"))
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}") from error
        version = _version_of(stream)

        def require_unchanged() -> None:
            if _version_of(stream) != version:
                raise InputError(f"{name} changed while it was being read; run again once nothing is writing to it")

        try:
            yield stream
        except InputError:
            require_unchanged()  # a change also looks like damage, and is then the cause to name
            raise
        require_unchanged()


def _version_of(stream: io.BufferedReader) -> tuple[int, int] | None:
    """What any write to a regular file alters, and renaming or deleting it does not."""
    try:
        status = os.fstat(stream.fileno())
    except OSError:  # a stream in memory has no descriptor
        return None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


def count_lines(data: bytes | memoryview) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def line_blocks(
    stream: io.BufferedReader, name: str, decoding: Decoding, line_by_line: bool = False, longest_line: int = -1
) -> Iterator[tuple[int, bytes]]:
    """Blocks of whole lines in UTF-8, each ending in a line feed, with the number of its first line."""
    reader, line = decoding.reader(stream), 1
    pieces: list[bytes] = []
    size = 0
    try:
        while text := reader.read(0 if line_by_line else _PIECE_CHARACTERS) + (rest := reader.readline(longest_line)):
            if len(rest) == longest_line:
                line += count_lines(b"".join(pieces)) + text.count("\n", 0, -1)
                raise InputError(
                    f"{name}, line {line}: a line of over {longest_line:,} characters does not fit the memory "
                    f"budget. Break it into sentences, or raise {option('memory')}"
                )
            try:
                pieces.append((text if text.endswith("\n") else text + "\n").encode())
            except UnicodeEncodeError as error:
                line += count_lines(b"".join(pieces)) + text.count("\n", 0, error.start)
                raise _not_valid(name, line, decoding) from None
            size += len(text)
            if line_by_line or size >= BLOCK_CHARACTERS:
                block, pieces, size = b"".join(pieces), [], 0
                yield line, block
                line += count_lines(block)
        if pieces:
            yield line, b"".join(pieces)
    except UnicodeError as error:  # a decoder that refuses to start, as UTF-16 does with no byte-order mark
        raise _not_valid(name, line, decoding) from error
    finally:
        if not reader.closed:
            reader.detach()


def _not_valid(name: str, line: int, decoding: Decoding) -> InputError:
    return DecodingError(
        f"{name}, line {line}: these bytes are not valid {decoding.encoding}. Give the file's encoding with "
        f"{option('encoding')} (such as cp1252 or utf-16), or replace bad bytes with "
        + option("encoding_errors", "replace")
    )
