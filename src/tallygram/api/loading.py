"""Opening a model. It imports nothing of training, so that commands which only query start quickly."""

import math
import os
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tallygram.api.resources import Resources
from tallygram.formats.arpa_read import read_arpa
from tallygram.formats.arpa_rows import ArpaRows
from tallygram.formats.columns import ModelColumns
from tallygram.formats.model_io import read_model
from tallygram.formats.output import scratch_parent
from tallygram.memory import Budget
from tallygram.model.model import Model
from tallygram.parallel import Workers
from tallygram.text.files import STANDARD_STREAM, Decoding, PathName
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import UNKNOWN, check_unknown_spelling
from tallygram.trie.build import TooManyAdded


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

    `tokenize` and `lowercase` replace what the file says; ARPA says nothing. `unk` is how an ARPA file spells
    the unknown word, if not `<unk>` or `<UNK>`. An ARPA file too large for `memory` goes through `temp_dir`.
    """
    asked = tokenizer_asked_for(tokenize, lowercase, unk)
    resources = Resources(Budget.of(memory), scratch_parent(temp_dir, None))
    with resources.workers(threads) as workers:
        read = partial(read_model, path, Decoding(encoding, encoding_errors), unk or UNKNOWN, workers)
        loaded = None
        with suppress(TooManyAdded):
            loaded = read(partial(_arpa_columns, resources, path != STANDARD_STREAM and os.path.isfile(path)))
        loaded = loaded or read(partial(_external_columns, resources))
    columns = replace(loaded.columns, unk=unk or loaded.columns.unk)
    if asked:
        stored = columns.tokenizer or asked
        tokenizer = replace(
            asked if tokenize else stored, lowercase=stored.lowercase if lowercase is None else asked.lowercase
        )
        columns = replace(columns, tokenizer=tokenizer)
    return Model(columns, file=loaded.file, mapped=loaded.mapped)


def tokenizer_asked_for(tokenize: PathName | None, lowercase: bool | None, unk: str | None) -> Tokenizer | None:
    if unk is not None:
        check_unknown_spelling(unk)
    return None if tokenize is None and lowercase is None else Tokenizer.of(tokenize or "whitespace", bool(lowercase))


def _arpa_columns(resources: Resources, can_reread: bool, arpa: ArpaRows, workers: Workers) -> ModelColumns:
    """In memory if the listed rows fit. A header may lie, but then the rows run out before the memory does.

    Rows that the source lacks take memory too. A file is read again if they prove too many. A pipe cannot be, so it
    allows for the most that there can be, where the user has set the budget.
    """
    sizes = list(enumerate(arpa.sizes, 1))
    needed = max(size * (12 * order + 10) for order, size in sizes) + 28 * sum(arpa.sizes)
    most_added = resources.spare(needed, len(arpa.vocabulary), workers) // (16 * len(sizes) + 40)
    most_lacking = sum(size * (order - 1) * (order - 2) for order, size in sizes)
    if most_added >= (most_lacking if resources.budget.is_given and not can_reread else 0):
        return read_arpa(arpa, workers, most_added if can_reread else math.inf)
    return _external_columns(resources, arpa, workers)


def _external_columns(resources: Resources, arpa: ArpaRows, workers: Workers) -> ModelColumns:
    from tallygram.sharded.arpa import ExternalArpa
    from tallygram.sharded.scratch import open_scratch

    with open_scratch(resources.scratch_parent, "ARPA") as scratch:
        scratch.remove("*")
        return ExternalArpa(arpa, scratch, resources.budget, workers).read()
