"""The verbs that show why: explain, stats and compare."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from tallygram.analysis.comparison import Comparison
from tallygram.analysis.explanation import BackoffPath, Explanation, arithmetic, backoff_path
from tallygram.analysis.splitting import ShuffledText
from tallygram.analysis.statistics import Statistics, gather_statistics
from tallygram.analysis.study import Study
from tallygram.api.building import DEFAULT_ORDER, count_corpus
from tallygram.counting.counts import Counts
from tallygram.counting.encoded import EncodedText
from tallygram.ngrams.counts import CountTrie
from tallygram.ngrams.trie import check_order
from tallygram.runtime import parallel
from tallygram.runtime.errors import InputError, UsageError, option, quoted, warn
from tallygram.scoring.model import Model, engine_of
from tallygram.scoring.scored import unknown_places
from tallygram.smoothing.estimate import Estimation, check_method, fit
from tallygram.smoothing.method import Method, SampledMethod, describe_method
from tallygram.smoothing.methods.learned import Learned
from tallygram.smoothing.methods.registry import DEFAULT_METHOD, METHODS, as_method, method_label
from tallygram.smoothing.smoothable import CountsInMemory
from tallygram.smoothing.tuning.held_out_text import HeldOutText, Sampler
from tallygram.smoothing.tuning.tunable import can_tune
from tallygram.text.blocks import Sentence
from tallygram.text.corpus import Corpus, CorpusLike
from tallygram.text.encode import Encoder, KeptText
from tallygram.text.options import TextOptions
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.unknown_rate import expected_unknown_rate
from tallygram.text.words.vocabulary import END, START, Vocabulary

Source: TypeAlias = "Model | Counts | CorpusLike"
Methods = Method | str | Iterable[Method | str]

_HELD_OUT_SHARE = 0.1
_CURVE_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2)
_MOST_TRIALS_AT_ONCE = 4  # each holds a whole model


def explain(
    source: Source,
    word: str | int,
    after: Sentence = "",
    *,
    method: Methods | None = None,
    bos: bool = False,
    dev: "CorpusLike | None" = None,
    order: int | None = None,
    threads: int | None = None,
    **text_options: Any,
) -> BackoffPath | Explanation:
    """Why a word has its probability.

    Args:
        source: A model, for its back-off path. Or counts or a corpus, for the arithmetic of each method.
        word: The token to explain.
        after: The history, as a string or a list of tokens.
        method: One smoothing method or several, as names or objects.
        bos: Whether the history starts a sentence.
        dev: Held-out text to tune the methods on.
        order: By default, counts keep their own, and a corpus is counted to the order that the history calls for.
        threads: How many to use. The default is one for each core.
        text_options: Those of `count`, such as `lowercase`.
    """
    if isinstance(source, Model):
        if text_options or any(each is not None for each in (method, dev, order, threads)):
            raise UsageError("a model is already estimated; to choose a method or options, explain counts or a corpus")
        tokenizer = engine_of(source).tokenizer
        tokens = [*_history(tokenizer, after, bos), _token(tokenizer, word, source.vocabulary)]
        is_unlisted = engine_of(source).word_table.id(tokens[-1].encode(errors="replace")) < 0
        shared_among = source.unknown_words if is_unlisted else 1
        return backoff_path(engine_of(source).layout, _ids(tokens, source.vocabulary, source.order), shared_among)
    methods, options = _methods(DEFAULT_METHOD if method is None else method), _options_for(source, text_options)
    if dev is not None and not any(map(can_tune, methods)):
        check_method(methods[0], None, has_dev=True)
    if not isinstance(source, Counts):
        source, [dev] = options.corpora(source, dev)
    tokenizer, results = options.tokenizer, []
    before = _history(tokenizer, after, bos)
    with parallel.threads(threads):
        counts = _counts(source, order, len(before) + 1, options)
        vocabulary = counts.vocabulary
        token = _token(tokenizer.for_queries(vocabulary), word, vocabulary)
        is_listed = token in vocabulary or token == tokenizer.token(counts.settings.unk)
        shared_among, ids = 1 if is_listed else counts.unknown_words, _ids([*before, token], vocabulary, counts.order)
        text = options.held_out(dev)
        held_out = HeldOutText.of(text, vocabulary, counts.order) if text else None
        for each in methods:
            tuning = held_out if can_tune(each) else None
            check_method(each, counts.order, tuning is not None, from_counts=True)
            fitted, smoother = fit(CountsInMemory(counts, each, bool(tuning)), Estimation(each), tuning)
            results.append(arithmetic(counts, fitted.levels, smoother, ids, shared_among))
    *history, spelt = (vocabulary[each] for each in ids)
    return Explanation(spelt, tuple(history), results, shared_among)


def stats(
    source: "Counts | CorpusLike",
    *,
    dev: "CorpusLike | None" = None,
    markers: bool = True,
    order: int | None = None,
    threads: int | None = None,
    **text_options: Any,
) -> Statistics:
    """How sparse the counts are.

    Args:
        source: Counts or a corpus.
        dev: Held-out text, to check what the counts foretell.
        markers: False leaves out the n-grams with `<s>` or `</s>`, as textbooks do.
        order: By default, counts keep their own, and a corpus is counted as by `count`.
        threads: How many to use. The default is one for each core.
        text_options: Those of `count`, such as `lowercase`.
    """
    options = _options_for(source, text_options)
    if not isinstance(source, Counts):
        source, [dev] = options.corpora(source, dev)
    with parallel.threads(threads):
        text, counts = options.held_out(dev), _counts(source, order, DEFAULT_ORDER, options)
        return gather_statistics(counts, np.concatenate(list(text.ids(counts.vocabulary))) if text else None, markers)


def compare(
    corpus: CorpusLike,
    *,
    dev: "CorpusLike | None" = None,
    test: "CorpusLike | None" = None,
    methods: Methods | None = None,
    orders: Iterable[int] = (2, 3, 4, 5),
    curve: bool = False,
    seed: int = 0,
    threads: int | None = None,
    **text_options: Any,
) -> Comparison:
    """Tune each method at each order, and measure its perplexity.

    Args:
        corpus: The training text, as `count` takes it.
        dev: Held-out text to tune on. By default a tenth of the corpus is split off.
        test: Text to measure on. By default a tenth of the corpus is split off.
        methods: Names or objects. The default is every method but Pitman-Yor and learned, which are slow.
        orders: The orders to try.
        curve: Whether also to train at the highest order on growing parts of the corpus.
        seed: Decides how the corpus is split, and how the test sentences are resampled.
        threads: How many to use. The default is one for each core.
        text_options: Those of `count`, such as `lowercase`.
    """
    quick_methods = [name for name, each in METHODS.items() if not issubclass(each, (SampledMethod, Learned))]
    chosen = _methods(quick_methods if methods is None else methods)
    orders = sorted(set(orders)) if isinstance(orders, Iterable) else []
    if not orders or "order" in text_options or seed < 0:
        raise UsageError("compare takes a list of `orders`, and a seed of 0 or more")
    for order in orders:
        check_order(order)
        for each in chosen:
            each.check(order)
    options = TextOptions(**text_options)
    training, held_out_corpora = options.corpora(corpus, dev, test)
    tokenizer, texts, share = options.tokenizer, list(map(options.held_out, held_out_corpora)), 1.0
    shuffled = ShuffledText.of(training, tokenizer, seed) if curve or not all(texts) else None
    if shuffled:
        for place, text in enumerate(texts):
            if not text:
                texts[place] = KeptText(_part(shuffled, share - _HELD_OUT_SHARE, share), tokenizer)
                share -= _HELD_OUT_SHARE
        training = _part(shuffled, 0, share)
    dev_text, test_text = filter(None, texts)

    with parallel.threads(threads):
        encoded = EncodedText.read(Encoder(training, options.reading))
    table = encoded.vocabulary.table_with_alias(tokenizer.token(options.unk))
    test_ids, unigrams = test_text.query_ids(table), encoded.count(1).columns[0]
    expected_rate = expected_unknown_rate(unigrams, encoded.vocabulary, encoded.settings.mapped.tokens)
    test_text.unknown_rate(encoded.vocabulary, "the test text").check(encoded.vocabulary, tokenizer, expected_rate)
    held_out: dict[int, HeldOutText] = {}
    for _, alike in groupby(orders, Sampler.most_tokens):  # the orders that tune on the same sentences
        group = list(alike)
        held_out |= dict.fromkeys(group, HeldOutText.of(dev_text, encoded.vocabulary, group[0]))
    with parallel.threads(min(_MOST_TRIALS_AT_ONCE, parallel.threads_to_use(threads))):
        study = Study(test_ids, encoded.vocabulary.start_id)
        named = _by_label(chosen)
        results, points = study.run(encoded, named, held_out), []
        if curve and shuffled:
            same_words = replace(options, vocab=encoded.vocabulary, max_vocab=None, min_count=1)
            for part in filter(None, (shuffled.part(0, share * each) for each in _CURVE_SHARES)):
                fewer = EncodedText.read(Encoder(part, same_words.reading))
                points += study.run(fewer, named, {orders[-1]: held_out[orders[-1]]})
            points += [each for each in results if each[0].order == orders[-1]]
    for message in sorted(study.warnings):
        warn(message)
    tokens, unknown = int(study.sentence_tokens.sum()), int(unknown_places(test_ids, encoded.vocabulary).sum())
    trials, growing = ([trial for trial, _ in each] for each in (results, points))
    return Comparison(trials, growing, tokens, unknown, study.resample(results + points, seed))


def _methods(methods: Methods) -> list[Method]:
    listed = methods if isinstance(methods, Iterable) and not isinstance(methods, str) else [methods]
    if not (found := list(map(as_method, listed))):
        raise UsageError("give at least one method")
    return found


def _by_label(methods: list[Method]) -> dict[str, Method]:
    """Methods that would share a label are told apart by their parameters."""
    labels = [method_label(describe_method(each)) for each in methods]
    return {
        label if labels.count(label) == 1 else repr(each): each for label, each in zip(labels, methods, strict=True)
    }


def _options_for(source: "Counts | CorpusLike", given: dict[str, Any]) -> TextOptions:
    """Beside counts, the options can only say how to decode held-out text. It is split as theirs was."""
    if not isinstance(source, Counts):
        return TextOptions(**given)
    of_tables = {"field", "delimiter", "quoting", "header_line"}
    if unused := given.keys() - {"encoding", "encoding_errors", "split_sentences", "ids", "eos_id"} - of_tables:
        raise UsageError(f"these are counts already, so {option(min(unused))} has no use")
    return TextOptions(source.tokenizer or Tokenizer(), **given)


def _counts(source: "Counts | CorpusLike", order: int | None, default_order: int, options: TextOptions) -> CountTrie:
    if isinstance(source, Counts):
        return source.data.truncated(source.order if order is None else order)
    return count_corpus(source, default_order if order is None else order, options).data


def _part(text: ShuffledText, start: float, stop: float) -> Corpus:
    if not (part := text.part(start, stop)):
        raise InputError(
            f"the corpus has too few distinct sentences to split; give {option('dev')} and {option('test')}"
        )
    return part


def _history(tokenizer: Tokenizer, after: Sentence, bos: bool) -> list[str]:
    history = tokenizer.history(after)
    return [START, *history] if bos and history[:1] != [START] else history


def _token(tokenizer: Tokenizer, word: str | int, vocabulary: Vocabulary) -> str:
    """As in `Model.prob`, a word that is not already a token is text to be split."""
    token, subwords = tokenizer.token(word), tokenizer.subwords
    if not isinstance(word, str) or token in vocabulary or (subwords and token in subwords.ids):
        return token
    tokens = tokenizer.split(word)
    if len(tokens) > 1:
        raise UsageError(f"explain takes one token, but {quoted(word)} is several; the others belong to the history")
    return tokens[0] if tokens else token


def _ids(tokens: Sequence[str], vocabulary: Vocabulary, order: int) -> list[int]:
    """The n-gram that fits the order. As in any query, a marker out of place is an unknown word."""
    ids = [vocabulary.id(token) for token in tokens]
    for place, token in enumerate(tokens):
        if ids[place] < 0 or (token == START and 0 < place < len(ids) - 1) or (token == END and place < len(ids) - 1):
            ids[place] = vocabulary.unknown_id
    return ids[-order:]
