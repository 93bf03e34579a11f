from argparse import ArgumentParser, Namespace

from tallygram import api
from tallygram.cli import options as shared
from tallygram.cli.saving import check_before_work, save_and_report
from tallygram.smoothing.registry import DEFAULT_METHOD, METHODS
from tallygram.text.corpus import Corpus
from tallygram.text.files import Decoding
from tallygram.text.vocabulary import UNKNOWN

SUMMARY = "Train a model on text with one sentence a line."
EXAMPLE = "tallygram train corpus.txt.gz -n 5 -o news.tally"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("corpus", nargs="+", metavar="CORPUS", help="files or folders, plain or compressed, or -")
    shared.add_output(parser)
    parser.add_argument(
        "-n", "--order", type=int, default=api.DEFAULT_ORDER, help="the longest n-gram (default: %(default)s)"
    )
    parser.add_argument("--method", choices=METHODS, default=DEFAULT_METHOD, help="(default: %(default)s)")
    shared.add_tokenizer(parser, "whitespace")
    parser.add_argument(
        "--unk", default=UNKNOWN, metavar="WORD", help="another spelling of <unk>, in the text and in ARPA"
    )
    shared.add_decoding(parser, "the text")
    shared.add_threads(parser)


def run(options: Namespace) -> None:
    corpus = Corpus.of_paths(options.corpus, Decoding(options.encoding, options.encoding_errors))
    check_before_work(options, corpus.paths)
    model = api.train(
        corpus,
        options.order,
        options.method,
        tokenize=options.tokenize or "whitespace",
        lowercase=bool(options.lowercase),
        unk=options.unk,
        threads=options.threads,
    )
    save_and_report(model, options)
