from argparse import ArgumentParser, Namespace
from functools import partial

from tallygram.api.transforming import load_in_turn, mix
from tallygram.cli import options as shared
from tallygram.cli.files import InputName
from tallygram.cli.saving import add_output, check_format_before_work, save_and_report
from tallygram.scoring.model import Model
from tallygram.text.corpus import Corpus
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
    shared.add_memory(parser)
    shared.add_text_options(parser, "the held-out text")


def run(options: Namespace) -> None:
    shared.refuse_stray_numbers(options.models)
    dev = options.dev and shared.text_files(options, [options.dev])
    check_format_before_work(options)
    if not dev:
        shared.text_files(options, []).decoding.require_no_form_options()
    check_weights(options.weights, len(options.models))
    save_and_report(_mixture(options, dev), options)


def _mixture(options: Namespace, dev: Corpus | None) -> Model:
    """The models that it is made of are freed before it is saved."""
    resources = shared.resources(options)
    load_one = partial(shared.load_model, options, temp_dir=resources["temp_dir"])
    return mix(load_in_turn(options.models, options.memory, load_one), options.weights, dev=dev, **resources)
