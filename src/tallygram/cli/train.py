from argparse import ArgumentParser, Namespace

from tallygram import api
from tallygram.cli import options as shared
from tallygram.cli.corpus_options import add_corpus, get_counts, input_files, text_arguments
from tallygram.cli.method_options import add_method, chosen_method
from tallygram.cli.saving import check_before_work, save_and_report
from tallygram.formats.model_io import format_for
from tallygram.smoothing.estimate import check_method

SUMMARY = "Train a model on text with one sentence a line, or on counts."
EXAMPLE = "tallygram train corpus.txt.gz -n 5 --dev held-out.txt -o news.tally"


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_output(parser)
    add_corpus(parser)
    add_method(parser)


def run(options: Namespace) -> None:
    method = chosen_method(options)
    if format_for(options.output, options.format) == "arpa":
        method.unseen_rule.require_normalized("write ARPA")
    check_before_work(options, input_files(options, options.dev))
    if options.counts:
        check_method(method, options.order, options.dev is not None, from_counts=True)
        model = api.estimate(
            get_counts(options), method, dev=options.dev, threads=options.threads, **shared.decoding(options)
        )
    else:
        model = api.train(method=method, dev=options.dev, **text_arguments(options))
    save_and_report(model, options)
