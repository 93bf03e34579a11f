from argparse import ArgumentParser, Namespace

from tallygram.api.loading import read_as_asked
from tallygram.cli import options as shared
from tallygram.cli.saving import add_output, check_format_before_work, report, save_and_report
from tallygram.formats.early_writing import write_columns
from tallygram.formats.models import can_write_early, ready_for_queries
from tallygram.io.decoding import Decoding
from tallygram.io.output import resources_for
from tallygram.ngrams.column_layout import ColumnLayout
from tallygram.scoring.model import Model

SUMMARY = "Convert between the model file, ARPA and KenLM's binary files. --compact shrinks the result."
EXAMPLE = "tallygram convert big.arpa.gz -o big.tally"


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_model(parser)
    add_output(parser)
    shared.add_memory(parser)
    shared.add_decoding(parser, "an ARPA or KenLM input")


def run(options: Namespace) -> None:
    format = check_format_before_work(options)
    resources, decoding = (
        resources_for(**shared.resources(options)),
        Decoding(options.encoding, options.encoding_errors),
    )
    stored = read_as_asked(options.model, resources, decoding, options.tokenize, options.lowercase, options.unk)
    if isinstance(stored, ColumnLayout) and can_write_early(options.output, format, options.compact):
        report(Model(write_columns(stored, options.output)), options)
    else:
        save_and_report(Model(ready_for_queries(stored)), options)
