"""The verbs that build counts and models, or read counts."""

import os
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tallygram.api.loading import tokenizer_asked_for
from tallygram.counting.counts import Counts
from tallygram.counting.loading import count_files, read_counts
from tallygram.formats.models import format_for
from tallygram.io.files import Decoding, PathName
from tallygram.io.output import check_output, scratch_parent
from tallygram.io.run_files import Inputs
from tallygram.ngrams.trie import check_order
from tallygram.pipeline.recipe import Recipe
from tallygram.pipeline.training import counts_of, estimated, held_out_of, trained
from tallygram.runtime import parallel
from tallygram.runtime.budget import Budget
from tallygram.runtime.errors import UsageError
from tallygram.runtime.resources import Resources
from tallygram.scoring.model import Model
from tallygram.smoothing.cutoffs import cutoffs_for
from tallygram.smoothing.estimate import check_method
from tallygram.smoothing.method import Method
from tallygram.smoothing.methods.registry import DEFAULT_METHOD, as_method
from tallygram.text.corpus import Corpus, CorpusLike
from tallygram.text.encode import Encoder, KeptText, Reading
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import UNKNOWN
from tallygram.text.vocabulary_rules import VocabularyRules, WordList, listed_vocabulary

DEFAULT_ORDER = 5


def train(
    corpus: CorpusLike,
    order: int = DEFAULT_ORDER,
    method: Method | str = DEFAULT_METHOD,
    *,
    dev: "CorpusLike | None" = None,
    tokenize: PathName | Tokenizer = "whitespace",
    lowercase: bool = False,
    vocab: WordList | None = None,
    max_vocab: int | None = None,
    min_count: int = 1,
    closed_vocab: bool = False,
    unk: str = UNKNOWN,
    field: str | None = None,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    prune: int | Sequence[int] | None = None,
    keep_words: WordList | None = None,
    max_ngrams: int | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    temp_dir: PathName | None = None,
    client: Any = None,
    output: PathName | None = None,
    format: str | None = None,
) -> Model:
    """`count` and then `estimate`, within a memory budget or on a cluster.

    A method that needs held-out text and gets no `dev` tunes on some of the training sentences. `prune` gives
    count cut-offs from the unigrams up, `keep_words` drops the n-grams with other words in the same way, and
    `max_ngrams` is a size to prune to.

    A corpus too large for `memory` goes through files in `temp_dir`. `client` is a Dask client, or a scheduler's
    address or file. `output` saves the model before the files in `temp_dir` are removed, so that a run stopped while
    it saves can resume.
    """
    method, decoding = as_method(method), Decoding(encoding, encoding_errors, field)
    check_order(order)
    check_method(method, order, dev is not None)
    reading = _reading(tokenize, lowercase, vocab, max_vocab, min_count, closed_vocab, unk, decoding)
    kept = None if keep_words is None else listed_vocabulary(keep_words, reading.tokenizer, unk, decoding)
    cutoffs = cutoffs_for(prune, max_ngrams, order, method, kept)
    resources = Resources(Budget.of(memory), scratch_parent(temp_dir, output, client is not None), client)
    text = Corpus.of(corpus, decoding)
    held_out = None if dev is None else Corpus.of(dev, decoding)
    inputs = text.inputs | _option_inputs(reading, tokenize, vocab, keep_words)
    if held_out:
        inputs |= held_out.inputs
    if output is not None:
        check_output(output, inputs)
        if format_for(output, format) == "arpa":
            method.unseen_rule.require_normalized("write ARPA")
    dev_text = KeptText(held_out, reading.tokenizer) if held_out else None
    recipe = Recipe(int(order), reading, method, cutoffs, dev_text, max_ngrams)
    with resources.threads(threads), trained(text, recipe, resources) as columns:
        model = Model(columns, inputs=inputs)
        if output is not None:
            model.save(output, format=format, threads=parallel.thread_count())
    return model


def count(
    corpus: CorpusLike,
    order: int = DEFAULT_ORDER,
    *,
    tokenize: PathName | Tokenizer = "whitespace",
    lowercase: bool = False,
    vocab: WordList | None = None,
    max_vocab: int | None = None,
    min_count: int = 1,
    closed_vocab: bool = False,
    unk: str = UNKNOWN,
    field: str | None = None,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
) -> Counts:
    """Count the n-grams of a corpus, up to `order`.

    A corpus is a path (a file, a folder or "-"), an iterable of Paths, or an iterable of sentences, each a
    string or a list of tokens. `vocab` is a file or an iterable of words; `max_vocab` keeps the most frequent,
    and `min_count` those seen so often. Other words become `<unk>` or, with `closed_vocab`, are an error.
    `unk` is another spelling of `<unk>`, in the text and in export. `field` is where the text is in JSON Lines or
    Parquet files. `tokenize` is a name, or the path of a SentencePiece model or a tokenizer.json.
    """
    check_order(order)
    decoding = Decoding(encoding, encoding_errors, field)
    reading = _reading(tokenize, lowercase, vocab, max_vocab, min_count, closed_vocab, unk, decoding)
    text = Corpus.of(corpus, decoding)
    with parallel.threads(threads):
        encoder = Encoder(text, reading)
        deque(encoder.hold(), maxlen=0)
        vocabulary, ids = encoder.finish()
        counts = counts_of(ids, vocabulary, int(order), encoder)
    return replace(counts, inputs=text.inputs | _option_inputs(reading, tokenize, vocab))


def estimate(
    counts: Counts,
    method: Method | str = DEFAULT_METHOD,
    *,
    dev: "CorpusLike | None" = None,
    prune: int | Sequence[int] | None = None,
    max_ngrams: int | None = None,
    field: str | None = None,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
) -> Model:
    """Smooth counts into a model. The method is a name, or an object that holds its parameters.

    Those that are not given are tuned on `dev`, a held-out corpus, if there is one.
    """
    if not isinstance(counts, Counts):
        raise UsageError(f"estimate takes the result of count, not {counts!r:.60}; for text, use train")
    method, held_out, inputs = as_method(method), None, counts.inputs | counts.own_files
    check_method(method, counts.order, dev is not None, from_counts=True)
    if dev is not None:
        text = KeptText(Corpus.of(dev, Decoding(encoding, encoding_errors, field)), counts.tokenizer or Tokenizer())
        held_out = held_out_of(text, counts.vocabulary, counts.order)
        inputs |= text.inputs
    cutoffs = cutoffs_for(prune, max_ngrams, counts.order, method)
    with parallel.threads(threads):
        return Model(estimated(counts, method, held_out, cutoffs, max_ngrams), inputs=inputs)


def load_counts(
    paths: PathName | Iterable[PathName],
    order: int | None = None,
    *,
    tokenize: PathName | None = None,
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
    tokenizer, decoding = tokenizer_asked_for(tokenize, lowercase, unk), Decoding(encoding, encoding_errors)
    with parallel.threads(threads):
        found = count_files([paths] if isinstance(paths, (str, os.PathLike)) else paths)
        return read_counts(found, order, tokenizer, unk, decoding)


def _option_inputs(reading: Reading, tokenize: object, *word_lists: object) -> Inputs:
    return Inputs.of(tokenize if reading.tokenizer.source else None, *word_lists)


def _reading(
    tokenize: PathName | Tokenizer,
    lowercase: bool,
    vocab: WordList | None,
    max_vocab: int | None,
    min_count: int,
    closed_vocab: bool,
    unk: str,
    decoding: Decoding,
) -> Reading:
    tokenizer = Tokenizer.of(tokenize, lowercase)
    rules = VocabularyRules.of(vocab, max_vocab, min_count, closed_vocab, tokenizer, unk, decoding)
    return Reading(tokenizer, unk, rules)
