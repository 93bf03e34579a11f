from argparse import ArgumentParser, Namespace

from tallygram.api.loading import read_as_asked
from tallygram.cli import options as shared
from tallygram.cli.saving import add_output, check_format_before_work, report, save_and_report
from tallygram.io.decoding import Decoding
from tallygram.io.output import resources_for
from tallygram.scoring.model import Model
from tallygram.scoring.saving import ModelOutput

SUMMARY = "Convert between the model file, ARPA and KenLM's binary files. --compact shrinks the result."
EXAMPLE = "tallygram convert big.arpa.gz -o big.tally"


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_model(parser)
    add_output(parser)
    shared.add_memory(parser)
    shared.add_decoding(parser, "an ARPA or KenLM input")


def run(options: Namespace) -> None:
    output = ModelOutput(options.output, check_format_before_work(options), options.compact)
    resources = resources_for(**shared.resources(options))
    decoding, sink = Decoding(options.encoding, options.encoding_errors), output.direct_sink()
    model = Model(
        read_as_asked(options.model, resources, decoding, options.tokenize, options.lowercase, options.unk, sink)
    )
    if sink and sink.is_written:
        report(model, options)
    else:
        save_and_report(model, options)
