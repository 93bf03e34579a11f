from argparse import ArgumentParser, Namespace

import numpy as np

from tallygram.cli import options as shared
from tallygram.cli.printing import shown, to_json
from tallygram.runtime.errors import UsageError

SUMMARY = "Write random sentences."
EXAMPLE = 'tallygram generate news.tally --sentences 3 --seed 1 --prompt "the cat"'


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_model(parser)
    parser.add_argument("--sentences", type=int, default=1, metavar="N", help="how many (default: 1)")
    parser.add_argument("--seed", type=int, metavar="N", help="makes the output repeatable")
    parser.add_argument("--prompt", default="", metavar="TEXT", help="how each sentence starts")
    parser.add_argument("--temperature", type=float, default=1.0, metavar="T", help="below 1 is tamer; 0 is greedy")
    parser.add_argument("--top-k", type=int, metavar="K", help="draw from the K most probable words")
    parser.add_argument("--top-p", type=float, metavar="P", help="draw from the fewest words that hold this mass")
    parser.add_argument("--max-tokens", type=int, default=200, metavar="N", help="for each sentence (default: 200)")
    shared.add_json(parser, "print JSON Lines")


def run(options: Namespace) -> None:
    if min(options.sentences, options.seed or 0) < 0:
        raise UsageError("--sentences and --seed must be 0 or more")
    model, random = shared.load_model(options), np.random.default_rng(options.seed)
    settings = {name: getattr(options, name) for name in ("temperature", "top_k", "top_p", "max_tokens")}
    for _ in range(options.sentences):
        text = model.generate(shared.typed(options.prompt), seed=random, **settings)
        print(to_json({"text": text}) if options.json else shown(text))
