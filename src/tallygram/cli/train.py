"""`tallygram train`, which trains a model on text or on counts."""

from argparse import ArgumentParser, Namespace
from typing import Any

from tallygram.api.building import TrainOptions, estimate, train
from tallygram.cli import options as shared
from tallygram.cli.corpus_options import add_corpus, counting_arguments, get_counts, require_corpus
from tallygram.cli.method_options import add_method, chosen_methods
from tallygram.cli.saving import add_output, report
from tallygram.formats.models import check_format
from tallygram.smoothing.estimate import check_method

SUMMARY = "Train a model on text with one sentence a line, or on counts."
EXAMPLE = "tallygram train corpus.txt.gz -n 5 --dev held-out.txt -o news.tally"


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `train`."""
    add_output(parser)
    add_corpus(parser)
    add_method(parser)
    parser.add_argument(
        "--prune",
        type=shared.whole_numbers,
        metavar="N,N...",
        help="drop n-grams seen at most N times, from the unigrams up; the last number is for higher orders too",
    )
    parser.add_argument(
        "--max-ngrams", type=shared.quantity, metavar="N", help="prune to at most N n-grams, such as 2M"
    )
    shared.add_memory(parser)
    shared.add_scheduler(parser)


def run(options: Namespace) -> None:
    """Train and save the model, and describe it."""
    require_corpus(options)
    [method] = chosen_methods(options) or []
    smoothing: dict[str, Any] = {
        "method": method,
        "dev": shared.held_out_text(options, options.dev),
        "prune": options.prune,
        "max_ngrams": options.max_ngrams,
    }
    if options.counts:
        check_format(options.output, options.format, method.unseen_rule, compact=options.compact)
        check_method(method, options.order, options.dev is not None, from_counts=True)
        # The model is saved in a second step, when the counts have been freed.
        model = estimate(get_counts(options), **smoothing, **shared.resources(options))
        model.save(options.output, format=options.format, compact=options.compact, **shared.resources(options))
    else:
        arguments = shared.keywords(TrainOptions, options) | counting_arguments(options) | smoothing
        model = train(shared.text_files(options, options.corpus), **arguments)
    report(model, options)
