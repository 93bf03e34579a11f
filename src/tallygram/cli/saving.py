"""The start and the end of every command that writes a file."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from tallygram.analysis.plots import check_plot
from tallygram.cli.info import describe
from tallygram.cli.printing import to_json
from tallygram.display import printable
from tallygram.errors import UsageError
from tallygram.formats.output import check_output, identities
from tallygram.model.model import Model
from tallygram.text.files import STANDARD_STREAM, PathName


def check_before_work(options: Namespace, inputs: Iterable[PathName]) -> None:
    if options.json and options.output == STANDARD_STREAM:
        raise UsageError("--json and `-o -` cannot share standard output")
    check_output(options.output, identities(inputs))


def save_and_report(model: Model, options: Namespace, threads: int | None = None, compact: bool = False) -> None:
    model.save(options.output, format=options.format, compact=compact, threads=threads or options.threads)
    report(model, options)


def report(model: Model, options: Namespace) -> None:
    if options.json:
        print(to_json(describe(model)))
    elif sys.stderr.isatty() and options.output != STANDARD_STREAM:
        size = f"order {model.order}, {sum(model.ngrams):,} n-grams, {len(model.vocabulary):,} words"
        print(printable(f"Wrote {options.output}: {size}"), file=sys.stderr)


def add_plot(parser: ArgumentParser) -> None:
    parser.add_argument("--plot", metavar="FILE", help="also save a picture, as .png or .svg")


def check_plot_before_work(options: Namespace, inputs: Iterable[PathName]) -> None:
    if options.plot:
        check_plot(options.plot)
        check_output(options.plot, identities(inputs))
