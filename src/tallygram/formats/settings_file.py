"""The small JSON file beside an ARPA or count text file, with the settings that those formats cannot hold.

It records the size and checksum of the text that it was written for, and applies to no other.
"""

import base64
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from tallygram.io.compression import COMPRESSIONS
from tallygram.io.files import STANDARD_STREAM, PathName, open_raw
from tallygram.io.output import Writer, is_stream, open_output
from tallygram.runtime.errors import InputError, warn
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import UNKNOWN, check_unknown_spelling
from tallygram.text.vocabulary_rules import MappedWords

SUFFIX = ".tallygram.json"


@dataclass(frozen=True)
class TextSettings:
    """The defaults are what a reader assumes of a file that has no settings beside it."""

    tokenizer: Tokenizer | None = None
    unk: str = UNKNOWN
    unknown_words: float = 1  # of a model
    closed: bool = False  # of counts
    mapped: MappedWords = field(default_factory=MappedWords)  # of counts

    def losses(self) -> list[str]:
        """What a reader would get wrong without them, each in the words of a warning."""
        flags = (self.tokenizer or Tokenizer()).flags
        flags += [f"--unk {self.unk}"] * (self.unk != UNKNOWN) + ["--closed-vocab"] * self.closed
        losses = [f"its options, so give `{' '.join(flags)}` whenever you use it"] * bool(flags)
        if self.unknown_words > 1 or self.mapped.tokens:
            losses.append("how many words <unk> stands for, so unknown words will get other scores")
        return losses


@dataclass
class TextDigest:
    """Of a file's text, whatever its compression and line ends."""

    size: int = 0
    crc32: int = 0

    def add(self, data: Any) -> None:
        from zlib_ng import zlib_ng

        self.size, self.crc32 = self.size + len(data), zlib_ng.crc32(data, self.crc32)


def settings_path(path: PathName) -> str:
    return os.fspath(path) + SUFFIX


def write_with_settings(path: PathName, settings: TextSettings, write: Callable[[Writer], None]) -> None:
    """Write a text format, and beside it any settings that it loses. A stream gets a warning instead."""
    losses, digest = settings.losses(), TextDigest()
    with open_output(path) as out:
        write(_DigestingWriter(out, digest) if losses else out)
    if is_stream(path):
        if losses:
            warn(f"this format cannot hold {'; nor '.join(losses)}. Saving to a named file keeps all settings")
    elif losses:
        fields = asdict(settings)
        if settings.tokenizer:
            source = base64.b64encode(settings.tokenizer.source).decode()
            fields["tokenizer"] = {"name": settings.tokenizer.name, "lowercase": settings.tokenizer.lowercase}
            fields["tokenizer"]["source"] = source
        with open_output(settings_path(path)) as out:
            out.write(json.dumps({"text": asdict(digest), **fields}, indent=2).encode() + b"\n")
    else:
        with suppress(FileNotFoundError):  # those of an earlier file of this name
            os.unlink(settings_path(path))


class _DigestingWriter(Writer):
    def __init__(self, out: Writer, digest: TextDigest) -> None:
        self._out, self._digest = out, digest

    def write(self, data: Any, advance: Any = None) -> None:
        self._digest.add(data)
        self._out.write(data, advance)


class SettingsFile:
    """Its `settings` are only a claim until all of the text has gone through `watch`, and `confirm` agrees."""

    def __init__(self, name: str, text_path: PathName) -> None:
        self._name, self._text_name, self._found = name, os.fspath(text_path), TextDigest()
        with open_raw(name) as file:
            content = file.read()
        try:
            fields = json.loads(content)
            self._expected = TextDigest(**fields.pop("text"))
            if tokenizer := fields["tokenizer"]:
                fields["tokenizer"] = Tokenizer(**tokenizer | {"source": base64.b64decode(tokenizer["source"])})
            self.settings = TextSettings(**fields | {"mapped": MappedWords(*map(int, fields["mapped"].values()))})
            check_unknown_spelling(self.settings.unk)
            if not 1 <= self.settings.unknown_words < math.inf:
                raise ValueError
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            raise InputError(
                f"{name}, which holds the settings of {self._text_name}, is damaged. Copy it again, or delete it and "
                "give the tokeniser's options yourself"
            ) from None

    @classmethod
    def beside(cls, path: PathName) -> "SettingsFile | None":
        """Also found where the text has since been compressed or unpacked."""
        if path == STANDARD_STREAM or not os.path.isfile(path):
            return None
        stem, suffix = os.path.splitext(path)
        plain = stem if suffix[1:].lower() in COMPRESSIONS else os.fspath(path)
        for text_path in (path, os.path.realpath(path), plain, *(f"{plain}.{each}" for each in COMPRESSIONS)):
            if os.path.isfile(settings_path(text_path)):
                return cls(settings_path(text_path), path)
        return None

    def watch(self, blocks: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        self._found = TextDigest()
        for first_line, data in blocks:
            self._found.add(data)
            yield first_line, data

    def confirm(self) -> bool:
        if self._found != self._expected and self._name == settings_path(self._text_name):
            warn(
                f"{self._text_name} has changed since {self._name} was written, so those settings are not applied. "
                "Export it again, or delete that file and give the tokeniser's options yourself"
            )
        return self._found == self._expected
