"""Opening a model. It imports nothing of training, so that commands which only query start quickly."""

import math
import os
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tallygram.formats.arpa_read import read_arpa
from tallygram.formats.arpa_rows import ArpaRows
from tallygram.formats.models import Loaded, read_model
from tallygram.formats.settings_file import SettingsFile
from tallygram.io.files import STANDARD_STREAM, Decoding, PathName
from tallygram.io.kinds import Kind, kind_of_file
from tallygram.io.output import scratch_parent
from tallygram.ngrams.build import TooManyAdded
from tallygram.ngrams.layout import ModelColumns
from tallygram.runtime import parallel
from tallygram.runtime.budget import Budget, spelling_bytes
from tallygram.runtime.resources import Resources
from tallygram.scoring.model import Model
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import UNKNOWN, check_unknown_spelling


def load(
    path: PathName,
    *,
    tokenize: PathName | None = None,
    lowercase: bool | None = None,
    unk: str | None = None,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
    memory: int | str | None = None,
    temp_dir: PathName | None = None,
) -> Model:
    """Open a model file or read an ARPA file, whichever its content shows it to be.

    `tokenize` and `lowercase` replace what the file says; another tool's ARPA says nothing. `unk` is how an ARPA
    file spells the unknown word, if not `<unk>` or `<UNK>`. An ARPA file too large for `memory` goes through
    `temp_dir`.
    """
    asked = tokenizer_asked_for(tokenize, lowercase, unk)
    resources = Resources(Budget.of(memory), scratch_parent(temp_dir, None))
    loaded = _read_with_settings(path, Decoding(encoding, encoding_errors), unk, resources, threads)
    if loaded.file and resources.budget.is_given:
        with resources.threads(threads):
            _require_file_to_fit(loaded, resources.budget)
    columns = replace(loaded.columns, unk=unk or loaded.columns.unk)
    if asked:
        stored = columns.tokenizer or asked
        tokenizer = replace(
            asked if tokenize else stored, lowercase=stored.lowercase if lowercase is None else asked.lowercase
        )
        columns = replace(columns, tokenizer=tokenizer)
    return Model(columns, file=loaded.file, mapped=loaded.mapped)


def load_as_kenlm(path: PathName) -> Model:
    """As KenLM would see it: no settings beside an ARPA file count, and an unknown word is `<unk>` itself."""
    loaded = _read(path, Decoding(), UNKNOWN, Resources(Budget.of(None), scratch_parent(None, None)), None)
    return Model(replace(loaded.columns, unknown_words=1), file=loaded.file, mapped=loaded.mapped)


def _read_with_settings(
    path: PathName, decoding: Decoding, unk: str | None, resources: Resources, threads: int | None
) -> Loaded:
    if not (beside := SettingsFile.beside(path)) or kind_of_file(path) != Kind.ARPA:
        return _read(path, decoding, unk or UNKNOWN, resources, threads)
    settings = beside.settings
    loaded = _read(path, decoding, settings.unk, resources, threads, beside)
    if beside.confirm():
        return Loaded(replace(loaded.columns, tokenizer=settings.tokenizer, unknown_words=settings.unknown_words))
    return loaded if settings.unk == (unk or UNKNOWN) else _read(path, decoding, unk or UNKNOWN, resources, threads)


def _read(
    path: PathName,
    decoding: Decoding,
    unk: str,
    resources: Resources,
    threads: int | None,
    beside: SettingsFile | None = None,
) -> Loaded:
    with resources.threads(threads):
        read = partial(read_model, path, decoding, unk, settings_file=beside)
        with suppress(TooManyAdded):
            return read(partial(_arpa_columns, resources, path != STANDARD_STREAM and os.path.isfile(path)))
        return read(partial(_external_columns, resources))


def tokenizer_asked_for(tokenize: PathName | None, lowercase: bool | None, unk: str | None) -> Tokenizer | None:
    if unk is not None:
        check_unknown_spelling(unk)
    return None if tokenize is None and lowercase is None else Tokenizer.of(tokenize or "whitespace", bool(lowercase))


def _require_file_to_fit(loaded: Loaded, budget: Budget) -> None:
    """A model file's vocabulary is held in memory. So is all of it if it is compressed or piped, and so not mapped."""
    vocabulary = loaded.columns.vocabulary
    if loaded.file and not loaded.mapped:
        size = sum(column.nbytes for column in loaded.file.columns.values())
        # Twice, since the parts that are read are then joined.
        budget = replace(budget.beside(2 * size), held_by="a compressed or piped model file, which is read whole")
    budget.beside(spelling_bytes(len(vocabulary.text))).room(len(vocabulary), parallel.thread_count())


def _arpa_columns(resources: Resources, can_reread: bool, arpa: ArpaRows) -> ModelColumns:
    """In memory if the listed rows fit. A header may lie, but then the rows run out before the memory does.

    Rows that the source lacks take memory too. A file is read again if they prove too many. A pipe cannot be, so it
    allows for the most that there can be.
    """
    sizes = list(enumerate(arpa.sizes, 1))
    needed = max(size * (12 * order + 10) for order, size in sizes) + 28 * sum(arpa.sizes)
    needed += spelling_bytes(len(arpa.vocabulary.text))
    most_added = resources.spare(needed, len(arpa.vocabulary)) // (16 * len(sizes) + 40)
    most_lacking = sum(size * (order - 1) * (order - 2) for order, size in sizes)
    if most_added >= (0 if can_reread else most_lacking):
        return read_arpa(arpa, most_added if can_reread else math.inf)
    return _external_columns(resources, arpa)


def _external_columns(resources: Resources, arpa: ArpaRows) -> ModelColumns:
    from tallygram.pipeline.shards.arpa import ExternalArpa
    from tallygram.pipeline.shards.scratch import open_scratch

    with open_scratch(resources.scratch_parent, "ARPA") as scratch:
        scratch.remove("*")
        return ExternalArpa(arpa, scratch, resources.budget).read()
