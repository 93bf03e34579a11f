"""What the commands that write a model or a picture share."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from tallygram.analysis.plots import check_plot
from tallygram.cli.files import OutputName, model_output_name
from tallygram.cli.info import describe
from tallygram.cli.options import add_json, resources
from tallygram.cli.printing import to_json
from tallygram.formats.models import FORMATS, check_format, format_for
from tallygram.formats.settings_file import settings_notice
from tallygram.io.files import STANDARD_STREAM, display_name
from tallygram.ngrams.settings import CountSettings, ModelSettings, UnseenRule
from tallygram.runtime.display import printable
from tallygram.scoring.model import Model, engine_of


def add_output(parser: ArgumentParser) -> None:
    names = (
        "ARPA if named .arpa or .lm, or -; a KenLM probing file if named .bin, .binary or .klm; else the model file. "
        "Add .gz, .bz2, .xz or .zst to compress"
    )
    add_output_of(parser, "MODEL", names, FORMATS)
    parser.add_argument(
        "--compact", action="store_true", help="quantise: the model file to a sixth of its size, or KenLM's as a trie"
    )


def add_output_of(parser: ArgumentParser, kind: str, help: str, formats: Sequence[str]) -> None:
    parser.add_argument("-o", "--output", required=True, type=model_output_name, metavar=kind, help=help)
    parser.add_argument("--format", choices=formats, help="the output's format, whatever its name")
    add_json(parser, f"describe the new {kind.lower()} as JSON")


def check_format_before_work(options: Namespace, unseen: UnseenRule | None = None) -> str:
    return check_format(options.output, options.format, unseen or UnseenRule(), compact=options.compact)


def save_and_report(model: Model, options: Namespace) -> None:
    model.save(options.output, format=options.format, compact=options.compact, **resources(options))
    report(model, options)


def report(model: Model, options: Namespace) -> None:
    if options.json:
        print(to_json(describe(model) | {"compact": options.compact}))
    elif sys.stderr.isatty() and options.output != STANDARD_STREAM:
        size = f"order {model.order}, {sum(model.ngrams):,} n-grams, {len(model.vocabulary):,} words"
        print(printable(f"Wrote {display_name(options.output)}: {size}"), file=sys.stderr)
    if format_for(options.output, options.format, options.compact) != "tally":
        report_settings_file(options.output, engine_of(model).scorer.settings)


def report_settings_file(output: str, settings: ModelSettings | CountSettings) -> None:
    """After an export. This is printed even where standard error is no terminal, so that a job's log has it."""
    if notice := settings_notice(output, settings):
        print(printable(notice), file=sys.stderr)


def add_plot(parser: ArgumentParser) -> None:
    parser.add_argument("--plot", type=OutputName, metavar="FILE", help="also save a picture, as .png or .svg")


def check_plot_before_work(options: Namespace) -> None:
    if options.plot:
        check_plot(options.plot)
