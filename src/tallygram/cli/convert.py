from argparse import ArgumentParser, Namespace

from tallygram.cli import options as shared
from tallygram.cli.saving import add_output, check_format_before_work, save_and_report

SUMMARY = "Convert between the model file, ARPA and KenLM's binary files. --compact shrinks the result."
EXAMPLE = "tallygram convert big.arpa.gz -o big.tally"


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_model(parser)
    add_output(parser)
    shared.add_memory(parser)
    shared.add_decoding(parser, "an ARPA input")


def run(options: Namespace) -> None:
    check_format_before_work(options)
    save_and_report(shared.load_model(options, **shared.resources(options), **shared.decoding(options)), options)
