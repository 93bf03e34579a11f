"""Reading a model in the format that its content shows, and writing one in the format that its name asks for.

Most formats are imported only when they are met, since every command starts here.
"""

import codecs
import math
import os
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from tallygram.formats.kenlm.header import Header, Sections
from tallygram.formats.kenlm.options import COMPACT_TRIE, KenlmOptions
from tallygram.formats.kenlm.probing import ProbingFile
from tallygram.formats.kenlm.words import HashedVocabulary
from tallygram.formats.own_files import read_model_file, write_model_file
from tallygram.formats.settings_file import SettingsFile, write_with_settings
from tallygram.io import files
from tallygram.io.decoding import Decoding
from tallygram.io.files import PathName
from tallygram.io.kinds import Kind
from tallygram.io.mapping import MappedFile
from tallygram.io.opening import Input, open_input
from tallygram.io.output import is_plain_file, open_output, split_compression
from tallygram.ngrams.column_layout import ColumnLayout
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.settings import UnseenRule
from tallygram.ngrams.store import Store
from tallygram.runtime import progress
from tallygram.runtime.errors import UsageError, holding_warnings, option, warn
from tallygram.runtime.resources import Resources
from tallygram.text.vocabulary import UNKNOWN

if TYPE_CHECKING:
    from tallygram.formats.arpa_rows import RowSource

StoredModel: TypeAlias = Layout | ProbingFile

MODEL_KINDS = (Kind.MODEL, Kind.ARPA, Kind.KENLM)
FORMATS = ("tally", "arpa", "kenlm", "kenlm-trie")
_FORMATS_BY_SUFFIX = {".arpa": "arpa", ".lm": "arpa", ".bin": "kenlm", ".binary": "kenlm", ".klm": "kenlm"}


@dataclass(frozen=True)
class ModelReading:
    """What a user can say about a file that is not one of our own."""

    decoding: Decoding | None = field(default_factory=Decoding)  # None takes an ARPA file's bytes as they are
    unk: str = UNKNOWN  # how the file spells the unknown word
    missing_unknown: float = -math.inf  # its log probability, if the file has none
    with_settings: bool = True  # whether a settings file beside it counts


def read_model(path: PathName, resources: Resources, reading: ModelReading) -> StoredModel:
    """An ARPA file gives a `ColumnLayout`, which is not yet `ready_for_queries`."""
    repairs: set[str] = set()
    with progress.stage("Reading the model", files.total_size([path])) as advance, open_input(path, advance) as opened:
        if opened.kind == Kind.MODEL:
            return read_model_file(opened.whole(), opened.name, resources)
        if opened.kind and opened.kind not in MODEL_KINDS:
            raise opened.wrong_kind("is not a model")
        beside = SettingsFile.beside(path) if reading.with_settings else None
        as_written = replace(reading, unk=beside.of_model.unk) if beside else reading
        if opened.kind == Kind.KENLM:
            content = opened.whole()
            model = _read_kenlm(content, opened.name, resources)
            whole: Any = Sections(content, opened.name).data
            deque(beside.watch([(0, whole)]) if beside else (), maxlen=0)
        else:
            from tallygram.formats.arpa_syntax import ArpaReader

            lines = opened.lines(reading.decoding) if reading.decoding else _raw_lines(opened)
            reader = ArpaReader(beside.watch(lines) if beside else lines, opened.name)
            with holding_warnings(repairs) if beside else nullcontext():  # in case it must be read again
                model = _from_rows(reader, resources, as_written.unk, reading.missing_unknown)
    settings = beside.of_model if beside and beside.confirm() else None
    if (unk := settings.unk if settings else reading.unk) != as_written.unk:
        del model  # before the next is made
        model = read_model(path, resources, replace(reading, unk=unk, with_settings=False))
        repairs.clear()
    for message in sorted(repairs):
        warn(message)
    return replace(model, settings=settings) if settings else model


def ready_for_queries(model: StoredModel) -> StoredModel:
    return model.as_plain() if isinstance(model, ColumnLayout) else model


def _from_rows(
    rows: "RowSource", resources: Resources, unk: str = UNKNOWN, missing_unknown: float = -math.inf
) -> ColumnLayout:
    from tallygram.formats.arpa_read import layout_from_rows
    from tallygram.formats.arpa_rows import ArpaRows

    return layout_from_rows(ArpaRows(rows, unk, missing_unknown), resources)


def _raw_lines(opened: Input) -> Iterator[tuple[int, bytes]]:
    """Latin-1 gives each byte the code point of its own value, so any bytes come back unchanged."""
    for first_line, data in opened.lines(Decoding("latin-1")):
        yield first_line, data if data.isascii() else data.decode().encode("latin-1").removeprefix(codecs.BOM_UTF8)


def _read_kenlm(content: bytes | MappedFile, name: str, resources: Resources) -> StoredModel:
    header = Header.read(Sections(content, name))
    if not header.is_trie:
        return ProbingFile.read(content, name)
    from tallygram.formats.kenlm.trie_read import TrieFileRows

    model = _from_rows(TrieFileRows(content, name), resources).as_plain()
    words = model.vocabulary if header.has_words else HashedVocabulary(model.vocabulary.text, model.vocabulary.offsets)
    return replace(model, vocabulary=words).with_settings(quantized=header.is_quantized)


def recovered(file: ProbingFile, resources: Resources) -> Layout:
    """The n-grams behind a probing file's hashes."""
    from tallygram.formats.kenlm.recovery import ProbingRows

    if resources.budget.is_given:
        raise UsageError(f"a probing file's n-grams are recovered in memory, so that cannot keep to {option('memory')}")
    return replace(_from_rows(ProbingRows(file), resources).as_plain(), settings=file.settings)


def format_for(path: PathName, format: str | None, compact: bool = False) -> str:
    if format is None:
        suffix = ".arpa" if path == files.STANDARD_STREAM else os.path.splitext(split_compression(path)[0])[1]
        format = _FORMATS_BY_SUFFIX.get(suffix, "tally")
        if compact and format == "kenlm":  # of KenLM's two kinds, only the trie can be quantised
            return "kenlm-trie"
    if format not in FORMATS:
        raise UsageError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    if compact and format in ("arpa", "kenlm"):
        raise UsageError(
            f"{option('compact', True)} is for the model file or a KenLM trie, not for the format {format}"
        )
    return format


def check_format(path: PathName, format: str | None, unseen: UnseenRule, *, compact: bool = False) -> str:
    """The format. Refuses, before any long work, one that cannot hold a model with this rule."""
    format = format_for(path, format, compact)
    if format != "tally":
        unseen.require_normalized("write ARPA" if format == "arpa" else "write a KenLM file")
    return format


def can_write_early(path: PathName, format: str, compact: bool) -> bool:
    """Whether the output can be written while the model is still being made."""
    return format == "tally" and not compact and is_plain_file(path)


def write_model(model: Layout, path: PathName, format: str, compact: bool, store: Store) -> None:
    """For the model file, the layout must be compact already if that is wanted."""
    if format == "tally":
        with open_output(path) as out:
            write_model_file(model, out)
    elif format == "arpa":
        from tallygram.formats.arpa_write import write_arpa

        write_with_settings(path, model.settings, partial(write_arpa, model))
    else:
        write_kenlm(model, path, COMPACT_TRIE if compact else KenlmOptions(is_trie=format == "kenlm-trie"), store)


def write_kenlm(model: Layout, path: PathName, options: KenlmOptions, store: Store) -> None:
    from tallygram.formats.arpa_write import warn_if_order_is_high
    from tallygram.formats.kenlm.probing_write import write_probing
    from tallygram.formats.kenlm.trie_write import write_trie

    warn_if_order_is_high(len(options.header(model.sizes).sizes))
    write_with_settings(
        path, model.settings, partial(write_trie if options.is_trie else write_probing, model, options, store)
    )
