from argparse import ArgumentParser, Namespace

from tallygram.api.transforming import mix
from tallygram.cli import options as shared
from tallygram.cli.files import InputName
from tallygram.cli.saving import add_output, save_and_report
from tallygram.formats.models import format_for
from tallygram.transforms.mixing import check_weights

SUMMARY = "Mix models into one, with weights that are given or learnt."
EXAMPLE = "tallygram mix domain.tally general.arpa.gz --dev held-out.txt -o mixed.tally"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "models", type=InputName, nargs="+", metavar="MODEL", help="model files, ARPA files or KenLM tries"
    )
    add_output(parser)
    weights = parser.add_mutually_exclusive_group(required=True)
    weights.add_argument("--weights", type=shared.numbers, metavar="W,W...", help="one for each model; they sum to 1")
    weights.add_argument("--dev", type=InputName, metavar="FILE", help="held-out text, on which to learn the weights")
    shared.add_model_options(parser)
    shared.add_text_options(parser, "the held-out text")


def run(options: Namespace) -> None:
    shared.refuse_stray_numbers(options.models)
    dev = options.dev and shared.text_files(options, [options.dev])
    format_for(options.output, options.format, options.compact)
    if not dev:
        shared.text_files(options, []).decoding.require_no_form_options()
    check_weights(options.weights, len(options.models))
    models = [shared.load_model(options, path) for path in options.models]
    save_and_report(mix(models, options.weights, dev=dev, threads=options.threads), options)
