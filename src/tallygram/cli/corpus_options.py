"""Where counts come from, for the commands that start from text or from earlier counts."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import Any

from tallygram.api.building import DEFAULT_ORDER, count, load_counts
from tallygram.cli import options as shared
from tallygram.cli.files import InputName
from tallygram.counting.counts import Counts
from tallygram.io.output import resources_for
from tallygram.ngrams.layout import resting_bytes
from tallygram.runtime.errors import UsageError
from tallygram.text.options import TextOptions
from tallygram.text.tokenizing.folding import PIPELINES
from tallygram.text.tokenizing.tokenizer import Tokenizer
from tallygram.text.words.vocabulary import Vocabulary

_VOCABULARY_OPTIONS = ("vocab", "max_vocab", "min_count", "closed_vocab")


def add_corpus(parser: ArgumentParser, default_order: str = f"{DEFAULT_ORDER}, or that of the counts") -> None:
    parser.add_argument(
        "corpus",
        type=InputName,
        nargs="*",
        metavar="CORPUS",
        help="files, folders, patterns or URLs, plain or compressed, or -",
    )
    parser.add_argument(
        "--counts",
        type=InputName,
        nargs="+",
        action="extend",
        default=[],
        help="counts files, SRILM or Google Books files, or Web 1T folders; any CORPUS is counted and added to them",
    )
    add_counting(parser, default_order)


def add_counting(parser: ArgumentParser, default_order: str) -> None:
    parser.add_argument("-n", "--order", type=int, help=f"the longest n-gram (default: {default_order})")
    shared.add_tokenizer(parser, "whitespace")
    parser.add_argument(
        "--like", choices=PIPELINES, help="fold text as that pipeline does, now and in every query (SentencePiece only)"
    )
    shared.add_text_options(parser, "the input")
    shared.add_threads(parser)
    group = parser.add_argument_group("vocabulary (other words become <unk>)")
    group.add_argument("--vocab", type=InputName, metavar="FILE", help="the words, first on each line, as in a lexicon")
    group.add_argument("--max-vocab", type=int, metavar="N", help="keep the N most frequent words")
    group.add_argument("--min-count", type=int, metavar="N", help="keep the words seen N times or more")
    group.add_argument(
        "--closed-vocab", action="store_true", default=None, help="have no <unk>: any other word is an error"
    )
    group.add_argument("--unk", metavar="WORD", help="another spelling of <unk>, in the input and in export")


def require_corpus(options: Namespace) -> None:
    if not options.corpus and not options.counts:
        raise UsageError("give a CORPUS (- is standard input), or --counts")
    shared.refuse_stray_numbers(options.corpus)


def counting_arguments(options: Namespace) -> dict[str, Any]:
    """Those of `count` that were given. How to decode goes with each corpus."""
    if options.like and options.lowercase is False:
        raise UsageError(f"--like {options.like} always puts text in lower case, so --no-lowercase cannot apply")
    names = ("order", "tokenize", "lowercase", "like", "unk", "threads", *_VOCABULARY_OPTIONS)
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    return given | (shared.decoding(options) if options.vocab else {})


def get_counts(options: Namespace, **saving: Any) -> Counts:
    """`saving` is `output` and `format`, if the counts are to be saved."""
    corpus, arguments = shared.text_files(options, options.corpus), counting_arguments(options)
    if not (options.corpus or getattr(options, "dev", None)):
        corpus.decoding.require_no_form_options()
    limits, client = shared.resources(options), getattr(options, "scheduler", None)
    if not options.counts:
        return count(corpus, **arguments | limits, client=client, **saving)
    reading = {**limits, **shared.decoding(options), "client": client}
    words = {name: getattr(options, name) for name in ("tokenize", "lowercase", "like", "unk")}
    counts = load_counts(options.counts, options.order, **words, **reading)
    tokenizer, unk = counts.tokenizer or Tokenizer(), counts.data.settings.unk
    given = {name: arguments[name] for name in _VOCABULARY_OPTIONS if name in arguments}
    rules = TextOptions(tokenizer, unk=unk, **given, **shared.decoding(options)).reading.rules
    resources = resources_for(options.threads, limits["memory"], limits["temp_dir"])
    resources = resources.reserving(rules.listed.cost if rules.listed else 0)
    if options.corpus:
        reading["memory"] = resources.budget.reserving(resting_bytes(counts.data))
        counts = counts.plus(count(corpus, counts.order, tokenize=tokenizer, unk=unk, **reading), resources)
    if tokenizer.subwords and not (rules.listed or counts.data.settings.mapped.tokens):
        # Count text lists only the pieces that were seen. As in training from text, the model can predict them all.
        pieces, _ = Vocabulary.of(tokenizer.subwords.pieces)
        rules = replace(rules, listed=Vocabulary.union([counts.vocabulary, pieces])[0])
    counts = counts.with_rules(rules, resources)
    if saving:
        counts.save(saving["output"], format=saving["format"], **limits)
    return counts
