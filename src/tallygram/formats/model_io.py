"""Choosing a model's format: by content for reading, and by name for writing."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from tallygram import progress
from tallygram.errors import InputError, UsageError, warn
from tallygram.formats.arpa_read import read_arpa
from tallygram.formats.arpa_rows import ArpaRows
from tallygram.formats.arpa_syntax import ArpaReader
from tallygram.formats.arpa_write import write_arpa
from tallygram.formats.columns import ModelColumns
from tallygram.formats.compact import AnyColumns, compacted
from tallygram.formats.container import Container
from tallygram.formats.model_file import read_model_file, write_model_file
from tallygram.formats.output import open_output, split_compression
from tallygram.memory import map_file
from tallygram.parallel import Workers
from tallygram.text import files
from tallygram.text.files import Decoding, PathName
from tallygram.text.kinds import MODEL_MAGIC, Kind, recognise

FORMATS = ("arpa", "tally")
ArpaBuilder = Callable[[ArpaRows, Workers], ModelColumns]


@dataclass(frozen=True)
class Loaded:
    columns: AnyColumns
    file: Container | None = None  # None for ARPA
    mapped_path: str | None = None


def read_model(
    path: PathName, decoding: Decoding, unk: str, workers: Workers, build: ArpaBuilder = read_arpa
) -> Loaded:
    name = files.display_name(path)
    with files.open_raw(path) as raw:
        if path != files.STANDARD_STREAM and raw.seekable() and raw.peek().startswith(MODEL_MAGIC):
            file = Container.parse(map_file(raw), name)
            return Loaded(read_model_file(file, workers), file, os.path.realpath(path))
        with (
            progress.stage("Reading the model", files.total_size([path])) as advance,
            files.decompressed(raw, name, advance) as stream,
        ):
            kind = recognise(stream.peek())
            if kind == Kind.MODEL:
                file = Container.parse(stream.read(), name)
                return Loaded(read_model_file(file, workers), file)
            if kind == Kind.KENLM:
                raise InputError(f"{name} is {kind.value}, which cannot be read; use the ARPA file it came from")
            if kind not in (None, Kind.ARPA):
                raise InputError(f"{name} is not a model: it is {kind.value}")
            reader = ArpaReader(files.line_blocks(stream, name, decoding), name, workers)
            return Loaded(build(ArpaRows(reader, unk), workers))


def format_for(path: PathName, format: str | None, compact: bool = False) -> str:
    if format is None:
        is_arpa = path == files.STANDARD_STREAM or split_compression(path)[0].endswith((".arpa", ".lm"))
        format = "arpa" if is_arpa else "tally"
    if format not in FORMATS:
        raise UsageError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    if compact and format == "arpa":
        raise UsageError("--compact is for the model file, not for ARPA")
    return format


def write_model(model: ModelColumns, path: PathName, format: str, compact: bool, workers: Workers) -> None:
    if format == "arpa":
        model = model.as_back_off("write ARPA")
    with open_output(path) as out:
        if format == "tally":
            write_model_file(compacted(model, workers) if compact else model, out, workers)
            return
        write_arpa(model, out, workers)
    if model.tokenizer and (flags := " ".join(model.tokenizer.flags)):
        warn(f"ARPA cannot hold the tokeniser, so give `{flags}` whenever you use {os.fspath(path)}")
