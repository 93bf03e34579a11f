import os
import re
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from tallygram.api.building import train
from tallygram.cli.files import InputName, OutputName
from tallygram.io.files import STANDARD_STREAM, Decoding
from tallygram.runtime.errors import UsageError
from tallygram.text.corpus import Corpus
from tallygram.text.tokenizer import Tokenizer

SUMMARY = "Train with the flags and streams of KenLM's lmplz."
EXAMPLE = "tallygram lmplz -o 5 -S 4G --prune 0 0 1 < corpus.txt > model.arpa"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--order", type=int, required=True)
    parser.add_argument("-S", "--memory", help="such as 80%%, 4G, or a plain number of KiB")
    parser.add_argument("-T", "--temp_prefix", metavar="PREFIX", help="scratch files go into its folder")
    parser.add_argument("--text", type=InputName, default=STANDARD_STREAM, help="(default: standard input)")
    parser.add_argument(
        "--arpa",
        type=OutputName,
        dest="output",
        metavar="ARPA",
        default=STANDARD_STREAM,
        help="(default: standard output)",
    )
    parser.add_argument("--prune", type=int, nargs="+", metavar="N", help="count cut-offs, from the unigrams up")
    parser.add_argument(
        "--limit_vocab_file", type=InputName, metavar="FILE", help="drop the n-grams that hold other words"
    )
    parser.add_argument("--skip_symbols", action="store_true", help="skip <unk> too, as <s> and </s> always are")
    parser.add_argument("--discount_fallback", type=float, nargs="*", metavar="D", help="always on, with 0.5 1 1.5")
    parser.add_argument("--vocab_estimate", type=int, metavar="N", help="not needed, as the table grows")


def run(options: Namespace) -> None:
    if options.discount_fallback not in (None, [], [0.5, 1, 1.5]):
        raise UsageError("the fallback discounts are always 0.5 1 1.5; `tallygram train --discount` sets others")
    prefix, keep_words = options.temp_prefix, None
    if options.limit_vocab_file:  # any white space separates its words
        plain = Tokenizer()
        blocks = Corpus.of_paths([options.limit_vocab_file], Decoding(field="")).blocks(plain)
        keep_words = [word.decode() for block in blocks for word in block.data.split()]
    train(
        replace(Corpus.of_paths([options.text], Decoding()), skips_unknown=options.skip_symbols),
        options.order,
        prune=options.prune,
        keep_words=keep_words,
        memory=_size(options.memory),
        temp_dir=prefix if prefix is None or os.path.isdir(prefix) else os.path.dirname(prefix) or ".",
        output=options.output,
        format="arpa",
    )


def _size(text: str | None) -> str | None:
    """Its units are powers of 1024, and K if none is given."""
    if text and (match := re.fullmatch(r"([\d.]+)([kmgt]?)", text.lower())):
        return f"{match[1]}{match[2] or 'k'}i"
    return text
