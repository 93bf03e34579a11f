"""Opening an input: it is decompressed, and known by its first bytes rather than by its name."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from tallygram.io import files, remote
from tallygram.io.compression import compression_of, open_decompressor
from tallygram.io.decoding import Decoding, with_line_feeds
from tallygram.io.files import STANDARD_STREAM, OpenFile, PathName, display_name, open_raw
from tallygram.io.kinds import Kind, recognise
from tallygram.io.lines import line_blocks
from tallygram.io.listing import DATA_SUFFIXES, data_suffix, list_data
from tallygram.io.mapping import MappedFile
from tallygram.io.replacing import replacing
from tallygram.runtime.errors import InputError, OutputError, TallygramError
from tallygram.runtime.progress import Advance

HEAD_BYTES = 1 << 16
_COPY_BYTES = 1 << 20
_MODELS = (Kind.MODEL, Kind.KENLM, Kind.ARPA)
_READ_AS_BYTES = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_SUFFIX_OF_MEDIA_TYPE = {
    "text/csv": "csv",
    "application/csv": "csv",
    "text/tab-separated-values": "tsv",
    "application/json": "json",
    "application/jsonl": "jsonl",
    "application/x-ndjson": "jsonl",
}


@dataclass(frozen=True)
class Input:
    path: PathName | OpenFile
    name: str  # for messages
    raw: io.BufferedReader  # the bytes as they are stored
    stream: io.BufferedReader  # the content, decompressed
    is_compressed: bool
    head: bytes  # the start of the content, which is still to be read from `stream`
    kind: Kind | None  # None for what may be text

    def lines(self, decoding: Decoding, longest_line: int = -1, **more: Any) -> Iterator[tuple[int, bytes]]:
        """Blocks of whole lines in UTF-8, each with the number of its first line. Takes what `line_blocks` takes."""
        return line_blocks(self.stream, self.name, decoding, longest_line=longest_line, **more)

    def between(self, start: int, stop: int) -> "Input":
        """Only these bytes of a file that is not compressed. Lines are numbered from there, which its name says."""
        self.raw.seek(start)
        stream: io.BufferedReader = io.BufferedReader(
            _Reader(self.raw, f"cannot read {self.name}", size=stop - start), HEAD_BYTES
        )
        return replace(self, stream=stream, name=f"{self.name} after its first {start} bytes" if start else self.name)

    @property
    def suffix(self) -> str:
        """The suffix that says what the file holds. Where its name has none, the type that its server gives decides."""
        suffix = data_suffix(display_name(self.path))
        if suffix in DATA_SUFFIXES or not isinstance(self.raw, remote.Download):
            return suffix
        return _SUFFIX_OF_MEDIA_TYPE.get(self.raw.media_type, suffix)

    @property
    def can_be_mapped(self) -> bool:
        is_local = self.path != STANDARD_STREAM and not remote.url_of(self.path)
        return is_local and self.raw.seekable() and not self.is_compressed

    def whole(self) -> bytes | MappedFile:
        """All of the content: mapped if it is a plain file, and else read into memory."""
        if isinstance(self.path, OpenFile) or not self.can_be_mapped:
            return self.stream.read()
        return MappedFile(self.path, self.raw)

    @contextmanager
    def seekable(self) -> Iterator[IO[bytes]]:
        """The content, for a format that is read from its end. That of a stream goes through a temporary file."""
        if self.raw.seekable() and not self.is_compressed:
            yield self.raw
            return
        import tempfile

        with tempfile.TemporaryFile() as copy:
            _copy(self.stream, copy)
            yield copy

    def wrong_kind(self, wanted: str) -> InputError:
        return InputError(f"{self.name} {wanted}: it is {self.kind.value if self.kind else 'text'}")


@contextmanager
def open_input(
    path: PathName | OpenFile, advance: Advance | None = None, *, as_it_is: bool = False, line_by_line: bool = False
) -> Iterator[Input]:
    """`advance` is told how many stored bytes have been read. A remote model is read from its local copy.

    Neither `as_it_is` nor `line_by_line` decompresses, and the latter waits for no more than has arrived.
    A checksum follows the data that it covers, so only a caller that reads to the end can trust what it has read.
    """
    with _open_where_it_is(path, advance, as_it_is, line_by_line) as opened:
        url = remote.url_of(opened.path)
        if not url or opened.kind not in _MODELS:
            yield opened
            return
    with _open_where_it_is(_local_copy(url, opened.head), advance) as copy:
        yield replace(copy, name=opened.name)


@contextmanager
def _open_where_it_is(
    path: PathName | OpenFile, advance: Advance | None = None, as_it_is: bool = False, line_by_line: bool = False
) -> Iterator[Input]:
    path = path if isinstance(path, OpenFile) else _only_match(path)
    name = display_name(path)
    with open_raw(path) as raw, ExitStack() as stack:
        stream = raw
        if not line_by_line:
            stream = io.BufferedReader(_Reader(raw, f"cannot read {name}", advance), HEAD_BYTES)
        if compression := None if as_it_is or line_by_line else compression_of(stream.peek(), name):
            failure = f"{name}: the compressed data is damaged or cut short; fetch or compress it again"
            if not stream.peek():
                raise InputError(f"{failure} (the file is empty)")
            content = stack.enter_context(open_decompressor(stream, compression))
            stream = io.BufferedReader(_Reader(content, failure), HEAD_BYTES)
        head = stream.peek()
        yield Input(path, name, raw, stream, bool(compression), head, recognise(head))


def _only_match(path: PathName) -> PathName:
    """The file that a pattern stands for, where one file is wanted."""
    if not files.is_pattern(path):
        return path
    first, *others = list_data([path]).paths
    if others:
        raise InputError(
            f"{display_name(path)} matches both {display_name(first)} and {display_name(others[0])}; name one"
        )
    return first


def _local_copy(url: str, head: bytes) -> Path:
    """Named by the URL and the version of its file, so it is fetched again only once that has changed."""
    from hashlib import sha256

    def digest(data: bytes) -> str:
        return sha256(data).hexdigest()[:24]

    prefix, version = digest(remote.parse_url(url).canonical.encode()), remote.version_of(url)
    copy = remote.cache_folder() / f"{prefix}-{digest(version.encode() + head)}"
    # The copy is named by its version, so it is current unless the server gives no version.
    if not copy.exists() or not version:
        try:
            with open_raw(url) as source, replacing(str(copy)) as (target, _):
                _copy(source, target)
        except OSError as error:
            raise OutputError(
                f"cannot keep a copy of {display_name(url)} in {copy.parent}: {error.strerror}. "
                "Set TALLYGRAM_CACHE to another folder"
            ) from error
        for earlier in set(copy.parent.glob(f"{prefix}-*")) - {copy}:
            with suppress(OSError):  # Windows keeps a file that is mapped
                earlier.unlink()
    return copy


def _copy(source: IO[bytes], target: IO[bytes]) -> None:
    while data := source.read(_COPY_BYTES):
        target.write(data)


def read_small_text(path: PathName, size: int, decoding: Decoding) -> str | None:
    """All of a small local file of `size` bytes, in one call. None if it needs `open_input`, which names any fault."""
    if size >= HEAD_BYTES or decoding.codec != "utf-8-sig" or "://" in str(path):
        return None
    try:
        descriptor = os.open(path, _READ_AS_BYTES)
        try:
            content = os.read(descriptor, size + 1)
        finally:
            os.close(descriptor)
        if len(content) != size or compression_of(content, str(path)) or recognise(content):
            return None
        return with_line_feeds(content.decode().removeprefix("\ufeff"))
    except (OSError, UnicodeError):
        return None


def kind_of_file(path: PathName) -> Kind | None:
    """None also for what is not a regular file, which cannot be read twice."""
    if not files.is_file(path):
        return None
    with _open_where_it_is(path) as opened:
        return opened.kind


class _Reader(io.RawIOBase):
    """A nameless stream that reports its progress, and turns a failed read into an InputError."""

    def __init__(self, stream: Any, failure: str, advance: Advance | None = None, size: int = sys.maxsize) -> None:
        """It ends after `size` bytes, if not before."""
        self._stream, self._failure, self._advance, self._left = stream, failure, advance, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            size: int = self._stream.readinto(memoryview(buffer)[: self._left])
        except (TallygramError, MemoryError):
            raise
        except Exception as error:  # each decompressor has error classes of its own
            raise InputError(f"{self._failure} ({error})") from error
        self._left -= size
        if self._advance:
            self._advance(size)
        return size
