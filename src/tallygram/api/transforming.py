"""The verbs that make new models from finished ones."""

import math
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

from tallygram.api.loading import load
from tallygram.io.decoding import Decoding
from tallygram.io.files import PathName
from tallygram.io.output import resources_for
from tallygram.io.run_files import Inputs
from tallygram.ngrams.layout import open_store_for, resting_bytes
from tallygram.ngrams.plain import PlainLayout
from tallygram.ngrams.select import warn_if_little_is_left
from tallygram.ngrams.trie import check_order
from tallygram.runtime.budget import Budget, Memory
from tallygram.runtime.errors import UsageError, option
from tallygram.runtime.memory_costs import table_bytes
from tallygram.scoring.model import Model, engine_of
from tallygram.smoothing.cutoffs import check_max_ngrams
from tallygram.text.corpus import Corpus, CorpusLike
from tallygram.text.encode import KeptText
from tallygram.text.tokenizing.tokenizer import Tokenizer, common_tokenizer
from tallygram.text.vocabulary_rules import WordList, listed_vocabulary
from tallygram.transforms.mixing import check_weights, learn_weights, learning_bytes, mix_layouts, normalized_weights
from tallygram.transforms.pruning import prune_by_entropy, with_order, with_vocabulary

_HELD_OUT_PARTS = 2  # the held-out text may take one part in so many of the room; the rest is for searching the models


def mix(
    models: Iterable[Model | PathName],
    weights: Sequence[float] | None = None,
    *,
    dev: "CorpusLike | None" = None,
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
    """One back-off model from several. The options from `field` to `encoding_errors` say how to read `dev`.

    Args:
        models: Models or their paths, of any orders and vocabularies.
        weights: One for each model, summing to 1.
        dev: Held-out text to learn the weights on, if they are not given.
        threads: How many to use. The default is one for each core.
        memory: The most to use, such as "2G". What does not fit goes through scratch files, as may the new model.
        temp_dir: The folder for those files.
    """
    if isinstance(models, (Model, str, os.PathLike)) or (weights is None) == (dev is None):
        raise UsageError("mix takes a list of models, and either their weights or held-out text as dev")
    given = list(models)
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
    check_weights(weights, len(given))
    resources = resources_for(threads, memory, temp_dir)
    parts = load_in_turn(given, memory, partial(load, threads=threads, temp_dir=temp_dir))
    tokenizer = common_tokenizer([(model.tokenizer, model.vocabulary) for model in parts], "models")
    inputs = reduce(operator.or_, (engine_of(model).inputs for model in parts))
    # The mixture's vocabulary may be as large as theirs together, and their own tables stay.
    words = sum(model.vocabulary.cost for model in parts)
    resources = resources.reserving(table_bytes(words))
    resources.require(words, "the words of these models")
    with open_store_for([engine_of(model).layout for model in parts], resources) as store:
        layouts = [PlainLayout.back_off_form(engine_of(model).layout.verified(), "mix", store) for model in parts]
        if dev is not None:
            text = KeptText(Corpus.of(dev, decoding), tokenizer or Tokenizer())
            resources.require(words + _HELD_OUT_PARTS * learning_bytes(text, len(parts)), "the held-out text")
            weights, inputs = learn_weights(parts, text, store), inputs | text.inputs
            del text
        assert weights is not None
        return Model(mix_layouts(layouts, normalized_weights(weights), tokenizer, store), inputs=inputs)


def prune(
    model: Model | PathName,
    *,
    max_ngrams: int | None = None,
    threshold: float | None = None,
    order: int | None = None,
    vocab: WordList | None = None,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
    memory: int | str | None = None,
    temp_dir: PathName | None = None,
) -> Model:
    """A smaller model: with only the words of `vocab`, then of a lower order, then pruned by relative entropy.

    Args:
        model: A model or its path.
        max_ngrams: The most n-grams to keep. That includes the unigrams, which all stay.
        threshold: Drop the n-grams whose loss raises the model's own perplexity by a smaller share than this.
        order: The highest order to keep.
        vocab: The words to keep, as a file or an iterable.
        encoding: That of the `vocab` file.
        encoding_errors: What to do with bytes that are not valid in it, as for `count`.
        threads: How many to use. The default is one for each core.
        memory: The most to use, such as "2G". What does not fit goes through scratch files, as may the new model.
        temp_dir: The folder for those files.
    """
    check_limits(max_ngrams, threshold, order, vocab)
    resources = resources_for(threads, memory, temp_dir)
    [model] = load_in_turn([model], memory, partial(load, threads=threads, temp_dir=temp_dir))
    if order is not None and order > model.order:
        raise UsageError(f"the model has order {model.order}, so pruning cannot give order {order}")
    listed, layout = None, engine_of(model).layout
    if vocab is not None:
        tokenizer, decoding = model.tokenizer or Tokenizer(), Decoding(encoding, encoding_errors)
        listed = listed_vocabulary(vocab, tokenizer, layout.settings.unk, decoding)
        resources = resources.reserving(listed.cost)
        resources.require(model.vocabulary.cost, "the model's words and the listed ones")
    with open_store_for([layout], resources) as store:
        layout = PlainLayout.back_off_form(layout.verified(), "prune", store)
        if listed is not None:
            layout = with_vocabulary(layout, listed, store)
        if order is not None:
            layout = with_order(layout, order, store)
        if max_ngrams is not None or threshold is not None:
            layout = prune_by_entropy(layout, threshold, max_ngrams, store)
    if max_ngrams is None and (order or model.order) > 1:
        given = [option(name) for name, value in (("vocab", vocab), ("threshold", threshold)) if value is not None]
        warn_if_little_is_left(model.ngrams[:order], layout.sizes, " with ".join(given))
    method = model.method and model.method | {"pruned": True}
    return Model(layout.with_settings(method=method), engine_of(model).inputs | Inputs.of(vocab))


def check_limits(max_ngrams: int | None, threshold: float | None, order: int | None, vocab: object) -> None:
    if max_ngrams is None and threshold is None and order is None and vocab is None:
        raise UsageError(
            "say how far to prune, with " + " or ".join(map(option, ["max_ngrams", "threshold", "order", "vocab"]))
        )
    if threshold is not None and not 0 <= threshold < math.inf:
        raise UsageError(f"the threshold must be 0 or more, such as 1e-8, not {threshold!r}")
    check_max_ngrams(max_ngrams)
    if order is not None:
        check_order(order)


def load_in_turn(models: Sequence[Model | PathName], memory: Memory, load_one: Callable[..., Model]) -> list[Model]:
    """Open those that are paths with `load_one(path, memory=...)`, each within what the earlier ones have left."""
    budget, opened = Budget.of(memory), []
    for model in models:
        if not isinstance(model, (Model, str, os.PathLike)):
            raise UsageError(f"expected a model or its path, not {model!r:.60}")
        if not isinstance(model, Model):
            model = load_one(model, memory=budget)
            assert isinstance(model, Model)
            budget = budget.reserving(resting_bytes(engine_of(model).layout))
        opened.append(model)
    return opened
