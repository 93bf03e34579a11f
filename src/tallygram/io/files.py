"""The bytes of input files as they are stored, and the options that say how to decode them."""

import codecs
import errno
import glob
import io
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from tallygram.io import remote
from tallygram.runtime.errors import InputError, UsageError, option

PathName: TypeAlias = str | os.PathLike[str]

STANDARD_STREAM = "-"
ID_TYPES = ("uint16", "uint32")
BLOCK_CHARACTERS = 1 << 20

# A bad byte decodes to a lone surrogate, which no valid text holds, so its line can be found later.
_MARK_BAD_BYTES = "tallygram.mark"
codecs.register_error(_MARK_BAD_BYTES, lambda error: ("\udcff", error.end))


@dataclass(frozen=True)
class Decoding:
    """How the bytes of a corpus are read. `count` describes each option."""

    encoding: str = "utf-8"
    errors: str = "strict"  # or "replace", which turns bad bytes into U+FFFD
    field: str | None = None  # that holds the text of a record; "" to take JSON or CSV as plain text
    split_sentences: bool | str = False  # a string is the code of the language
    ids: str | None = None  # the type of the token ids in a file with no header
    eos_id: int | None = None
    optional: frozenset[str] = frozenset()  # the `form_options` that a source may leave unused

    def __post_init__(self) -> None:
        try:
            " ".encode(self.encoding)
        except (LookupError, TypeError, UnicodeError):
            raise UsageError(f"unknown encoding {self.encoding!r}; try utf-8, utf-16 or cp1252") from None
        if self.errors not in ("strict", "replace"):
            raise UsageError(f"encoding errors must be 'strict' or 'replace', not {self.errors!r}")
        if self.ids not in (None, *ID_TYPES):
            raise UsageError(f"{option('ids')} must be {' or '.join(ID_TYPES)}, not {self.ids!r}")
        if self.eos_id is not None and not (isinstance(self.eos_id, (int, np.integer)) and self.eos_id >= 0):
            raise UsageError(f"{option('eos_id')} must be a whole number from 0, not {self.eos_id!r}")
        if self.field is not None and not isinstance(self.field, str):
            raise UsageError(f"{option('field')} must be a name, not {self.field!r}")
        if self.language and not re.fullmatch(r"[a-z]{2,3}(-[a-z]+)*", self.language):
            raise UsageError(f"the language must be a code such as en, de or zh, not {self.language!r}")

    @property
    def language(self) -> str | None:
        """Whose rules split sentences, or None if they are not split."""
        if not self.split_sentences:
            return None
        return self.split_sentences if isinstance(self.split_sentences, str) else "en"

    @property
    def form_options(self) -> frozenset[str]:
        """The names of the options that were given, among those that only some forms of corpus can honour."""
        given = {"field": self.field, "split_sentences": self.split_sentences, "ids": self.ids}
        return frozenset(name for name, value in (given | {"eos_id": self.eos_id is not None}).items() if value)

    def require_no_form_options(self) -> None:
        """For a run that reads no text."""
        if self.form_options:
            raise UsageError(f"{option(min(self.form_options))} says how to read text, but no text was given")

    @cached_property
    def codec(self) -> str:
        return "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding

    def decoder(self) -> codecs.IncrementalDecoder:
        """A TextIOWrapper would copy the text twice more, and wait for what follows a carriage return."""
        return codecs.getincrementaldecoder(self.codec)(_MARK_BAD_BYTES if self.errors == "strict" else "replace")

    def head_text(self, head: bytes) -> str:
        """The start of a file, to tell its form by. Bad bytes are reported when it is read."""
        return with_line_feeds(head.decode(self.codec, "replace"))


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


class OpenFile(io.RawIOBase):
    """The rest of a file that the user has opened, as bytes. Closing this leaves that file open."""

    def __init__(self, file: Any) -> None:
        name = getattr(file, "name", None)
        self.name = remote.public_name(name) if name and isinstance(name, str) else "the open file"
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
        return remote.public_name(url)
    return "standard input" if path == STANDARD_STREAM else os.fspath(path)


def is_pattern(path: PathName) -> bool:
    """Whether a local name has wildcards. The name of a file that exists is never a pattern."""
    return glob.escape(name := os.fspath(path)) != name and not os.path.lexists(name) and not remote.url_of(name)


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
