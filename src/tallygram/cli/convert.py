from argparse import ArgumentParser, Namespace

from tallygram.cli import options as shared
from tallygram.cli.saving import add_output, save_and_report
from tallygram.formats.models import format_for
from tallygram.io.output import scratch_parent
from tallygram.runtime.errors import UsageError
from tallygram.runtime.resources import Resources

SUMMARY = "Convert a model file, ARPA or a KenLM trie to ARPA or a model file, which --compact shrinks."
EXAMPLE = "tallygram convert big.arpa.gz -o big.tally"


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_model(parser)
    add_output(parser)
    parser.add_argument("--compact", action="store_true", help="quantise and pack, to about a third of the size")
    shared.add_memory(parser)
    shared.add_decoding(parser, "an ARPA input")


def run(options: Namespace) -> None:
    format_for(options.output, options.format, options.compact)
    if options.compact and options.memory:
        raise UsageError("--compact works in memory, so it cannot keep to --memory; convert in two steps")
    temp_dir = scratch_parent(options.temp_dir, options.output)
    model = shared.load_model(options, memory=options.memory, temp_dir=temp_dir, **shared.decoding(options))
    save_and_report(model, options, Resources.of(options.threads, options.memory, temp_dir).threads, options.compact)
