"""What the commands that write a model or a picture share."""

import sys
from argparse import ArgumentParser, Namespace

from tallygram.analysis.plots import check_plot
from tallygram.cli.files import OutputName
from tallygram.cli.info import describe
from tallygram.cli.printing import to_json
from tallygram.io.files import STANDARD_STREAM
from tallygram.runtime.display import printable
from tallygram.scoring.model import Model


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
    parser.add_argument("--plot", type=OutputName, metavar="FILE", help="also save a picture, as .png or .svg")


def check_plot_before_work(options: Namespace) -> None:
    if options.plot:
        check_plot(options.plot)
