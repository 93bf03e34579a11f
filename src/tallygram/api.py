"""The public verbs, which join the stages."""

from dataclasses import replace

from tallygram.counting.counter import count_ngrams
from tallygram.counting.counts import Counts
from tallygram.errors import UsageError
from tallygram.formats.model_io import read_model
from tallygram.formats.output import identities
from tallygram.model.model import Model
from tallygram.parallel import Workers
from tallygram.smoothing.estimate import estimate_columns
from tallygram.smoothing.method import Method
from tallygram.smoothing.registry import DEFAULT_METHOD, as_method
from tallygram.text.corpus import Corpus, CorpusLike
from tallygram.text.encode import encode_corpus
from tallygram.text.files import Decoding, PathName
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import UNKNOWN, check_unknown_spelling
from tallygram.trie.trie import check_order

DEFAULT_ORDER = 5


def train(
    corpus: CorpusLike,
    order: int = DEFAULT_ORDER,
    method: Method | str = DEFAULT_METHOD,
    *,
    tokenize: str = "whitespace",
    lowercase: bool = False,
    unk: str = UNKNOWN,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
) -> Model:
    """`count` and then `estimate`, in less memory than the two calls would take."""
    method = as_method(method)
    text = Corpus.of(corpus, Decoding(encoding, encoding_errors))
    with Workers(threads) as workers:
        columns = estimate_columns(_count(text, order, Tokenizer(tokenize, lowercase), unk, workers), method, workers)
    return Model(columns, inputs=identities(text.paths))


def count(
    corpus: CorpusLike,
    order: int = DEFAULT_ORDER,
    *,
    tokenize: str = "whitespace",
    lowercase: bool = False,
    unk: str = UNKNOWN,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
) -> Counts:
    """Count the n-grams of a corpus, up to `order`.

    A corpus is a path (a file, a folder or "-"), an iterable of Paths, or an iterable of sentences, each a
    string or a list of tokens. `unk` is another spelling of `<unk>`, in the text and in ARPA export.
    """
    text = Corpus.of(corpus, Decoding(encoding, encoding_errors))
    with Workers(threads) as workers:
        return _count(text, order, Tokenizer(tokenize, lowercase), unk, workers)


def estimate(counts: Counts, method: Method | str = DEFAULT_METHOD, *, threads: int | None = None) -> Model:
    """Smooth counts into a model. The method is a name, or an object that holds its parameters."""
    if not isinstance(counts, Counts):
        raise UsageError(f"estimate takes the result of count, not {counts!r:.60}; for text, use train")
    with Workers(threads) as workers:
        return Model(estimate_columns(counts, as_method(method), workers), inputs=counts.inputs)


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
    asked = Tokenizer(tokenize or "whitespace", bool(lowercase))
    if unk is not None:
        check_unknown_spelling(unk)
    with Workers(threads) as workers:
        loaded = read_model(path, Decoding(encoding, encoding_errors), unk or UNKNOWN, workers)
    columns = replace(loaded.columns, unk=unk or loaded.columns.unk)
    if tokenize is not None or lowercase is not None:
        stored = columns.tokenizer or asked
        tokenizer = Tokenizer(tokenize or stored.name, stored.lowercase if lowercase is None else asked.lowercase)
        columns = replace(columns, tokenizer=tokenizer)
    return Model(columns, file=loaded.file, mapped_path=loaded.mapped_path)


def _count(corpus: Corpus, order: int, tokenizer: Tokenizer, unk: str, workers: Workers) -> Counts:
    check_order(order)
    check_unknown_spelling(unk)
    check_unknown_spelling(tokenizer.token(unk))
    vocabulary, text = encode_corpus(corpus, tokenizer, unk, workers)
    trie, counts, suffixes = count_ngrams(text, vocabulary, int(order), workers)
    return Counts(vocabulary, tokenizer, unk, trie, tuple(counts), tuple(suffixes), identities(corpus.paths))
