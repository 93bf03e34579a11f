"""Choosing a model's format: by content for reading, and by name for writing."""

import glob
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from tallygram import progress
from tallygram.errors import InputError, UsageError
from tallygram.formats.arpa_read import read_arpa
from tallygram.formats.arpa_rows import ArpaRows
from tallygram.formats.arpa_syntax import ArpaReader
from tallygram.formats.arpa_write import write_arpa
from tallygram.formats.columns import ModelColumns
from tallygram.formats.compact import AnyColumns
from tallygram.formats.container import Container
from tallygram.formats.kenlm_trie import KenlmTrieReader
from tallygram.formats.model_file import read_model_file, write_model_file
from tallygram.formats.output import open_output, split_compression
from tallygram.formats.settings_file import SettingsFile, TextSettings, write_with_settings
from tallygram.memory import map_file
from tallygram.parallel import Workers
from tallygram.text import files
from tallygram.text.files import Decoding, PathName
from tallygram.text.kinds import Kind, recognise

FORMATS = ("arpa", "tally")
_BINARY = (Kind.MODEL, Kind.KENLM)
ArpaBuilder = Callable[[ArpaRows, Workers], ModelColumns]


class MappedFile:
    """Keeps a mapped file open, so that another process can reach it even after its name is given to a new one."""

    def __init__(self, path: PathName, file: BinaryIO) -> None:
        self.path, self._descriptor = os.path.realpath(path), os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def is_in_place(self) -> bool:
        status = files.file_status(self.path)
        return status is not None and os.path.samestat(status, os.fstat(self._descriptor))


def names_of_mapped_file(path: str) -> Iterator[str]:
    """The path itself and then, on Linux, the files that had this name and that a process still keeps open."""
    yield path
    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):  # closed since it was listed
            if os.readlink(link) == f"{path} (deleted)":
                yield link


@dataclass(frozen=True)
class Loaded:
    columns: AnyColumns
    file: Container | None = None  # None for ARPA
    mapped: MappedFile | None = None


def read_model(
    path: PathName,
    decoding: Decoding,
    unk: str,
    workers: Workers,
    build: ArpaBuilder = read_arpa,
    settings_file: SettingsFile | None = None,
) -> Loaded:
    name = files.display_name(path)
    with files.open_raw(path) as raw:
        if path != files.STANDARD_STREAM and raw.seekable() and (kind := recognise(raw.peek()[:64])) in _BINARY:
            return _read_binary(kind, map_file(raw), name, MappedFile(path, raw), unk, workers, build)
        with (
            progress.stage("Reading the model", files.total_size([path])) as advance,
            files.decompressed(raw, name, advance) as stream,
        ):
            if (kind := recognise(stream.peek())) in _BINARY:
                return _read_binary(kind, stream.read(), name, None, unk, workers, build)
            if kind not in (None, Kind.ARPA):
                raise InputError(f"{name} is not a model: it is {kind.value}")
            blocks = files.line_blocks(stream, name, decoding)
            reader = ArpaReader(settings_file.watch(blocks) if settings_file else blocks, name, workers)
            return Loaded(build(ArpaRows(reader, unk), workers))


def _read_binary(
    kind: Kind | None, buffer: Any, name: str, mapped: MappedFile | None, unk: str, workers: Workers, build: ArpaBuilder
) -> Loaded:
    if kind == Kind.KENLM:
        return Loaded(build(ArpaRows(KenlmTrieReader(buffer, name, workers), unk), workers))
    file = Container.parse(buffer, name)
    return Loaded(read_model_file(file, workers), file, mapped)


def format_for(path: PathName, format: str | None, compact: bool = False) -> str:
    if format is None:
        is_arpa = path == files.STANDARD_STREAM or split_compression(path)[0].endswith((".arpa", ".lm"))
        format = "arpa" if is_arpa else "tally"
    if format not in FORMATS:
        raise UsageError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    if compact and format == "arpa":
        raise UsageError("--compact is for the model file, not for ARPA")
    return format


def write_model(model: AnyColumns, path: PathName, format: str, workers: Workers) -> None:
    if format == "tally":
        with open_output(path) as out:
            write_model_file(model, out, workers)
        return
    assert isinstance(model, ModelColumns)
    model.unseen.require_normalized("write ARPA")
    settings = TextSettings(model.tokenizer, model.unk, model.unknown_words)
    write_with_settings(path, settings, lambda out: write_arpa(model, out, workers))
