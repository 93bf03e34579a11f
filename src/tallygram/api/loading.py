"""Opening a model. It imports nothing of training, so that commands which only query start quickly."""

from dataclasses import replace

from tallygram.formats.models import read_model
from tallygram.io.files import Decoding, PathName
from tallygram.io.output import scratch_parent
from tallygram.ngrams.layout import Layout
from tallygram.runtime import parallel
from tallygram.runtime.budget import spelling_bytes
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
    """Open a model, in whichever format its content shows it to be.

    Args:
        path: A model file, an ARPA file or a KenLM binary, perhaps compressed; "-" is standard input.
        tokenize: How to split text, as for `count`, in place of what the file says. Another tool's ARPA says nothing.
        lowercase: Whether to lower-case text, in place of what the file says.
        unk: How an ARPA file spells the unknown word, if not `<unk>` or `<UNK>`.
        encoding: That of an ARPA file.
        encoding_errors: What to do with bytes that are not valid in it, as for `count`.
        threads: How many to use. The default is one for each core.
        memory: The most to use, such as "2G". An ARPA file that needs more goes through scratch files.
        temp_dir: The folder for those files.
    """
    asked = tokenizer_asked_for(tokenize, lowercase, unk)
    resources = Resources.of(threads, memory, scratch_parent(temp_dir, None))
    with parallel.threads(resources.threads):
        layout = read_model(path, resources, Decoding(encoding, encoding_errors), unk or UNKNOWN)
    if resources.budget.is_given:
        _require_file_to_fit(layout, resources)
    tokenizer = layout.settings.tokenizer
    if asked:
        stored = tokenizer or asked
        tokenizer = replace(
            asked if tokenize else stored, lowercase=stored.lowercase if lowercase is None else asked.lowercase
        )
    return Model(layout.with_settings(tokenizer=tokenizer, unk=unk or layout.settings.unk))


def load_as_kenlm(path: PathName) -> Model:
    """As KenLM would see it: no settings beside an ARPA file count, and an unknown word is `<unk>` itself."""
    resources = Resources.of(None, None, scratch_parent(None, None))
    with parallel.threads(resources.threads):
        return Model(read_model(path, resources, Decoding(), with_settings=False).with_settings(unknown_words=1))


def tokenizer_asked_for(tokenize: PathName | None, lowercase: bool | None, unk: str | None) -> Tokenizer | None:
    """None if the options leave it to the file. Checks all three."""
    if unk is not None:
        check_unknown_spelling(unk)
    return None if tokenize is None and lowercase is None else Tokenizer.of(tokenize or "whitespace", bool(lowercase))


def _require_file_to_fit(layout: Layout, resources: Resources) -> None:
    """A model file's vocabulary is held in memory. So is all of it if it is compressed or piped, and so not mapped."""
    if not layout.file:
        return
    budget, vocabulary = resources.budget, layout.vocabulary
    if not layout.file.mapped:
        size = 2 * sum(array.nbytes for array in (vocabulary.arrays | layout.arrays).values())  # in parts, then joined
        budget = replace(budget.beside(size), held_by="a compressed or piped model file, which is read whole")
    budget.beside(spelling_bytes(len(vocabulary.text))).room(len(vocabulary), resources.threads)
