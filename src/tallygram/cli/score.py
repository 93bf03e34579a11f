import csv
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from tallygram.cli import options as shared
from tallygram.cli.caching import add_cache, with_cache
from tallygram.cli.printing import to_json
from tallygram.io.files import STANDARD_STREAM
from tallygram.runtime import parallel
from tallygram.runtime.progress import show_progress
from tallygram.scoring.scored import ScoredBlock, TokenScores

SUMMARY = "Print the log10 probability of each line."
EXAMPLE = 'echo "the cat sat" | tallygram score news.tally --tokens'

_TOKEN_COLUMNS = ("line", "position", "token", "log_prob", "surprisal", "order", "unknown")


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_model_and_text(parser)
    parser.add_argument(
        "--tokens", action="store_true", help="print each token's surprisal: in colour on a terminal, and else as TSV"
    )
    parser.add_argument("--no-bos", dest="bos", action="store_false", help="do not start each line with <s>")
    parser.add_argument("--no-eos", dest="eos", action="store_false", help="do not end each line with </s>")
    parser.add_argument(
        "--line-buffered", action="store_true", help="answer each line of plain text before reading the next"
    )
    add_cache(parser)
    shared.add_json(parser, "print JSON Lines")


def run(options: Namespace) -> None:
    text = shared.text_files(options, options.text)
    model = with_cache(shared.load_model(options), options)
    line_by_line = options.line_buffered or (text.paths == [STANDARD_STREAM] and os.isatty(0))
    with parallel.threads(1 if line_by_line else options.threads), show_progress(not sys.stdout.isatty()):
        blocks = model.scored_blocks(text, options.bos, options.eos, line_by_line=line_by_line)
        (_print_tokens if options.tokens else _print_sentences)(blocks, options.json)


def _print_sentences(blocks: Iterable[ScoredBlock], as_json: bool) -> None:
    for block in blocks:
        scores = block.line_scores().tolist()
        lines = [to_json({"log_prob": score}) if as_json else f"{score:.6f}" for score in scores]
        print("\n".join(lines), flush=True)


def _print_tokens(blocks: Iterable[ScoredBlock], as_json: bool) -> None:
    sentences = (tokens for block in blocks for tokens in block.token_scores())
    if sys.stdout.isatty() and not as_json:
        _show_on_terminal(sentences)
        return
    table = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
    if not as_json:
        table.writerow(_TOKEN_COLUMNS)
    for line, tokens in enumerate(sentences, 1):
        for position, token in enumerate(tokens, 1):
            if as_json:
                row = (line, position, token.text, token.log_prob, token.surprisal, token.order, token.unknown)
                print(to_json(dict(zip(_TOKEN_COLUMNS, row, strict=True))))
            else:
                logs = f"{token.log_prob:.6f}", f"{token.surprisal:.6f}"
                table.writerow((line, position, token.text, *logs, token.order, str(token.unknown).upper()))
        sys.stdout.flush()


def _show_on_terminal(sentences: Iterable[TokenScores]) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False, soft_wrap=True)
    for tokens in sentences:
        [table] = tokens.tables()
        lines = str(table).split("\n")
        headings = len(lines) - len(tokens)
        console.print(Text("\n".join(lines[:headings])))
        for line, token in zip(lines[headings:], tokens, strict=True):
            colour = "magenta" if token.unknown else _colour_of(token.surprisal)
            bar = "█" * round(max(0, min(token.surprisal, 30, console.width - Text(line).cell_len - 2)))
            console.print(Text(f"{line}  {bar}", colour))
        console.print()


def _colour_of(surprisal: float) -> str:
    if surprisal < 5:
        return "green"
    return "yellow" if surprisal < 12 else "red"
