"""The small JSON file beside an ARPA or count text file, with the settings that those formats cannot hold.

It records the size and checksum of the text that it was written for, and applies to no other.
"""

import base64
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from tallygram.io import remote
from tallygram.io.compression import COMPRESSIONS
from tallygram.io.files import STANDARD_STREAM, PathName, display_name, is_pattern, open_raw
from tallygram.io.listing import list_data
from tallygram.io.output import Writer, check_output, is_stream, open_output
from tallygram.io.run_files import Inputs
from tallygram.ngrams.settings import CountSettings, ModelSettings
from tallygram.runtime.errors import InputError, option, warn
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import UNKNOWN, check_unknown_spelling
from tallygram.text.vocabulary_rules import MappedWords

SUFFIX = ".tallygram.json"


@dataclass
class TextDigest:
    """Of a file's text, whatever its compression and line ends."""

    size: int = 0
    crc32: int = 0

    def add(self, data: Any) -> None:
        from zlib_ng import zlib_ng

        self.size, self.crc32 = self.size + len(data), zlib_ng.crc32(data, self.crc32)


def settings_path(path: PathName) -> str:
    if (url := remote.url_of(path)) and remote.is_web(url):
        address, mark, query = url.partition("?")
        return address + SUFFIX + mark + query
    return os.fspath(path) + SUFFIX


def check_output_and_settings(path: PathName, inputs: Inputs) -> None:
    """`check_output`, also for a settings file that writing to `path` would replace."""
    check_output(path, inputs)
    if os.path.exists(settings_path(path)):
        check_output(settings_path(path), inputs)


def write_with_settings(
    path: PathName, settings: ModelSettings | CountSettings, write: Callable[[Writer], None]
) -> None:
    """Write a text format, and beside it any settings that it loses. A stream gets a warning instead."""
    tokenizer, of_model = settings.tokenizer or Tokenizer(), isinstance(settings, ModelSettings)
    unknown_words, closed = getattr(settings, "unknown_words", 1), getattr(settings, "closed", False)
    mapped = getattr(settings, "mapped", MappedWords())
    options = tokenizer.options + [option("unk", settings.unk)] * (settings.unk != UNKNOWN)
    options += [option("closed_vocab", True)] * closed
    losses = [f"its options, so give `{' '.join(options)}` whenever you use it"] * bool(options)
    losses += ["how many words <unk> stands for, so unknown words will get other scores"] * (unknown_words > 1)
    losses += ["that the vocabulary was limited, so add no text to these counts"] * bool(mapped.tokens)

    digest = TextDigest()
    _leave_to_copies(path)
    with open_output(path) as out:
        out.observer = digest.add if losses else None
        write(out)
    if losses and is_stream(path):
        warn(f"this format cannot hold {'; nor '.join(losses)}. Saving to a named file keeps all settings")
    elif losses:
        source = base64.b64encode(tokenizer.source).decode()
        described = settings.tokenizer and tokenizer.description | {"source": source}
        fields: dict[str, object] = {"text": asdict(digest), "tokenizer": described, "unk": settings.unk}
        fields |= (
            {"unknown_words": unknown_words, "quantized": getattr(settings, "quantized", False)}
            if of_model
            else {"closed": closed, "mapped": astuple(mapped)}
        )
        _write_fields(path, fields)
    elif url := remote.url_of(path):
        remote.remove(settings_path(url))
    elif not is_stream(path):
        Path(settings_path(path)).unlink(missing_ok=True)  # those of an earlier file of this name


def _other_names(path: PathName) -> list[str]:
    """The names that this file would get from being compressed or unpacked."""
    stem, suffix = os.path.splitext(path)
    plain = stem if suffix[1:].lower() in COMPRESSIONS else os.fspath(path)
    return [plain, *(f"{plain}.{each}" for each in COMPRESSIONS)]


def _leave_to_copies(path: PathName) -> None:
    """Before `path` is written anew, give its settings to any compressed or unpacked copy that may rely on them."""
    for name in _other_names(path) if os.path.isfile(settings_path(path)) else ():
        if os.path.isfile(name) and not os.path.exists(settings_path(name)):
            with suppress(ValueError, TypeError):  # a damaged file is of use to no one
                _write_fields(name, json.loads(Path(settings_path(path)).read_bytes()) | {"inherited": True})


def _write_fields(path: PathName, fields: dict[str, object]) -> None:
    with open_output(settings_path(path)) as out:
        out.write(json.dumps(fields, indent=2).encode() + b"\n")


class SettingsFile:
    """Its settings are only a claim until all of the text has gone through `watch`, and `confirm` agrees."""

    def __init__(self, name: str, text_path: PathName, others: Sequence[str] = ()) -> None:
        """`others` are further files that may fit the text, if this one does not."""
        self._others = (SettingsFile(other, text_path) for other in others)
        self._name, self._text_name, self._found = display_name(name), display_name(text_path), TextDigest()
        with open_raw(name) as file:
            content = file.read()
        try:
            fields = json.loads(content)
            self._expected, unk = TextDigest(**fields["text"]), fields["unk"]
            check_unknown_spelling(unk)
            if (tokenizer := fields["tokenizer"]) is not None:
                tokenizer = Tokenizer.from_description(tokenizer, base64.b64decode(tokenizer["source"]))
            mapped, closed = MappedWords(*map(int, fields.get("mapped", ()))), bool(fields.get("closed"))
            self.of_model = ModelSettings(
                tokenizer=tokenizer,
                unk=unk,
                unknown_words=fields.get("unknown_words", 1),
                quantized=bool(fields.get("quantized")),
            )
            self._is_own = self._name == settings_path(self._text_name) and not fields.get("inherited")
            self.of_counts = CountSettings(tokenizer=tokenizer, unk=unk, closed=closed, mapped=mapped)
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            raise InputError(
                f"{self._name}, which holds the settings of {self._text_name}, is damaged. Copy it again, or delete "
                "it and give the tokeniser's options yourself"
            ) from None

    @classmethod
    def beside(cls, path: PathName) -> "SettingsFile | None":
        """Also found through a link, and where the text has since been compressed or unpacked."""
        if is_pattern(path) or "*" in (remote.url_of(path) or ""):
            path = list_data([path]).paths[0]
        if url := remote.url_of(path):
            return cls(settings_path(url), url) if remote.exists(settings_path(url)) else None
        if path == STANDARD_STREAM or not os.path.isfile(path):
            return None
        names = map(settings_path, [path, os.path.realpath(path), *_other_names(path)])
        found = list(filter(os.path.isfile, dict.fromkeys(names)))
        return cls(found[0], path, found[1:]) if found else None

    def watch(self, blocks: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        for first_line, data in blocks:
            self._found.add(data)
            yield first_line, data

    def confirm(self) -> bool:
        """Whether the settings fit the text. They may by now be those of another of the files."""
        for each in chain([self], self._others):
            if each._expected == self._found:  # noqa: SLF001
                self.of_model, self.of_counts = each.of_model, each.of_counts
                return True
        if self._is_own:
            warn(
                f"{self._text_name} has changed since {self._name} was written, so those settings are not applied. "
                "Export it again, or delete that file and give the tokeniser's options yourself"
            )
        return False
