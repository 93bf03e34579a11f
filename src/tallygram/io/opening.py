"""Opening an input: it is decompressed, and known by its first bytes rather than by its name."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from tallygram.io.compression import compression_of, open_decompressor
from tallygram.io.files import STANDARD_STREAM, Decoding, PathName, display_name, line_blocks, open_raw
from tallygram.io.kinds import Kind, recognise
from tallygram.io.mapping import MappedFile
from tallygram.runtime.errors import InputError, TallygramError
from tallygram.runtime.progress import Advance

HEAD_BYTES = 1 << 16


@dataclass(frozen=True)
class Input:
    path: PathName
    name: str  # for messages
    raw: io.BufferedReader  # the bytes as they are stored
    stream: io.BufferedReader  # the content, decompressed
    is_compressed: bool
    head: bytes  # the start of the content, which is still to be read from `stream`
    kind: Kind | None  # None for what may be text

    def lines(self, decoding: Decoding, longest_line: int = -1) -> Iterator[tuple[int, bytes]]:
        """Blocks of whole lines in UTF-8, each with the number of its first line."""
        return line_blocks(self.stream, self.name, decoding, longest_line=longest_line)

    def whole(self) -> bytes | MappedFile:
        """All of the content: mapped if it is a plain file, and else read into memory."""
        if self.path == STANDARD_STREAM or not self.raw.seekable() or self.is_compressed:
            return self.stream.read()
        return MappedFile(self.path, self.raw)

    def wrong_kind(self, wanted: str) -> InputError:
        return InputError(f"{self.name} {wanted}: it is {self.kind.value if self.kind else 'text'}")


@contextmanager
def open_input(path: PathName, advance: Advance | None = None) -> Iterator[Input]:
    """`advance` is told how many stored bytes have been read.

    A checksum follows the data that it covers, so only a caller that reads to the end can trust what it has read.
    """
    name = display_name(path)
    with open_raw(path) as raw, ExitStack() as stack:
        stream: io.BufferedReader = io.BufferedReader(_Reader(raw, f"cannot read {name}", advance), HEAD_BYTES)
        if compression := compression_of(stream.peek(), name):
            failure = f"{name}: the compressed data is damaged or cut short; fetch or compress it again"
            if not stream.peek():
                raise InputError(f"{failure} (the file is empty)")
            content = stack.enter_context(open_decompressor(stream, compression))
            stream = io.BufferedReader(_Reader(content, failure), HEAD_BYTES)
        head = stream.peek()
        yield Input(path, name, raw, stream, bool(compression), head, recognise(head))


def kind_of_file(path: PathName) -> Kind | None:
    """None also for what is not a regular file, which cannot be read twice."""
    if not os.path.isfile(path):
        return None
    with open_input(path) as opened:
        return opened.kind


class _Reader(io.RawIOBase):
    """A nameless stream that reports its progress, and turns a failed read into an InputError."""

    def __init__(self, stream: Any, failure: str, advance: Advance | None = None) -> None:
        self._stream, self._failure, self._advance = stream, failure, advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size: int = self._stream.readinto(buffer)
        except (TallygramError, MemoryError):
            raise
        except Exception as error:  # each decompressor has error classes of its own
            raise InputError(f"{self._failure} ({error})") from error
        if self._advance:
            self._advance(size)
        return size
