"""The verbs that show why: explain, stats and compare."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from tallygram.analysis.comparison import Comparison, Study
from tallygram.analysis.explanation import BackoffPath, Explanation, arithmetic, backoff_path
from tallygram.analysis.splitting import ShuffledText
from tallygram.analysis.statistics import Statistics, statistics
from tallygram.api.building import DEFAULT_ORDER, count
from tallygram.counting.counts import Counts
from tallygram.io.files import Decoding
from tallygram.ngrams.trie import check_order
from tallygram.pipeline.training import held_out_of
from tallygram.runtime import parallel
from tallygram.runtime.arrays import WordIds
from tallygram.runtime.errors import InputError, UsageError, quoted, warn
from tallygram.scoring.model import Model
from tallygram.scoring.scored import unknown_places
from tallygram.smoothing.estimate import check_method, fit
from tallygram.smoothing.method import Method
from tallygram.smoothing.methods.registry import DEFAULT_METHOD, METHODS, as_method, method_label
from tallygram.smoothing.tuning.held_out_text import HeldOutText, Sampler
from tallygram.text.corpus import Corpus, CorpusLike, Sentence
from tallygram.text.encode import KeptText
from tallygram.text.tokenizer import Tokenizer
from tallygram.text.vocabulary import END, START, Vocabulary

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
    **counting: Any,
) -> BackoffPath | Explanation:
    """From a model, the back-off path. From counts or a corpus, the arithmetic of each method given.

    A corpus takes the options of `count`; its order is by default the one that the history calls for. Counts keep
    their own order unless `order` is given.
    """
    if isinstance(source, Model):
        if method is not None or dev is not None or counting:
            raise UsageError("a model is already estimated; to choose a method or options, explain counts or a corpus")
        tokenizer = source._tokenizer
        tokens = [*_history(tokenizer, after, bos), _token(tokenizer, word, source.vocabulary)]
        is_unlisted = source._table.id(tokens[-1].encode(errors="replace")) < 0
        shared_among = source.unknown_words if is_unlisted else 1
        return backoff_path(source._columns, _ids(tokens, source.vocabulary, source.order), shared_among)
    methods = _methods(DEFAULT_METHOD if method is None else method)
    tokenizer, decoding = _reading(source, counting)
    before = _history(tokenizer, after, bos)
    counts = _counts(source, len(before) + 1, counting)
    tokens = [*before, _token(tokenizer.for_queries(counts.vocabulary), word, counts.vocabulary)]
    is_listed = tokens[-1] in counts.vocabulary or tokens[-1] == tokenizer.token(counts.unk)
    shared_among = 1 if is_listed else counts.unknown_words
    if dev is not None and not any(each.can_tune for each in methods):
        check_method(methods[0], None, has_dev=True)
    text = _kept(dev, tokenizer, decoding)
    held_out = held_out_of(text, counts.vocabulary, counts.order) if text else None
    ids, results = _ids(tokens, counts.vocabulary, counts.order), []
    with parallel.threads(counting.get("threads")):
        for each in methods:
            tuning = held_out if each.can_tune else None
            check_method(each, counts.order, tuning is not None, from_counts=True)
            results.append(arithmetic(counts, fit(counts, each, tuning), ids, shared_among))
    *history, spelt = (counts.vocabulary[each] for each in ids)
    return Explanation(spelt, tuple(history), results, shared_among)


def stats(
    source: "Counts | CorpusLike", *, dev: "CorpusLike | None" = None, markers: bool = True, **counting: Any
) -> Statistics:
    """How sparse the counts are. A corpus takes the options of `count`.

    `markers=False` leaves out the n-grams with `<s>` or `</s>`, as textbooks do.
    """
    text = _kept(dev, *_reading(source, counting))
    counts = _counts(source, DEFAULT_ORDER, counting)
    with parallel.threads(counting.get("threads")):
        return statistics(counts, _all_ids(text, counts) if text else None, markers)


def compare(
    corpus: CorpusLike,
    *,
    dev: "CorpusLike | None" = None,
    test: "CorpusLike | None" = None,
    methods: Methods | None = None,
    orders: Iterable[int] = (2, 3, 4, 5),
    curve: bool = False,
    seed: int = 0,
    **counting: Any,
) -> Comparison:
    """Tune each method at each order on `dev`, and test it on `test`. Takes the options of `count`.

    If `dev` or `test` is not given, a tenth of the sentences is split off in its place. The default is every method
    but Pitman-Yor.
    """
    chosen = _methods([name for name, each in METHODS.items() if each.works_in_shards] if methods is None else methods)
    orders = sorted(set(orders)) if isinstance(orders, Iterable) else []
    if not orders or "order" in counting or seed < 0:
        raise UsageError("compare takes a list of `orders`, and a seed of 0 or more")
    for order in orders:
        check_order(order)
        for each in chosen:
            each.check(order)
    tokenizer, decoding = _reading(corpus, counting)
    training, share = Corpus.of(corpus, decoding), 1.0
    texts = [_kept(each, tokenizer, decoding) for each in (dev, test)]
    shuffled = ShuffledText.of(training, tokenizer, seed) if curve or not all(texts) else None
    if shuffled:
        for place, text in enumerate(texts):
            if not text:
                texts[place] = KeptText(_part(shuffled, share - _HELD_OUT_SHARE, share), tokenizer)
                share -= _HELD_OUT_SHARE
        training = _part(shuffled, 0, share)
    dev_text, test_text = filter(None, texts)

    counts = count(training, orders[-1], **counting)
    test_ids = test_text.query_ids(counts.vocabulary.table_for_queries(tokenizer.token(counts.unk)))
    held_out: dict[int, HeldOutText] = {}
    for _, alike in groupby(orders, Sampler.most_tokens):  # the orders that tune on the same sentences
        group = list(alike)
        held_out |= dict.fromkeys(group, held_out_of(dev_text, counts.vocabulary, group[0]))
    with parallel.threads(min(_MOST_TRIALS_AT_ONCE, parallel.threads_to_use(counting.get("threads")))):
        study = Study(test_ids, counts.vocabulary.start_id)
        named = _by_label(chosen)
        results, points = study.run(counts, named, held_out), []
        if curve and shuffled:
            fixed: dict[str, Any] = counting | {"vocab": counts.vocabulary, "max_vocab": None, "min_count": 1}
            for part in filter(None, (shuffled.part(0, share * each) for each in _CURVE_SHARES)):
                points += study.run(count(part, orders[-1], **fixed), named, {orders[-1]: held_out[orders[-1]]})
            points += [each for each in results if each[0].order == orders[-1]]
    for message in sorted(study.warnings):
        warn(message)
    tokens, unknown = int(study.sentence_tokens.sum()), int(unknown_places(test_ids, counts.vocabulary).sum())
    return Comparison(
        [each[0] for each in results],
        [each[0] for each in points],
        tokens,
        unknown,
        study.resample(results + points, seed),
    )


def _methods(methods: Methods) -> list[Method]:
    listed = methods if isinstance(methods, Iterable) and not isinstance(methods, str) else [methods]
    if not (found := list(map(as_method, listed))):
        raise UsageError("give at least one method")
    return found


def _by_label(methods: list[Method]) -> dict[str, Method]:
    """Methods that would share a label are told apart by their parameters."""
    labels = [method_label(each.description()) for each in methods]
    return {
        label if labels.count(label) == 1 else repr(each): each for label, each in zip(labels, methods, strict=True)
    }


def _reading(source: object, counting: dict[str, Any]) -> tuple[Tokenizer, Decoding]:
    """How `count` reads with these options, so that held-out text is read alike."""
    options = (count.__kwdefaults__ or {}) | counting
    decoding = Decoding(options["encoding"], options["encoding_errors"], options["field"])
    if isinstance(source, Counts):
        return source.tokenizer or Tokenizer(), decoding
    return Tokenizer.of(options["tokenize"], options["lowercase"]), decoding


def _counts(source: "Counts | CorpusLike", order: int, counting: dict[str, Any]) -> Counts:
    if not isinstance(source, Counts):
        options: dict[str, Any] = {"order": order, **counting}
        return count(source, **options)
    if unused := counting.keys() - {"order", "threads", "encoding", "encoding_errors", "field"}:
        raise UsageError(f"these are counts already, so {min(unused)} has no use")
    return source.truncated(counting.get("order", source.order))


def _kept(text: "CorpusLike | None", tokenizer: Tokenizer, decoding: Decoding) -> KeptText | None:
    return None if text is None else KeptText(Corpus.of(text, decoding), tokenizer)


def _all_ids(text: KeptText, counts: Counts) -> WordIds:
    return np.concatenate(list(text.ids(counts.vocabulary)))


def _part(text: ShuffledText, start: float, stop: float) -> Corpus:
    if not (part := text.part(start, stop)):
        raise InputError("the corpus has too few distinct sentences to split; give --dev and --test")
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
