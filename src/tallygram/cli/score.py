import csv
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from tallygram.cli import options as shared
from tallygram.cli.printing import shown, to_json
from tallygram.model.scored import ScoredBlock
from tallygram.parallel import Workers
from tallygram.progress import show_progress
from tallygram.text.files import STANDARD_STREAM

SUMMARY = "Print the log10 probability of each line."
EXAMPLE = 'echo "the cat sat" | tallygram score news.tally --tokens'

_TOKEN_COLUMNS = ("line", "position", "token", "log_prob", "order", "unknown")


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_model_and_text(parser)
    parser.add_argument("--tokens", action="store_true", help="print a row for each token, tab-separated")
    parser.add_argument("--no-bos", dest="bos", action="store_false", help="do not start each line with <s>")
    parser.add_argument("--no-eos", dest="eos", action="store_false", help="do not end each line with </s>")
    parser.add_argument(
        "--line-buffered", action="store_true", help="answer each line of plain text before reading the next"
    )
    shared.add_json(parser, "print JSON Lines")


def run(options: Namespace) -> None:
    text = shared.text_to_score(options)
    model = shared.load_model(options)
    line_by_line = options.line_buffered or (text.paths == [STANDARD_STREAM] and sys.stdin.isatty())
    with Workers(1 if line_by_line else options.threads) as workers, show_progress(not sys.stdout.isatty()):
        blocks = model.scored_blocks(text, workers, bos=options.bos, eos=options.eos, line_by_line=line_by_line)
        (_print_tokens if options.tokens else _print_sentences)(blocks, options.json)


def _print_sentences(blocks: Iterable[ScoredBlock], as_json: bool) -> None:
    for block in blocks:
        scores = block.line_scores().tolist()
        lines = [to_json({"log_prob": score}) if as_json else f"{score:.6f}" for score in scores]
        print("\n".join(lines), flush=True)


def _print_tokens(blocks: Iterable[ScoredBlock], as_json: bool) -> None:
    table = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
    if not as_json:
        table.writerow(_TOKEN_COLUMNS)
    sentences = (tokens for block in blocks for tokens in block.token_scores())
    for line, tokens in enumerate(sentences, 1):
        for position, (text, log_prob, order, unknown) in enumerate(tokens, 1):
            if as_json:
                print(to_json(dict(zip(_TOKEN_COLUMNS, (line, position, text, log_prob, order, unknown), strict=True))))
            else:
                table.writerow((line, position, shown(text), f"{log_prob:.6f}", order, int(unknown)))
        sys.stdout.flush()
