from argparse import ArgumentParser, Namespace

from tallygram.cli import options as shared
from tallygram.cli.saving import add_output, save_and_report
from tallygram.formats.kenlm.probing import ProbingFile
from tallygram.formats.models import check_format
from tallygram.io.output import scratch_parent
from tallygram.ngrams.settings import UnseenRule
from tallygram.runtime.errors import UsageError
from tallygram.runtime.resources import Resources

SUMMARY = "Convert between the model file, ARPA and KenLM's binary files. --compact shrinks the result."
EXAMPLE = "tallygram convert big.arpa.gz -o big.tally"


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_model(parser)
    add_output(parser)
    shared.add_memory(parser)
    shared.add_decoding(parser, "an ARPA input")


def run(options: Namespace) -> None:
    check_format(options.output, options.format, UnseenRule(), compact=options.compact, has_budget=bool(options.memory))
    temp_dir = scratch_parent(options.temp_dir, options.output)
    model = shared.load_model(options, memory=options.memory, temp_dir=temp_dir, **shared.decoding(options))
    if options.memory and isinstance(model.stored, ProbingFile):
        raise UsageError("a probing file's n-grams are recovered in memory, so that cannot keep to --memory")
    save_and_report(model, options, Resources.of(options.threads, options.memory, temp_dir).threads)
