"""`tallygram lmplz`, which trains a model, with the flags and the streams of KenLM's program."""

import os
import re
from argparse import ArgumentParser, Namespace
from dataclasses import replace

from tallygram.api.building import train
from tallygram.cli.files import InputName, OutputName
from tallygram.io.decoding import Decoding
from tallygram.io.files import STANDARD_STREAM
from tallygram.io.output import scratch_parent
from tallygram.runtime.budget import SMALLEST_BUDGET
from tallygram.runtime.resources import Resources
from tallygram.smoothing.methods.lmplz import LmplzKneserNey
from tallygram.smoothing.methods.modified_kneser_ney import FALLBACK
from tallygram.text.corpus import Corpus
from tallygram.text.tokenizing.tokenizer import Tokenizer

SUMMARY = "Train with the flags and streams of KenLM's lmplz."
EXAMPLE = "tallygram lmplz -o 5 -S 4G --prune 0 0 1 < corpus.txt > model.arpa"

_LISTED = re.compile(r"(--(?:prune|discount_fallback))[= ]")  # The flags that take several values.
_SWITCHES = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


def prepared(arguments: list[str]) -> list[str]:
    """Drop empty arguments, and split the values of the flags that take several.

    Scripts pass an empty string for an option that is not set, and write `--prune=0 0 1` with or without quotes.
    """
    result: list[str] = []
    for argument in filter(None, arguments):
        if _LISTED.match(argument):
            result += _LISTED.sub(r"\1 ", argument).split()
        else:
            result.append(argument)
    return result


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `lmplz`."""
    parser.allow_abbrev = True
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
    parser.add_argument(
        "--prune", type=int, nargs="+", action="extend", metavar="N", help="count cut-offs, from the unigrams up"
    )
    parser.add_argument(
        "--limit_vocab_file", type=InputName, metavar="FILE", help="drop the n-grams that hold other words"
    )
    parser.add_argument("--skip_symbols", action="store_true", help="skip <unk> too, as <s> and </s> always are")
    parser.add_argument(
        "--discount_fallback", type=float, nargs="*", metavar="D", help="always on (default: 0.5 1 1.5)"
    )
    parser.add_argument(
        "--interpolate_unigrams",
        nargs="?",
        type=str.lower,
        choices=_SWITCHES,
        default="1",
        const="1",
        metavar="0|1",
        help="0 gives <unk> all the mass that the unigrams free, as SRILM does",
    )
    parser.add_argument(
        "--vocab_pad", type=int, default=0, metavar="N", help="smooth as if there were at least N words"
    )
    parser.add_argument("--verbose_header", action="store_true", help="start with the input's name and size")
    for name in ("vocab_estimate", "minimum_block", "sort_block", "block_count"):
        parser.add_argument(f"--{name}", metavar="N", help="not needed, as buffers are sized to --memory")


def run(options: Namespace) -> None:
    """Train a modified Kneser-Ney model as lmplz would, and write it as ARPA."""
    given = (options.discount_fallback or FALLBACK)[:4]
    fallback = (*given, *given[-1:] * (3 - len(given)))  # The last discount also applies to the higher counts.
    method = LmplzKneserNey(
        fallback=fallback, vocab_pad=options.vocab_pad, interpolate_unigrams=_SWITCHES[options.interpolate_unigrams]
    )
    keep_words = None
    if options.limit_vocab_file:  # Any white space separates the words of this file.
        blocks = Corpus.of_paths([options.limit_vocab_file], Decoding(field="")).blocks(Tokenizer())
        keep_words = [word.decode() for block in blocks for word in block.data.split()]
    temp_dir = scratch_parent(folder_of_prefix(options.temp_prefix), options.output)
    model = train(
        replace(Corpus.of_paths([options.text], Decoding()), skips_unknown=options.skip_symbols),
        options.order,
        method,
        prune=options.prune,
        keep_words=keep_words,
        memory=budget_of_size(options.memory),
        temp_dir=temp_dir,
        output=None if options.verbose_header else options.output,
        format=None if options.verbose_header else "arpa",
    )
    if options.verbose_header:
        from tallygram.api.kenlm_programs import save_with_verbose_header

        resources = Resources.of(None, budget_of_size(options.memory), temp_dir)
        save_with_verbose_header(model, options.text, options.output, resources)


def folder_of_prefix(prefix: str | None) -> str | None:
    """Return the scratch folder for KenLM's `-T`, which is a folder or the start of a scratch file's name."""
    return prefix if prefix is None or os.path.isdir(prefix) else os.path.dirname(prefix) or "."


def budget_of_size(text: str | None) -> str | int | None:
    """Return the memory budget for KenLM's `-S`, whose units are powers of 1024, with K as the default unit.

    To KenLM the size is only the memory for sorting. So a size below our smallest budget is added to that budget.
    """
    if text and (match := re.fullmatch(r"(\d+\.?\d*)([bkmgt]?)", text.lower())):
        size = int(float(match[1]) * 1024 ** "bkmgt".index(match[2] or "k"))
        return size if size >= SMALLEST_BUDGET else SMALLEST_BUDGET + size
    return text
