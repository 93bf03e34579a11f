"""The verbs that build counts and models, or read counts."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tallygram.api.loading import tokenizer_asked_for
from tallygram.counting.counts import Counts
from tallygram.counting.encoded import EncodedText
from tallygram.counting.loading import CountReading, count_files, read_counts
from tallygram.counting.saving import CountsOutput
from tallygram.io import remote
from tallygram.io.decoding import Decoding
from tallygram.io.files import PathName
from tallygram.io.output import resources_for
from tallygram.io.run_files import Inputs
from tallygram.ngrams.settings import CountSettings
from tallygram.ngrams.trie import check_order
from tallygram.pipeline.recipe import Recipe
from tallygram.pipeline.training import count_within_budget, model_from_counts, train_model
from tallygram.runtime.budget import Memory
from tallygram.runtime.errors import UsageError, option, warn
from tallygram.scoring.model import Model
from tallygram.scoring.saving import ModelOutput
from tallygram.smoothing.cutoffs import cutoffs_for
from tallygram.smoothing.estimate import Estimation, check_method
from tallygram.smoothing.method import Method
from tallygram.smoothing.methods.maximum_likelihood import MaximumLikelihood
from tallygram.smoothing.methods.registry import DEFAULT_METHOD, as_method
from tallygram.smoothing.tuning.held_out_text import HeldOutText
from tallygram.text.corpus import Corpus, CorpusLike
from tallygram.text.encode import Encoder, KeptText
from tallygram.text.options import TextOptions
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.vocabulary_rules import WordList
from tallygram.text.words.vocabulary import END, UNKNOWN

DEFAULT_ORDER = 5


def train(
    corpus: CorpusLike,
    order: int = DEFAULT_ORDER,
    method: Method | str = DEFAULT_METHOD,
    *,
    dev: "CorpusLike | None" = None,
    tokenize: PathName | Tokenizer = "whitespace",
    lowercase: bool = False,
    like: str | None = None,
    vocab: WordList | None = None,
    max_vocab: int | None = None,
    min_count: int = 1,
    closed_vocab: bool = False,
    unk: str = UNKNOWN,
    field: str | Sequence[str] | None = None,
    delimiter: str | None = None,
    quoting: str | None = None,
    header_line: int | None = None,
    split_sentences: bool | str = False,
    ids: str | None = None,
    eos_id: int | None = None,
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
    compact: bool = False,
) -> Model:
    """`count` and then `estimate`, within a memory budget or on a cluster.

    The options from `tokenize` to `encoding_errors` are those of `count`.

    Args:
        corpus: The training text, as `count` takes it.
        order: The length of the longest n-gram.
        method: A smoothing method's name, or an object that holds its parameters.
        dev: Held-out text, on which the parameters that are not given are tuned. A method that needs it and gets
            none tunes on some of the training sentences.
        prune: Count cut-offs, from the unigrams up. An n-gram seen no more often than that is dropped.
        keep_words: A file or list of words. N-grams with any other word are dropped, as by a cut-off.
        max_ngrams: A size to prune the model to.
        threads: How many to use. The default is one for each core.
        memory: The most to use, such as "2G". A corpus that needs more goes through scratch files.
        temp_dir: The folder for those files.
        client: A Dask client, or a scheduler's address or file, to train on a cluster.
        output: Where to save the model. That happens before the scratch files are removed, so that a run that is
            stopped while it saves can resume. The model that is returned may map that file, as a loaded one does.
        format: That of `output`, whatever its name, as for `Model.save`.
        compact: Whether to quantise `output`, as for `Model.save`.
    """
    options = TextOptions(
        tokenize,
        lowercase,
        vocab,
        max_vocab,
        min_count,
        closed_vocab,
        unk,
        field,
        encoding,
        encoding_errors,
        split_sentences,
        ids,
        eos_id,
        delimiter=delimiter,
        quoting=quoting,
        header_line=header_line,
        like=like,
    )
    method = as_method(method)
    check_order(order)
    check_method(method, order, dev is not None)
    reading, cutoffs = options.reading, cutoffs_for(prune, max_ngrams, order, method, options.word_list(keep_words))
    resources = resources_for(threads, memory, temp_dir, output, client=client)
    text, [held_out] = options.corpora(corpus, dev)
    inputs = text.inputs | options.inputs | Inputs.of(keep_words) | (held_out.inputs if held_out else Inputs())
    if output is None and (compact or format):
        raise UsageError(f"{'compact' if compact else 'format'}= says how to save the model, so it needs output=")
    saved = None if output is None else ModelOutput.checked(output, format, compact, method.unseen_rule, inputs)
    recipe = Recipe(method, cutoffs, max_ngrams, order=int(order), reading=reading, dev=options.held_out(held_out))
    return Model(train_model(text, recipe, resources, saved), inputs)


def count(
    corpus: CorpusLike,
    order: int = DEFAULT_ORDER,
    *,
    tokenize: PathName | Tokenizer = "whitespace",
    lowercase: bool = False,
    like: str | None = None,
    vocab: WordList | None = None,
    max_vocab: int | None = None,
    min_count: int = 1,
    closed_vocab: bool = False,
    unk: str = UNKNOWN,
    field: str | Sequence[str] | None = None,
    delimiter: str | None = None,
    quoting: str | None = None,
    header_line: int | None = None,
    split_sentences: bool | str = False,
    ids: str | None = None,
    eos_id: int | None = None,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
    memory: Memory = None,
    temp_dir: PathName | None = None,
    client: Any = None,
    output: PathName | None = None,
    format: str | None = None,
) -> Counts:
    """Count the n-grams of a corpus, within a memory budget or on a cluster.

    Args:
        corpus: A path (a file, a folder, a pattern, a URL or "-"), an iterable of Paths, or an open file. Or an
            iterable of sentences, each a string or a list of tokens. Or records: dicts, or a table of pandas, Polars,
            Arrow or Hugging Face.
        order: The length of the longest n-gram.
        tokenize: How to split text: a tokeniser's name, the path or URL of a SentencePiece model or a
            tokenizer.json, or a Hugging Face repository, as "owner/name".
        lowercase: Whether to lower-case the text first.
        like: "ccnet" or "datatrove", to fold each line as that pipeline does before SentencePiece splits it. The counts
            and the model record this, and fold every query in the same way.
        vocab: The words to keep, as a file or an iterable. Other words become `<unk>`.
        max_vocab: Keep only so many of the most frequent words.
        min_count: Keep only the words seen so often.
        closed_vocab: Have no `<unk>`, so that a word that is not kept is an error.
        unk: Another spelling of `<unk>`, in the text and in export.
        field: Name of the column or JSON key that holds the text, or a list of names whose texts form one document.
            Each line of the text is a sentence.
        delimiter: Character between the cells of a CSV or TSV file. By default it is found from the header.
        quoting: "csv" if quotes enclose cells, or "none" if they are part of the text. By default the file settles it.
        header_line: Number of the line or row that holds a table's header, counting from 1.
        split_sentences: Whether to unwrap paragraphs and find their sentences. True goes by the rules of English,
            and a code such as "de" by those of that language.
        ids: "uint16" or "uint32", for raw files of token ids. A .npy file names its own type.
        eos_id: The token id that ends each document in such files.
        encoding: That of the files.
        encoding_errors: What to do with bytes that are not valid in it: "strict" stops, and "replace" goes on.
        threads: How many to use. The default is one for each core.
        memory: The most to use, such as "2G". A corpus that needs more goes through scratch files.
        temp_dir: The folder for those files.
        client: A Dask client, or a scheduler's address or file, to count on a cluster.
        output: Where to save the counts, as for `train`.
        format: That of `output`, whatever its name, as for `Counts.save`.
    """
    options = TextOptions(
        tokenize,
        lowercase,
        vocab,
        max_vocab,
        min_count,
        closed_vocab,
        unk,
        field,
        encoding,
        encoding_errors,
        split_sentences,
        ids,
        eos_id,
        delimiter=delimiter,
        quoting=quoting,
        header_line=header_line,
        like=like,
    )
    check_order(order)
    recipe = Recipe(MaximumLikelihood(), order=int(order), reading=options.reading, dev=None, only_counts=True)
    resources = resources_for(threads, memory, temp_dir, output, client=client)
    text = Corpus.of(corpus, options.decoding)
    inputs = text.inputs | options.inputs
    if output is None and format:
        raise UsageError("format= says how to save the counts, so it needs output=")
    saved = None if output is None else CountsOutput.checked(output, format, inputs)
    return Counts(count_within_budget(text, recipe, resources, saved), inputs)


def count_corpus(corpus: CorpusLike, order: int, options: TextOptions) -> Counts:
    """In memory, for work that must be there anyway."""
    check_order(order)
    reading, text = options.reading, Corpus.of(corpus, options.decoding)
    return Counts(
        EncodedText.read(Encoder(text, reading)).count(int(order), keep_ids=False), text.inputs | options.inputs
    )


def estimate(
    counts: Counts,
    method: Method | str = DEFAULT_METHOD,
    *,
    dev: "CorpusLike | None" = None,
    prune: int | Sequence[int] | None = None,
    max_ngrams: int | None = None,
    field: str | Sequence[str] | None = None,
    delimiter: str | None = None,
    quoting: str | None = None,
    header_line: int | None = None,
    split_sentences: bool | str = False,
    ids: str | None = None,
    eos_id: int | None = None,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
    memory: int | str | None = None,
    temp_dir: PathName | None = None,
) -> Model:
    """Smooth counts into a model. The options from `field` to `encoding_errors` say how to read `dev`, as for `count`.

    Args:
        counts: From `count` or `load_counts`.
        method: A smoothing method's name, or an object that holds its parameters.
        dev: Held-out text, on which the parameters that are not given are tuned.
        prune: Count cut-offs, from the unigrams up. An n-gram seen no more often than that is dropped.
        max_ngrams: A size to prune the model to.
        threads: How many to use. The default is one for each core.
        memory: The most to use, such as "2G". What does not fit goes through scratch files, as may the model.
        temp_dir: The folder for those files.
    """
    resources = resources_for(threads, memory, temp_dir)
    if not isinstance(counts, Counts):
        raise UsageError(f"estimate takes the result of count, not {counts!r:.60}; for text, use train")
    method, held_out, inputs = as_method(method), None, counts.inputs | counts.own_files
    check_method(method, counts.order, dev is not None, from_counts=True)
    if inputs.files and not counts[END]:  # a table typed by hand, for a worked example, need have no markers
        warn(
            "these counts have no </s>, so the model gives the end of a sentence next to no probability, which will "
            f"dominate every score. Score with {option('eos', False)}, or count text with sentence markers"
        )
    decoding = Decoding(
        encoding,
        encoding_errors,
        field,
        split_sentences,
        ids,
        eos_id,
        delimiter=delimiter,
        quoting=quoting,
        header_line=header_line,
    )
    if dev is None:
        decoding.require_no_form_options()
    else:
        text = KeptText(Corpus.of(dev, decoding), counts.tokenizer or Tokenizer(), counts.data.settings.unk)
        held_out = HeldOutText.of(text, counts.vocabulary, counts.order)
        inputs, resources = inputs | text.inputs, resources.reserving(text.size + text.longest_line_bytes)
    estimation = Estimation(method, cutoffs_for(prune, max_ngrams, counts.order, method), max_ngrams)
    return Model(model_from_counts(counts.data, estimation, held_out, resources), inputs)


def load_counts(
    paths: PathName | Iterable[PathName],
    order: int | None = None,
    *,
    tokenize: PathName | None = None,
    lowercase: bool | None = None,
    like: str | None = None,
    unk: str | None = None,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
    memory: int | str | None = None,
    temp_dir: PathName | None = None,
    client: Any = None,
) -> Counts:
    """Read counts from files, and add them up.

    Args:
        paths: Counts files, SRILM count files, Google Books files or Web 1T folders.
        order: The highest order to keep. By default all are kept.
        tokenize: How the text was split, as for `count`. Another tool's files do not record that.
        lowercase: Whether the text was lower-cased.
        like: The pipeline whose folding the text had, as for `count`.
        unk: How the files spell the unknown word, if not `<unk>`.
        encoding: That of the text files.
        encoding_errors: What to do with bytes that are not valid in it, as for `count`.
        threads: How many to use. The default is one for each core.
        memory: The most to use, such as "2G". What does not fit goes through scratch files, as may the result.
        temp_dir: The folder for those files.
        client: A Dask client, or a scheduler's address or file, whose workers then parse the text files.
    """
    if order is not None:
        check_order(order)
    tokenizer = tokenizer_asked_for(tokenize, lowercase, unk)
    if like is not None:
        tokenizer = replace(tokenizer or Tokenizer(), lowercase=lowercase is not False, like=like)
    given = CountSettings(tokenizer=tokenizer, unk=unk or UNKNOWN)
    resources = resources_for(threads, memory, temp_dir, client=client)
    found = count_files([paths] if isinstance(paths, (str, os.PathLike)) else paths)
    if any(map(remote.url_of, found)):
        resources = replace(resources, budget=remote.reserving_client(resources.budget))
    reading = CountReading(order, given, Decoding(encoding, encoding_errors))
    if client is None:
        counts = read_counts(found, reading, resources)
    else:
        from tallygram.pipeline.count_files import read_counts_on_cluster  # slow to import

        counts = read_counts_on_cluster(found, reading, resources)
    return replace(counts, data=counts.data.with_settings(unk=unk)) if unk else counts
