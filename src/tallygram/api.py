"""The public verbs, which join the stages."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tallygram.arrays import WordIds
from tallygram.counting.counter import count_ngrams
from tallygram.counting.counts import Counts
from tallygram.counting.loading import count_files, read_counts
from tallygram.errors import UsageError
from tallygram.formats.model_io import read_model
from tallygram.formats.output import identities
from tallygram.model.model import Model
from tallygram.parallel import Workers
from tallygram.smoothing.estimate import check_method, estimate_columns
from tallygram.smoothing.held_out import HeldOutText
from tallygram.smoothing.method import Method
from tallygram.smoothing.registry import DEFAULT_METHOD, as_method
from tallygram.text.corpus import Corpus, CorpusLike
from tallygram.text.encode import KeptText, encode_corpus
from tallygram.text.files import Decoding, PathName
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import UNKNOWN, Vocabulary, check_unknown_spelling
from tallygram.text.vocabulary_rules import VocabularyRules, WordList
from tallygram.trie.trie import check_order

DEFAULT_ORDER = 5


def train(
    corpus: CorpusLike,
    order: int = DEFAULT_ORDER,
    method: Method | str = DEFAULT_METHOD,
    *,
    dev: "CorpusLike | None" = None,
    tokenize: str = "whitespace",
    lowercase: bool = False,
    vocab: WordList | None = None,
    max_vocab: int | None = None,
    min_count: int = 1,
    closed_vocab: bool = False,
    unk: str = UNKNOWN,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
) -> Model:
    """`count` and then `estimate`, in less memory than the two calls would take.

    A method that needs held-out text and gets no `dev` tunes on some of the training sentences.
    """
    method, tokenizer, decoding = as_method(method), Tokenizer(tokenize, lowercase), Decoding(encoding, encoding_errors)
    rules = VocabularyRules.of(vocab, max_vocab, min_count, closed_vocab, tokenizer, unk, decoding)
    job = _Counting(Corpus.of(corpus, decoding), order, tokenizer, unk, rules)
    check_method(method, order, dev is not None)
    dev_text = None if dev is None else KeptText(Corpus.of(dev, decoding), tokenizer)
    with Workers(threads) as workers:
        vocabulary, ids = job.encode(workers)
        held_out = HeldOutText.given(dev_text.ids(vocabulary), vocabulary) if dev_text else None
        if method.must_tune and not held_out:
            held_out = HeldOutText.set_aside(ids[1:], vocabulary)
        handed_over = [job.count(vocabulary, ids, workers)]  # so that estimation can free the counts as it goes
        del ids
        columns = estimate_columns(handed_over.pop(), method, held_out, workers)
    return Model(columns, inputs=identities([*job.corpus.paths, *rules.paths, *(dev_text.paths if dev_text else ())]))


def count(
    corpus: CorpusLike,
    order: int = DEFAULT_ORDER,
    *,
    tokenize: str = "whitespace",
    lowercase: bool = False,
    vocab: WordList | None = None,
    max_vocab: int | None = None,
    min_count: int = 1,
    closed_vocab: bool = False,
    unk: str = UNKNOWN,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
) -> Counts:
    """Count the n-grams of a corpus, up to `order`.

    A corpus is a path (a file, a folder or "-"), an iterable of Paths, or an iterable of sentences, each a
    string or a list of tokens. `vocab` is a file or an iterable of words; `max_vocab` keeps the most frequent,
    and `min_count` those seen so often. Other words become `<unk>` or, with `closed_vocab`, are an error.
    `unk` is another spelling of `<unk>`, in the text and in export.
    """
    tokenizer, decoding = Tokenizer(tokenize, lowercase), Decoding(encoding, encoding_errors)
    rules = VocabularyRules.of(vocab, max_vocab, min_count, closed_vocab, tokenizer, unk, decoding)
    job = _Counting(Corpus.of(corpus, decoding), order, tokenizer, unk, rules)
    with Workers(threads) as workers:
        return job.count(*job.encode(workers), workers)


def estimate(
    counts: Counts,
    method: Method | str = DEFAULT_METHOD,
    *,
    dev: "CorpusLike | None" = None,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
) -> Model:
    """Smooth counts into a model. The method is a name, or an object that holds its parameters.

    Those that are not given are tuned on `dev`, a held-out corpus, if there is one.
    """
    if not isinstance(counts, Counts):
        raise UsageError(f"estimate takes the result of count, not {counts!r:.60}; for text, use train")
    method, held_out, inputs = as_method(method), None, counts.inputs
    check_method(method, counts.order, dev is not None, from_counts=True)
    if dev is not None:
        text = KeptText(Corpus.of(dev, Decoding(encoding, encoding_errors)), counts.tokenizer or Tokenizer())
        held_out, inputs = (
            HeldOutText.given(text.ids(counts.vocabulary), counts.vocabulary),
            inputs | identities(text.paths),
        )
    with Workers(threads) as workers:
        return Model(estimate_columns(counts, method, held_out, workers), inputs=inputs)


def load(
    path: PathName,
    *,
    tokenize: str | None = None,
    lowercase: bool | None = None,
    unk: str | None = None,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
) -> Model:
    """Open a model file or read an ARPA file, whichever its content shows it to be.

    `tokenize` and `lowercase` replace what the file says; ARPA says nothing. `unk` is how an ARPA file spells
    the unknown word, if not `<unk>` or `<UNK>`.
    """
    asked = _asked_for(tokenize, lowercase, unk)
    with Workers(threads) as workers:
        loaded = read_model(path, Decoding(encoding, encoding_errors), unk or UNKNOWN, workers)
    columns = replace(loaded.columns, unk=unk or loaded.columns.unk)
    if asked:
        stored = columns.tokenizer or asked
        tokenizer = Tokenizer(tokenize or stored.name, stored.lowercase if lowercase is None else asked.lowercase)
        columns = replace(columns, tokenizer=tokenizer)
    return Model(columns, file=loaded.file, mapped_path=loaded.mapped_path)


def load_counts(
    paths: PathName | Iterable[PathName],
    order: int | None = None,
    *,
    tokenize: str | None = None,
    lowercase: bool | None = None,
    unk: str | None = None,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
) -> Counts:
    """Read and add up counts files, SRILM count files or Web 1T folders, up to `order` if that is given.

    `tokenize` and `lowercase` say how the text was split, which only our own files record.
    """
    if order is not None:
        check_order(order)
    tokenizer, decoding = _asked_for(tokenize, lowercase, unk), Decoding(encoding, encoding_errors)
    with Workers(threads) as workers:
        found = count_files([paths] if isinstance(paths, (str, os.PathLike)) else paths)
        return read_counts(found, order, tokenizer, unk, decoding, workers)


def _asked_for(tokenize: str | None, lowercase: bool | None, unk: str | None) -> Tokenizer | None:
    if unk is not None:
        check_unknown_spelling(unk)
    return None if tokenize is None and lowercase is None else Tokenizer(tokenize or "whitespace", bool(lowercase))


@dataclass(frozen=True)
class _Counting:
    corpus: Corpus
    order: int
    tokenizer: Tokenizer
    unk: str
    rules: VocabularyRules

    def __post_init__(self) -> None:
        check_order(self.order)
        check_unknown_spelling(self.unk)
        check_unknown_spelling(self.tokenizer.token(self.unk))

    def encode(self, workers: Workers) -> tuple[Vocabulary, WordIds]:
        return encode_corpus(self.corpus, self.tokenizer, self.unk, self.rules, workers)

    def count(self, vocabulary: Vocabulary, ids: WordIds, workers: Workers) -> Counts:
        trie, columns, suffixes = count_ngrams(ids, vocabulary, int(self.order), workers)
        inputs = identities([*self.corpus.paths, *self.rules.paths])
        settings = (self.tokenizer, self.unk, self.rules.closed)
        return Counts(vocabulary, trie, tuple(columns), *settings, suffixes=tuple(suffixes), inputs=inputs)
