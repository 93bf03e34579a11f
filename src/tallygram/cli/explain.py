from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from tallygram import api
from tallygram.cli import options as shared
from tallygram.cli.corpus_options import add_counting, counting_arguments
from tallygram.cli.method_options import add_method, chosen_methods
from tallygram.cli.printing import to_json
from tallygram.counting.counts import Counts
from tallygram.errors import UsageError
from tallygram.text.kinds import Kind, kind_of_file
from tallygram.text.tokenizer import Tokenizer

SUMMARY = "Show why the last of some words has its probability after the others."
EXAMPLE = 'tallygram explain corpus.txt "the cat sat" --method add-k,kneser-ney'


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE", help="a model, for its back-off path; a corpus or counts file, for the arithmetic"
    )
    parser.add_argument(
        "words", nargs="+", metavar="WORDS", help="the history and then the word; start with <s> for a sentence's start"
    )
    shared.add_json(parser)
    add_counting(parser, "the number of WORDS")
    add_method(parser, several=True)


def run(options: Namespace) -> None:
    kind, counting, methods = kind_of_file(options.source), counting_arguments(options), chosen_methods(options)
    source: api.Source = shared.text_files(options, [options.source])
    tokenizer = Tokenizer.of(options.tokenize or "whitespace", bool(options.lowercase))
    if kind in (Kind.MODEL, Kind.ARPA, Kind.KENLM, Kind.COUNTS):
        reading = {name: counting.pop(name) for name in ("tokenize", "lowercase", "unk", "threads") if name in counting}
        load = api.load_counts if kind == Kind.COUNTS else api.load
        loaded = load(options.source, **reading, **shared.decoding(options))
        source, tokenizer = loaded, loaded.tokenizer or Tokenizer()
    if not (tokens := tokenizer.history(shared.typed(" ".join(options.words)))):
        raise UsageError("give a word to explain")
    if isinstance(source, Counts):
        counting.setdefault("order", min(len(tokens), source.order))
    dev = options.dev and shared.text_files(options, [options.dev])
    result = api.explain(source, tokens[-1], tokens[:-1], method=methods, dev=dev, **counting)
    print(to_json(asdict(result)) if options.json else result)
