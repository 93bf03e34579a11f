"""The small JSON file beside an exported model or count text, with the settings that those formats cannot hold.

An exported file that needs settings has a mark inside it, so that their absence is noticed. The settings file records
the size and checksum of the content that it was written for, and applies to no other.
"""

import base64
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass
from itertools import chain
from typing import Any

from tallygram.formats.kenlm_binary.header import has_settings_mark
from tallygram.io import remote
from tallygram.io.compression import COMPRESSIONS
from tallygram.io.files import STANDARD_STREAM, PathName, display_name, is_file, is_pattern, open_raw
from tallygram.io.listing import list_data
from tallygram.io.output import Writer, check_output, is_stream, open_output, remove_output
from tallygram.io.run_files import Inputs
from tallygram.ngrams.settings import CountSettings, ModelSettings
from tallygram.runtime.errors import InputError, OutputError, option, warn
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.vocabulary_rules import MappedWords
from tallygram.text.words.vocabulary import UNKNOWN, check_unknown_spelling

SUFFIX = ".tallygram.json"

# The first line of a text file that needs settings. KenLM accepts lines before \data\ only if they start with "#".
ARPA_MARK = b"# This model needs the settings in its .tallygram.json file\n"
# To SRILM and to us this is a comment. It has two columns so that a reader of tables sees a row with the count 0.
COUNTS_MARK = b"##needs-its-.tallygram.json-file\t+0\n"


@dataclass
class TextDigest:
    """The size and checksum of a file's content, whatever its compression and line ends."""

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


def _behind_link(path: PathName) -> PathName:
    """Saving to a symbolic link replaces the file that it points to, so the settings belong beside that file."""
    return os.path.realpath(path) if os.path.islink(path) else path


def check_output_and_settings(path: PathName, inputs: Inputs) -> None:
    """`check_output`, also for a settings file that writing to `path` would replace."""
    check_output(path, inputs)
    if os.path.exists(name := settings_path(_behind_link(path))):
        check_output(name, inputs)


def _losses(settings: ModelSettings | CountSettings) -> list[str]:
    """What a reader would get wrong without these settings, as phrases for a warning."""
    options = (settings.tokenizer or Tokenizer()).options
    if settings.unk != UNKNOWN:
        options.append(option("unk", settings.unk))
    losses = []
    if isinstance(settings, CountSettings):
        if settings.closed:
            options.append(option("closed_vocab", True))
        if settings.mapped.tokens:
            losses.append("that the vocabulary was limited, so add no text to these counts")
    elif settings.unknown_words > 1:
        losses.append("how many words <unk> stands for, so unknown words will get other scores")
    if options:
        losses.insert(0, f"its options, so give `{' '.join(options)}` whenever you use it")
    return losses


def needs_settings(settings: ModelSettings | CountSettings) -> bool:
    """Whether an export with these settings gets a settings file. Its writer must then put the mark into it."""
    return bool(_losses(settings))


def settings_notice(path: PathName, settings: ModelSettings | CountSettings) -> str | None:
    """One line that tells the user of the second file that an export to `path` has written, if it has."""
    if is_stream(path) or not needs_settings(settings):
        return None
    notice = f"Also wrote {display_name(settings_path(_behind_link(path)))}: keep it beside {display_name(path)}"
    if settings.tokenizer and not settings.tokenizer.is_plain:
        return f"{notice}. Other programs do not read it, so give them text that is tokenised ({settings.tokenizer})"
    return f"{notice}. Other programs do not read it, so they may treat unknown words differently"


def write_with_settings(
    path: PathName, settings: ModelSettings | CountSettings, write: Callable[[Writer], None]
) -> None:
    """Export a file, and beside it any settings that its format loses. A stream gets a warning instead."""
    if is_stream(path):
        with open_output(path) as out:
            write(out)
        if losses := _losses(settings):
            warn(
                f"this format cannot hold {'; nor '.join(losses)}. tallygram will read the output only if it is given "
                f"{option('tokenize')}. Saving to a named file keeps all settings"
            )
        return
    _leave_to_copies(_behind_link(path))
    name = settings_path(_behind_link(path))
    if needs_settings(settings):
        _replace_pair(path, name, settings, write)
    else:
        with open_output(path) as out:
            write(out)
        remove_output(name)  # the settings of an earlier file of this name


def _replace_pair(
    path: PathName, name: str, settings: ModelSettings | CountSettings, write: Callable[[Writer], None]
) -> None:
    """Replace an exported file and its settings file `name`, so that they fit each other wherever the run stops.

    Two files cannot be renamed in one step. So the settings file is replaced first, by one that has both the earlier
    settings and the new ones. Then the exported file is replaced, and last the earlier settings are dropped.
    """
    earlier, digest, has_new_settings = _fields_in(name), TextDigest(), False
    try:
        with open_output(path) as out:
            out.observer = digest.add
            write(out)
            fields = _fields_of(settings, digest)
            _write_fields(name, earlier | {"newer": [fields, *earlier.get("newer", [])]} if earlier else fields)
            has_new_settings = True
    except OutputError:
        # An upload may have arrived although it reported a failure, so a remote file keeps the settings for both.
        if has_new_settings and not remote.url_of(path):
            with suppress(OutputError):  # the settings for both will serve too
                if earlier:
                    _write_fields(name, earlier)
                else:
                    remove_output(name)
        raise
    if earlier:
        with suppress(OutputError):  # the new pair is already whole
            _write_fields(name, fields)


def _fields_of(settings: ModelSettings | CountSettings, digest: TextDigest) -> dict[str, Any]:
    tokenizer = settings.tokenizer
    described = tokenizer and tokenizer.description | {"source": base64.b64encode(tokenizer.source).decode()}
    fields: dict[str, Any] = {"text": asdict(digest), "tokenizer": described, "unk": settings.unk}
    if isinstance(settings, ModelSettings):
        fields |= {"unknown_words": settings.unknown_words, "expected_unknown_rate": settings.expected_unknown_rate}
        return fields | {"quantized": settings.quantized}
    return fields | {"closed": settings.closed, "mapped": astuple(settings.mapped)}


def _fields_in(name: str) -> dict[str, Any]:
    """The content of a settings file that is about to be replaced. Empty if it is missing or damaged."""
    if not is_file(name):
        return {}
    with open_raw(name) as file:
        content = file.read()
    try:
        fields: dict[str, Any] = json.loads(content)
        _SettingsEntry.all_in(fields)
    except _SIGNS_OF_DAMAGE:
        return {}
    return fields


def _write_fields(name: str, fields: dict[str, Any]) -> None:
    with open_output(name) as out:
        out.write(json.dumps(fields, indent=2).encode() + b"\n")


def _other_names(path: PathName) -> list[str]:
    """The names that this file would get from being compressed or unpacked."""
    stem, suffix = os.path.splitext(path)
    plain = stem if suffix[1:].lower() in COMPRESSIONS else os.fspath(path)
    return [plain, *(f"{plain}.{each}" for each in COMPRESSIONS)]


def _leave_to_copies(path: PathName) -> None:
    """Before `path` is written anew, give its settings to any compressed or unpacked copy that may rely on them."""
    for copy in filter(os.path.isfile, _other_names(path)):
        if not os.path.exists(settings_path(copy)) and (fields := _fields_in(settings_path(path))):
            _write_fields(settings_path(copy), fields | {"inherited": True})


_SIGNS_OF_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


@dataclass(frozen=True)
class _SettingsEntry:
    """The settings for one content of the exported file."""

    digest: TextDigest
    of_model: ModelSettings
    of_counts: CountSettings
    is_inherited: bool  # whether it was written for a file of another name, of which this one may be a copy

    @classmethod
    def all_in(cls, fields: dict[str, Any]) -> list["_SettingsEntry"]:
        """The entries of a settings file, newest first. There are several only if an export stopped half way."""
        return [cls._of(each) for each in (*fields.get("newer", []), fields)]

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> "_SettingsEntry":
        check_unknown_spelling(unk := fields["unk"])
        if (tokenizer := fields["tokenizer"]) is not None:
            tokenizer = Tokenizer.from_description(tokenizer, base64.b64decode(tokenizer["source"]))
        of_model = ModelSettings(
            tokenizer=tokenizer,
            unk=unk,
            unknown_words=fields.get("unknown_words", 1),
            expected_unknown_rate=fields.get("expected_unknown_rate"),
            quantized=bool(fields.get("quantized")),
        )
        mapped = MappedWords(*map(int, fields.get("mapped", ())))
        of_counts = CountSettings(tokenizer=tokenizer, unk=unk, closed=bool(fields.get("closed")), mapped=mapped)
        return cls(TextDigest(**fields["text"]), of_model, of_counts, bool(fields.get("inherited")))


def _read_entries(name: str, exported_name: str) -> list[_SettingsEntry]:
    with open_raw(name) as file:
        content = file.read()
    try:
        return _SettingsEntry.all_in(json.loads(content))
    except _SIGNS_OF_DAMAGE:
        raise InputError(
            f"{display_name(name)}, which holds the settings of {exported_name}, is damaged. Copy it again, or delete "
            f"it and give {option('tokenize')} yourself"
        ) from None


def is_marked(head: bytes) -> bool:
    """Whether the file that starts with `head` says that it needs settings."""
    return has_settings_mark(head) or any(mark.rstrip() in head for mark in (ARPA_MARK, COUNTS_MARK))


class SettingsFile:
    """The settings of an exported file that is being read.

    They are only a claim until all of the file's content has gone through `watch`, and `confirm` agrees.
    """

    def __init__(self, path: PathName, names: Sequence[str], is_marked: bool, is_optional: bool) -> None:
        """`names` are the settings files that may fit the exported file at `path`, the likeliest first."""
        self._path, self._is_marked, self._is_optional = path, is_marked, is_optional
        self._has_own_file, self._found = settings_path(path) in names, TextDigest()
        # Each further file is read only if those before it do not fit.
        self._entries = (entry for name in names for entry in _read_entries(name, display_name(path)))
        self._first = next(self._entries, None)
        self.of_model = self._first.of_model if self._first else ModelSettings()
        self.of_counts = self._first.of_counts if self._first else CountSettings()
        if is_marked and not is_optional and not self._first:
            raise self._refusal()

    @classmethod
    def beside(cls, path: PathName, head: bytes = b"", is_optional: bool = False) -> "SettingsFile | None":
        """The settings of the file whose content starts with `head`; None if it neither has nor needs any.

        They are also found through a link, and where the file has since been compressed or unpacked. If the file is
        marked and they are missing or stale, that is an error, or with `is_optional` a warning from `confirm`.
        """
        if is_pattern(path):
            path = list_data([path]).paths[0]
        if url := remote.url_of(path):
            path, names = url, [settings_path(url)]
        elif path != STANDARD_STREAM and os.path.isfile(path):
            real_path = os.path.realpath(path)
            names = list(map(settings_path, [path, real_path, *_other_names(path), *_other_names(real_path)]))
        else:
            names = []
        marked = is_marked(head)
        settings = cls(path, list(filter(is_file, dict.fromkeys(names))), marked, is_optional)
        return settings if marked or settings.is_found else None

    @property
    def is_found(self) -> bool:
        return self._first is not None

    def watch(self, blocks: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        for first_line, data in blocks:
            self.add_content(data)
            yield first_line, data

    def add_content(self, data: Any) -> None:
        if self.is_found:
            self._found.add(data)

    def confirm(self) -> bool:
        """Whether any settings fit the content. If so, `of_model` and `of_counts` are now those."""
        for entry in chain([self._first] if self._first else [], self._entries):
            if entry.digest == self._found:
                self.of_model, self.of_counts = entry.of_model, entry.of_counts
                return True
        if self._is_marked and not self._is_optional:
            raise self._refusal()
        if self._is_marked:
            warn(f"{self._problem()}. It is read without them, so unknown words may get other scores")
        elif self._is_stale():
            warn(
                f"{self._problem()}, so those settings are not applied. "
                "Export it again, or delete that file and give the tokeniser's options yourself"
            )
        return False

    def _is_stale(self) -> bool:
        """Whether the settings were written for a file of this very name. Only asked once they do not fit."""
        return self._has_own_file and self._first is not None and not self._first.is_inherited

    def _problem(self) -> str:
        name, settings_name = display_name(self._path), display_name(settings_path(self._path))
        if self._is_stale():
            return f"{name} has changed since {settings_name} was written with its settings"
        if is_stream(self._path):
            return f"{name} needs the settings in its {SUFFIX} file, which cannot be found for a stream"
        return f"{name} needs the settings in {settings_name}, which is missing"

    def _refusal(self) -> InputError:
        remedy = "Give the file's name" if is_stream(self._path) else "Copy the two files together, or export it again"
        return InputError(
            f"{self._problem()}. {remedy}. To read it without its settings, say how its text was split with "
            f"{option('tokenize')}; {option('tokenize', 'whitespace')} reads it as other programs do"
        )
