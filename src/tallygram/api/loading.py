"""Opening a model. It imports nothing of training, so that commands which only query start quickly."""

from dataclasses import replace

from tallygram.formats.kenlm_binary.probing import ProbingFile
from tallygram.formats.kenlm_binary.values import MISSING_UNKNOWN
from tallygram.formats.models import ModelReading, SettingsUse, StoredModel, read_model
from tallygram.io.decoding import Decoding
from tallygram.io.files import PathName
from tallygram.io.output import resources_for
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.settings import ModelSettings
from tallygram.ngrams.sink import Sink
from tallygram.ngrams.trie import LOG_ZERO
from tallygram.runtime.budget import Memory
from tallygram.runtime.resources import Resources
from tallygram.scoring._probing_scorer import ProbingScorer
from tallygram.scoring.model import Model
from tallygram.scoring.trie_scorer import TrieScorer
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.words.vocabulary import UNKNOWN, check_unknown_spelling


def load(
    path: PathName,
    *,
    tokenize: PathName | None = None,
    lowercase: bool | None = None,
    unk: str | None = None,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
    memory: Memory = None,
    temp_dir: PathName | None = None,
) -> Model:
    """Open a model, in whichever format its content shows it to be.

    Args:
        path: A model file, an ARPA file or a KenLM binary, perhaps compressed; "-" is standard input.
        tokenize: How to split text, as for `count`, in place of what the file says. Another tool's ARPA says nothing.
            With this, `lowercase` or `unk`, an exported model opens even if its settings file is missing.
        lowercase: Whether to lower-case text, in place of what the file says.
        unk: How an ARPA file spells the unknown word, if not `<unk>` or `<UNK>`.
        encoding: The encoding of the words in an ARPA file or a KenLM binary.
        encoding_errors: What to do with bytes that are not valid in it, as for `count`.
        threads: How many to use. The default is one for each core.
        memory: The most to use, such as "2G". An ARPA file that needs more goes through scratch files.
        temp_dir: The folder for those files.
    """
    resources, decoding = resources_for(threads, memory, temp_dir), Decoding(encoding, encoding_errors)
    return Model(read_as_asked(path, resources, decoding, tokenize, lowercase, unk))


def read_as_asked(
    path: PathName,
    resources: Resources,
    decoding: Decoding,
    tokenize: PathName | None,
    lowercase: bool | None,
    unk: str | None,
    sink: Sink | None = None,
) -> StoredModel:
    """`read_model`, with the options of `load` in place of what the file says."""
    asked = tokenizer_asked_for(tokenize, lowercase, unk)

    def override(settings: ModelSettings) -> ModelSettings:
        tokenizer = settings.tokenizer
        if asked:
            stored = tokenizer or asked
            tokenizer = replace(
                asked.in_place_of(stored) if tokenize else stored,
                lowercase=stored.lowercase if lowercase is None else asked.lowercase,
            )
        return replace(settings, tokenizer=tokenizer, unk=unk or settings.unk)

    use = SettingsUse.OPTIONAL if asked or unk else SettingsUse.REQUIRED
    model = read_model(path, resources, ModelReading(decoding, unk or UNKNOWN, settings=use, override=override), sink)
    if resources.budget.is_given:
        _require_file_to_fit(model, resources)
    return model


def load_as_kenlm(
    path: PathName,
    missing_unknown: float = MISSING_UNKNOWN,
    temp_dir: PathName | None = None,
    memory: Memory = None,
    keep_settings: bool = False,
) -> Model:
    """As KenLM would see it: words are bytes, no settings file counts, and an unknown word is `<unk>` itself.

    A probability of 0 is the -99 that ARPA writes for it, and in one of our own files that of a missing `<unk>`.
    `keep_settings` is for a model that is to be saved again, whose settings must go with it.
    """
    resources = resources_for(None, memory, temp_dir)
    settings = SettingsUse.OPTIONAL if keep_settings else SettingsUse.IGNORED
    stored = read_model(path, resources, ModelReading(None, UNKNOWN, missing_unknown, settings))
    if not keep_settings:  # KenLM splits at white space, even for a model of subword pieces
        stored = stored.with_settings(unknown_words=1, tokenizer=stored.settings.tokenizer or Tokenizer())
    if resources.budget.is_given:
        _require_file_to_fit(stored, resources)
    if isinstance(stored, ProbingFile):
        return Model(ProbingScorer(stored, finds_zeros=False))
    return Model(TrieScorer(stored, MISSING_UNKNOWN if stored.file else LOG_ZERO))


def tokenizer_asked_for(tokenize: PathName | None, lowercase: bool | None, unk: str | None) -> Tokenizer | None:
    """None if the options leave it to the file. Checks all three."""
    if unk is not None:
        check_unknown_spelling(unk)
    return None if tokenize is None and lowercase is None else Tokenizer.of(tokenize or "whitespace", bool(lowercase))


def _require_file_to_fit(stored: StoredModel, resources: Resources) -> None:
    """A file's vocabulary is held in memory. So is all of it if it is compressed or piped, and so not mapped."""
    file, budget, vocabulary = (
        stored.file if isinstance(stored, Layout) else stored,
        resources.budget,
        stored.vocabulary,
    )
    if not file:
        return
    if not file.mapped:
        arrays = stored.arrays.values() if isinstance(stored, Layout) else stored.tables
        size = 2 * (vocabulary.text.nbytes + sum(array.nbytes for array in arrays))  # read in parts, and then joined
        budget = replace(budget.reserving(size), held_by="a compressed or piped model file, which is read whole")
    budget.reserving_spellings(len(vocabulary.text)).room(len(vocabulary), resources.threads)
