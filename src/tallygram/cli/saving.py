"""The start and the end of every command that writes a model."""

import sys
from argparse import Namespace
from collections.abc import Iterable

from tallygram.cli.info import describe
from tallygram.cli.printing import printable, to_json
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
