"""The work of the commands that stand in for KenLM's programs, where it goes beyond the public verbs."""

from functools import partial

from tallygram.api.loading import load_as_kenlm
from tallygram.formats.arpa.syntax import ArpaReader
from tallygram.formats.arpa.writing import write_arpa
from tallygram.formats.kenlm_binary.header import KenlmHeader, Sections
from tallygram.formats.kenlm_binary.options import KenlmOptions
from tallygram.formats.models import check_format, write_kenlm
from tallygram.formats.settings_file import write_with_settings
from tallygram.io.decoding import Decoding
from tallygram.io.files import STANDARD_STREAM
from tallygram.io.kinds import Kind
from tallygram.io.opening import kind_of_file, open_input
from tallygram.ngrams.settings import ModelSettings
from tallygram.runtime.display import printable
from tallygram.runtime.resources import Resources
from tallygram.scoring.model import Model, engine_of
from tallygram.scoring.saving import rows_to_save


def build_binary(
    path: str, output: str, options: KenlmOptions, missing_unknown: float, resources: Resources
) -> ModelSettings:
    """Write the model at `path` as a KenLM binary, and return its settings.

    `missing_unknown` is the log10 probability that `<unk>` gets if the model has none.
    """
    model = load_as_kenlm(path, missing_unknown, resources.scratch_parent, resources.budget, keep_settings=True)
    engine = engine_of(model)
    check_format(output, "kenlm", engine.scorer.settings.unseen)
    with rows_to_save(engine.stored, resources) as (layout, store):
        write_kenlm(layout, output, options, store)
    return engine.scorer.settings


def ngram_counts_of(path: str) -> list[int]:
    """Return the number of n-grams of each order of a saved model. Only the header of an ARPA file is read."""
    if path != STANDARD_STREAM and kind_of_file(path) != Kind.ARPA:
        return load_as_kenlm(path, keep_settings=True).ngrams
    with open_input(path) as opened:
        return ArpaReader(opened.lines(Decoding(errors="replace")), opened.name).sizes


def save_with_verbose_header(model: Model, text_name: str, output: str, resources: Resources) -> None:
    """Write a model as ARPA, below the comments that `lmplz --verbose_header` writes about its training text."""
    engine = engine_of(model)
    name = "/dev/stdin" if text_name == STANDARD_STREAM else printable(text_name)
    words = engine.scorer.settings.training_words
    header = f"# Input file: {name}\n# Token count: {words}\n# Smoothing: Modified Kneser-Ney\n"
    with rows_to_save(engine.stored, resources) as (layout, _):
        write_with_settings(output, layout.settings, partial(write_arpa, layout, comments=header))


def is_trie_file(path: str) -> bool:
    """Say whether a file is a KenLM binary in the trie layout."""
    if kind_of_file(path) != Kind.KENLM:
        return False
    with open_input(path) as opened:
        return KenlmHeader.read(Sections(opened.head, opened.name)).is_trie
