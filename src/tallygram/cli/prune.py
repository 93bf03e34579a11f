from argparse import ArgumentParser, Namespace

from tallygram.api.transforming import check_limits, prune
from tallygram.cli import options as shared
from tallygram.cli.files import InputName
from tallygram.cli.saving import add_output, check_format_before_work, save_and_report

SUMMARY = "Make a finished model smaller."
EXAMPLE = "tallygram prune big.arpa.gz --max-ngrams 1000000 -o small.tally"


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_model(parser)
    add_output(parser)
    parser.add_argument(
        "--max-ngrams", type=shared.quantity, metavar="N", help="keep the N that matter most, such as 2M"
    )
    parser.add_argument(
        "--threshold", type=float, metavar="X", help="drop those that raise perplexity by a smaller share, such as 1e-8"
    )
    parser.add_argument("-n", "--order", type=int, help="lower the order to this")
    parser.add_argument("--vocab", type=InputName, metavar="FILE", help="keep only these words, one a line")
    shared.add_memory(parser)
    shared.add_decoding(parser, "the vocabulary")


def run(options: Namespace) -> None:
    limits = {name: getattr(options, name) for name in ("max_ngrams", "threshold", "order", "vocab")}
    check_format_before_work(options)
    check_limits(**limits)
    resources = shared.resources(options)
    model = prune(shared.load_model(options, **resources), **limits, **resources, **shared.decoding(options))
    save_and_report(model, options)
