"""`tallygram compare`, which tunes and tests the smoothing methods on one corpus."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from tallygram.api.analyzing import compare
from tallygram.api.building import DEFAULT_ORDER
from tallygram.cli import options as shared
from tallygram.cli.corpus_options import add_counting, counting_arguments
from tallygram.cli.files import InputName
from tallygram.cli.method_options import add_method, chosen_methods
from tallygram.cli.printing import to_json
from tallygram.cli.saving import add_plot, check_plot_before_work

SUMMARY = "Tune and test the smoothing methods on your own text."
EXAMPLE = "tallygram compare corpus.txt --orders 2,3 --curve --plot methods.png"


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `compare`."""
    parser.add_argument(
        "corpus",
        type=InputName,
        nargs="+",
        metavar="CORPUS",
        help="files, folders, patterns or URLs, plain or compressed, or -",
    )
    parser.add_argument(
        "--test", type=InputName, metavar="FILE", help="test text; this and --dev default to a tenth of the corpus each"
    )
    parser.add_argument("--orders", type=shared.whole_numbers, metavar="N,N...", help="(default: from 2 up to -n)")
    parser.add_argument(
        "--curve", action="store_true", help="also train on 1/16 to 1/2 of the text, at the highest order"
    )
    add_plot(parser)
    shared.add_json(parser)
    add_counting(parser, str(DEFAULT_ORDER))
    add_method(parser, several=True, seeds="the split, the bootstrap, pitman-yor and learned")


def run(options: Namespace) -> None:
    """Run the trials, print their results, and save any plot."""
    shared.refuse_stray_numbers(options.corpus)
    dev, test = shared.held_out_text(options, options.dev), shared.held_out_text(options, options.test)
    corpus, counting = shared.text_files(options, options.corpus), counting_arguments(options)
    check_plot_before_work(options)
    top = counting.pop("order", DEFAULT_ORDER)
    orders = options.orders or range(min(2, top), top + 1)
    methods = chosen_methods(options, also_used=["seed"])
    result = compare(
        corpus,
        dev=dev,
        test=test,
        methods=methods,
        orders=orders,
        curve=options.curve,
        seed=options.seed or 0,
        **counting,
    )
    if options.json:
        trials = [
            asdict(trial) | {"worse_than_previous_by": gap}
            for trial, gap in zip(result.trials, result.gaps(), strict=True)
        ]
        curve = list(map(asdict, result.curve))
        print(to_json({"trials": trials, "curve": curve, "test_tokens": result.test_tokens, "unknown": result.unknown}))
    else:
        print(result)
    if options.plot:
        result.plot(options.plot)
