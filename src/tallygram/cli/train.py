from argparse import ArgumentParser, Namespace

from tallygram.api.building import estimate, train
from tallygram.cli import options as shared
from tallygram.cli.corpus_options import add_corpus, counting_arguments, get_counts, require_corpus
from tallygram.cli.method_options import add_method, chosen_methods
from tallygram.cli.saving import add_output, check_format_before_work, report, save_and_report
from tallygram.smoothing.estimate import check_method

SUMMARY = "Train a model on text with one sentence a line, or on counts."
EXAMPLE = "tallygram train corpus.txt.gz -n 5 --dev held-out.txt -o news.tally"


def add_arguments(parser: ArgumentParser) -> None:
    add_output(parser)
    add_corpus(parser)
    add_method(parser)
    parser.add_argument(
        "--prune",
        type=shared.whole_numbers,
        metavar="N,N...",
        help="drop n-grams seen at most so often, from the unigrams up; the last number is for higher orders too",
    )
    parser.add_argument(
        "--max-ngrams", type=shared.quantity, metavar="N", help="prune to at most N n-grams, such as 2M"
    )
    shared.add_memory(parser)
    shared.add_scheduler(parser)


def run(options: Namespace) -> None:
    require_corpus(options)
    [method] = chosen_methods(options) or []
    smoothing = {
        "method": method,
        "dev": options.dev and shared.text_files(options, [options.dev]),
        "prune": options.prune,
        "max_ngrams": options.max_ngrams,
    }
    if not options.counts:
        resources = {"memory": options.memory, "temp_dir": options.temp_dir, "client": options.scheduler}
        corpus, given = shared.text_files(options, options.corpus), counting_arguments(options) | smoothing | resources
        report(train(corpus, **given, output=options.output, format=options.format, compact=options.compact), options)
        return
    check_format_before_work(options, method.unseen_rule)
    check_method(method, options.order, options.dev is not None, from_counts=True)
    model = estimate(get_counts(options), **smoothing, **shared.resources(options), **shared.decoding(options))
    save_and_report(model, options)
