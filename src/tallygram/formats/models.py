"""Choosing a model's format: by content for reading, and by name for writing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tallygram.formats.arpa_read import read_arpa
from tallygram.formats.arpa_rows import ArpaRows
from tallygram.formats.arpa_syntax import ArpaReader
from tallygram.formats.arpa_write import write_arpa
from tallygram.formats.kenlm_trie import KenlmTrieReader
from tallygram.formats.model_file import read_model_file, write_model_file
from tallygram.formats.settings_file import SettingsFile, TextSettings, write_with_settings
from tallygram.io import files
from tallygram.io.array_file import Container
from tallygram.io.files import Decoding, PathName
from tallygram.io.kinds import Kind, recognise
from tallygram.io.mapping import MappedFile, map_file
from tallygram.io.output import open_output, split_compression
from tallygram.ngrams.compact import AnyColumns
from tallygram.ngrams.layout import ModelColumns
from tallygram.runtime import progress
from tallygram.runtime.errors import InputError, UsageError

FORMATS = ("arpa", "tally")
_BINARY = (Kind.MODEL, Kind.KENLM)
ArpaBuilder = Callable[[ArpaRows], ModelColumns]


@dataclass(frozen=True)
class Loaded:
    columns: AnyColumns
    file: Container | None = None  # None for ARPA
    mapped: MappedFile | None = None


def read_model(
    path: PathName,
    decoding: Decoding,
    unk: str,
    build: ArpaBuilder = read_arpa,
    settings_file: SettingsFile | None = None,
) -> Loaded:
    name = files.display_name(path)
    with files.open_raw(path) as raw:
        if path != files.STANDARD_STREAM and raw.seekable() and (kind := recognise(raw.peek()[:64])) in _BINARY:
            return _read_binary(kind, map_file(raw), name, MappedFile(path, raw), unk, build)
        with (
            progress.stage("Reading the model", files.total_size([path])) as advance,
            files.decompressed(raw, name, advance) as stream,
        ):
            if (kind := recognise(stream.peek())) in _BINARY:
                return _read_binary(kind, stream.read(), name, None, unk, build)
            if kind not in (None, Kind.ARPA):
                raise InputError(f"{name} is not a model: it is {kind.value}")
            blocks = files.line_blocks(stream, name, decoding)
            reader = ArpaReader(settings_file.watch(blocks) if settings_file else blocks, name)
            return Loaded(build(ArpaRows(reader, unk)))


def _read_binary(
    kind: Kind | None, buffer: Any, name: str, mapped: MappedFile | None, unk: str, build: ArpaBuilder
) -> Loaded:
    if kind == Kind.KENLM:
        return Loaded(build(ArpaRows(KenlmTrieReader(buffer, name), unk)))
    file = Container.parse(buffer, name)
    return Loaded(read_model_file(file), file, mapped)


def format_for(path: PathName, format: str | None, compact: bool = False) -> str:
    if format is None:
        is_arpa = path == files.STANDARD_STREAM or split_compression(path)[0].endswith((".arpa", ".lm"))
        format = "arpa" if is_arpa else "tally"
    if format not in FORMATS:
        raise UsageError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    if compact and format == "arpa":
        raise UsageError("--compact is for the model file, not for ARPA")
    return format


def write_model(model: AnyColumns, path: PathName, format: str) -> None:
    if format == "tally":
        with open_output(path) as out:
            write_model_file(model, out)
        return
    assert isinstance(model, ModelColumns)
    model.unseen.require_normalized("write ARPA")
    settings = TextSettings(model.tokenizer, model.unk, model.unknown_words)
    write_with_settings(path, settings, lambda out: write_arpa(model, out))
