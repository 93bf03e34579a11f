from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from tallygram.cli import options as shared
from tallygram.cli.printing import shown, to_json

SUMMARY = "List the most probable next words."
EXAMPLE = 'tallygram predict news.tally "the cat" -k 5 --prefix s'


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument("history", nargs="*", metavar="WORDS", help="what came before (default: a sentence's start)")
    parser.add_argument("-k", type=int, default=10, help="how many words (default: 10)")
    parser.add_argument("--prefix", default="", metavar="TEXT", help="only words that start with this")
    parser.add_argument(
        "--bos", action=BooleanOptionalAction, help="whether the history starts a sentence (default: if it is empty)"
    )
    parser.add_argument("--unknown", action="store_true", help="let <unk> be among the words")
    parser.add_argument("--no-end", action="store_true", help="leave out </s>")
    parser.add_argument("--no-punctuation", action="store_true", help="leave out tokens with no letter or digit")
    parser.add_argument("--ignore-case", action="store_true", help="match --prefix in any letter case")
    shared.add_json(parser)


def run(options: Namespace) -> None:
    history, prefix = shared.typed(" ".join(options.history)), shared.typed(options.prefix)
    allowed = {"unknown": options.unknown, "end": not options.no_end, "punctuation": not options.no_punctuation}
    model = shared.load_model(options)
    best = model.predict(history, options.k, prefix=prefix, bos=options.bos, ignore_case=options.ignore_case, **allowed)
    if options.json:
        print(to_json([{"word": word, "probability": prob} for word, prob in best]))
        return
    for word, prob in best:
        print(f"{shown(word)}\t{prob:.6g}")
