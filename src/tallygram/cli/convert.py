from argparse import ArgumentParser, Namespace

from tallygram.cli import options as shared
from tallygram.cli.saving import check_before_work, save_and_report

SUMMARY = "Convert between ARPA and the model file."
EXAMPLE = "tallygram convert big.arpa.gz -o big.tally"


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_model(parser)
    shared.add_output(parser)
    shared.add_decoding(parser, "an ARPA input")


def run(options: Namespace) -> None:
    check_before_work(options, [options.model])
    save_and_report(shared.load_model(options, **shared.decoding(options)), options)
