"""`tallygram ngrams`, which lists the most frequent n-grams."""

from argparse import ArgumentParser, Namespace

from tallygram.cli.corpus_options import add_corpus, get_counts, require_corpus
from tallygram.cli.options import add_json, quantity
from tallygram.cli.printing import json_string, shown
from tallygram.cli.table_printing import tsv_text
from tallygram.io.files import STANDARD_STREAM, is_file
from tallygram.io.kinds import Kind
from tallygram.io.opening import open_input
from tallygram.runtime.parallel import STRINGS_DIVISOR, blocks

SUMMARY = "List the most frequent n-grams of a text, or of counts."
EXAMPLE = "tallygram ngrams corpus.txt -n 3 --top 20"

_DEFAULT_TOP = 20


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `ngrams`."""
    add_corpus(parser)
    parser.add_argument("--top", type=quantity, metavar="N", help="how many (default: 20, or all with --at-least)")
    parser.add_argument("--at-least", type=quantity, metavar="N", help="only those seen N times or more")
    parser.add_argument("--no-markers", action="store_true", help="leave out those that have <s> or </s>")
    add_json(parser, "print JSON Lines")


def run(options: Namespace) -> None:
    """Print the n-grams and their counts, as TSV or JSON Lines."""
    require_corpus(options)
    counts_files = list(filter(_is_counts_file, options.corpus))
    options.counts = [*options.counts, *counts_files]
    options.corpus = [name for name in options.corpus if name not in counts_files]
    top = _DEFAULT_TOP if options.top is None and options.at_least is None else options.top
    at_least = 1 if options.at_least is None else options.at_least
    found = get_counts(options).most_common(top, at_least=at_least, markers=not options.no_markers)
    if not options.json:
        print("ngram\tcount")
    for block in blocks(len(found), divisor=STRINGS_DIVISOR):
        ngrams, counts = [" ".join(words) for words, _ in found[block]], [count for _, count in found[block]]
        if options.json:
            print("".join(map('{{"ngram": {}, "count": {}}}\n'.format, map(json_string, ngrams), counts)), end="")
        else:
            print("".join(map("{}\t{}\n".format, map(tsv_text, map(shown, ngrams)), counts)), end="")


def _is_counts_file(name: str) -> bool:
    """Say whether a CORPUS is really a counts file. A pipe cannot be looked at first, so it needs `--counts`."""
    if name == STANDARD_STREAM or not is_file(name):
        return False
    with open_input(name) as opened:
        return opened.kind == Kind.COUNTS
