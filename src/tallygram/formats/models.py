"""Reading a model in the format that its content shows, and writing one in the format that its name asks for."""

from dataclasses import replace
from functools import partial

from tallygram.formats.arpa_read import read_arpa
from tallygram.formats.arpa_rows import ArpaRows
from tallygram.formats.arpa_syntax import ArpaReader
from tallygram.formats.arpa_write import write_arpa
from tallygram.formats.kenlm_trie import KenlmTrieReader
from tallygram.formats.own_files import read_model_file, write_model_file
from tallygram.formats.settings_file import SettingsFile, write_with_settings
from tallygram.io import files
from tallygram.io.files import Decoding, PathName
from tallygram.io.kinds import Kind
from tallygram.io.opening import open_input
from tallygram.io.output import open_output, split_compression
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.settings import UnseenRule
from tallygram.runtime import progress
from tallygram.runtime.errors import UsageError, option
from tallygram.runtime.resources import Resources
from tallygram.text.vocabulary import UNKNOWN

FORMATS = ("arpa", "tally")


def read_model(
    path: PathName, resources: Resources, decoding: Decoding, unk: str = UNKNOWN, *, with_settings: bool = True
) -> Layout:
    """`unk` is how the file spells the unknown word. `with_settings` applies any settings file beside an ARPA file."""
    with progress.stage("Reading the model", files.total_size([path])) as advance, open_input(path, advance) as opened:
        if opened.kind == Kind.MODEL:
            return read_model_file(opened.whole(), opened.name)
        if opened.kind == Kind.KENLM:
            return read_arpa(ArpaRows(KenlmTrieReader(opened.whole(), opened.name), unk), resources)
        if opened.kind not in (None, Kind.ARPA):
            raise opened.wrong_kind("is not a model")
        beside, lines = SettingsFile.beside(path) if with_settings else None, opened.lines(decoding)
        if not beside:
            return read_arpa(ArpaRows(ArpaReader(lines, opened.name), unk), resources)
        model = read_arpa(ArpaRows(ArpaReader(beside.watch(lines), opened.name), beside.of_model.unk), resources)
    if beside.confirm():
        return replace(model, settings=beside.of_model)
    return model if model.settings.unk == unk else read_model(path, resources, decoding, unk, with_settings=False)


def format_for(path: PathName, format: str | None, compact: bool = False) -> str:
    if format is None:
        is_arpa = path == files.STANDARD_STREAM or split_compression(path)[0].endswith((".arpa", ".lm"))
        format = "arpa" if is_arpa else "tally"
    if format not in FORMATS:
        raise UsageError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    if compact and format == "arpa":
        raise UsageError(f"{option('compact')} is for the model file, not for ARPA")
    return format


def check_format(path: PathName, format: str | None, unseen: UnseenRule, order: int | None) -> None:
    """Refuse, before any long work, a format that cannot hold a model of this rule and order."""
    if format_for(path, format) == "arpa":
        unseen.require_normalized("write ARPA")


def write_model(model: Layout, path: PathName, format: str) -> None:
    if format == "arpa":
        model.settings.unseen.require_normalized("write ARPA")
        write_with_settings(path, model.settings, partial(write_arpa, model))
    else:
        with open_output(path) as out:
            write_model_file(model, out)
