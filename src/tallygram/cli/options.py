"""Options that several commands share, and the calls that they stand for."""

import argparse
import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

from tallygram.api.loading import load
from tallygram.cli.files import InputName, tokenizer_name
from tallygram.io.decoding import ID_TYPES, QUOTINGS, Decoding
from tallygram.io.files import STANDARD_STREAM
from tallygram.io.output import scratch_parent
from tallygram.runtime.errors import DecodingError, UsageError
from tallygram.scoring.model import Model
from tallygram.text.corpus import Corpus, share_options
from tallygram.text.tokenizing.tokenizer import TOKENIZERS


def add_json(parser: ArgumentParser, help: str = "print the result as JSON") -> None:
    parser.add_argument("--json", action="store_true", help=help)


def add_threads(parser: ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, metavar="N", help="threads to use (default: all cores)")


def add_memory(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--memory", metavar="SIZE", help="the most memory to use, such as 512M or 4G (default: 60%% of what there is)"
    )
    parser.add_argument(
        "--temp-dir", metavar="FOLDER", help="for what does not fit (default: TMPDIR, or else the output's folder)"
    )


def add_scheduler(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler",
        type=InputName,
        metavar="WHERE",
        help="the scheduler file or address of a Dask cluster to work on",
    )


def resources(options: Namespace) -> dict[str, Any]:
    """The arguments that `add_threads` and `add_memory` stand for, or their defaults."""
    temp_dir, output, scheduler, memory = map(vars(options).get, ("temp_dir", "output", "scheduler", "memory"))
    temp_dir = scratch_parent(temp_dir, output, is_shared=scheduler is not None) if temp_dir or output else None
    return {"threads": options.threads, "memory": memory, "temp_dir": temp_dir}


def add_tokenizer(parser: ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--tokenize",
        type=tokenizer_name,
        metavar="HOW",
        help=f"{', '.join(TOKENIZERS)}, a SentencePiece model, a tokenizer.json or a Hugging Face OWNER/NAME "
        f"(default: {default})",
    )
    parser.add_argument("--lowercase", action=argparse.BooleanOptionalAction, help="put text in lower case first")


def add_decoding(parser: ArgumentParser, of: str) -> None:
    parser.add_argument("--encoding", default="utf-8", metavar="NAME", help=f"of {of} (default: utf-8)")
    parser.add_argument(
        "--encoding-errors",
        choices=("strict", "replace"),
        default="strict",
        help="stop at bad bytes (the default), or replace them with U+FFFD",
    )


def add_text_options(parser: ArgumentParser, of: str) -> None:
    group = parser.add_argument_group("forms of text")
    group.add_argument(
        "--field",
        action="append",
        metavar="NAME",
        help="the column or key that holds the text, in JSON, CSV, TSV, Parquet or xlsx; repeat it to join several",
    )
    group.add_argument("--delimiter", metavar="CHAR", help="of a table, or 'tab' (default: found from the header)")
    group.add_argument(
        "--quoting", choices=QUOTINGS, help="whether quotes enclose a table's cells or are text (default: found)"
    )
    group.add_argument("--header-line", type=int, metavar="N", help="the line of a table's header (default: found)")
    group.add_argument("--split-sentences", action="store_true", help="unwrap paragraphs, and find their sentences")
    group.add_argument("--language", metavar="CODE", help="whose rules --split-sentences follows (default: en)")
    group.add_argument("--ids", choices=ID_TYPES, help="read raw files of token ids of this type; .npy needs none")
    group.add_argument("--eos-id", type=int, metavar="N", help="the token id that ends each document")
    add_decoding(parser, of)


def text_files(options: Namespace, paths: Sequence[str], default_field: str | None = None) -> Corpus:
    """One of the command's texts. `default_field` applies only to those files that hold records."""
    advice = 'To give the text itself, pipe it in, with - for its name: echo "some words" | tallygram ... -'
    if options.language and not options.split_sentences:
        raise UsageError("--language chooses the rules for --split-sentences, so give that too")
    takes_default = options.field is None and default_field is not None
    decoding = Decoding(
        options.encoding,
        options.encoding_errors,
        default_field if takes_default else options.field,
        options.language or options.split_sentences,
        options.ids,
        options.eos_id,
        optional=frozenset(["field"] if takes_default else []),
        delimiter=options.delimiter,
        quoting=options.quoting,
        header_line=options.header_line,
    )
    corpus = Corpus.of_paths(paths, decoding, advice)
    if not paths or not decoding.form_options - corpus.decoding.optional:
        return corpus
    others = [name for name in _text_names(options) if name not in paths]
    return share_options([corpus, Corpus.of_paths(others, decoding, advice)])[0] if others else corpus


def _text_names(options: Namespace) -> list[str]:
    """All that a command reads as text, under any of the names that the commands have for it."""
    values = [getattr(options, name, None) for name in ("corpus", "text", "dev", "test")]
    return [name for value in values if value for name in (value if isinstance(value, list) else [value])]


def refuse_stray_numbers(paths: Sequence[str]) -> None:
    """The parser takes all but the first number of `--prune 0 0 1` for files."""
    for path in paths:
        if re.fullmatch(r"[\d.,]*\d,?", path) and not os.path.exists(path):
            raise UsageError(
                f"no such file or folder: {path}. An option's numbers take commas and no spaces, as in 1,2,3"
            )


def decoding(options: Namespace) -> dict[str, Any]:
    return {"encoding": options.encoding, "encoding_errors": options.encoding_errors}


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=InputName, metavar="MODEL", help="a model file, an ARPA file or a KenLM binary")
    add_model_options(parser)


def add_model_options(parser: ArgumentParser) -> None:
    add_tokenizer(parser, "as the model says; whitespace for ARPA")
    parser.add_argument("--unk", metavar="WORD", help="how ARPA spells the unknown word (default: <unk>)")
    add_threads(parser)


def load_model(options: Namespace, path: str | None = None, **more: Any) -> Model:
    reading = {name: getattr(options, name) for name in ("tokenize", "lowercase", "unk", "threads")}
    try:
        return load(path or options.model, **reading | more)
    except DecodingError as error:
        if "encoding" in more:
            raise
        raise DecodingError(
            f"{error.for_command_line}. For a model, give those options to `tallygram convert` first"
        ) from None


def add_model_and_text(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "text",
        type=InputName,
        default=[InputName(STANDARD_STREAM)],
        nargs="*",
        metavar="TEXT",
        help="files, folders, patterns or URLs (default: standard input)",
    )
    add_text_options(parser, "the text")


def typed(argument: str) -> str:
    """Text from the command line. Under a C locale Python leaves its UTF-8 undecoded."""
    try:
        return argument.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise UsageError(f"{os.fsencode(argument)!r} is not valid text; check the terminal's encoding") from None


def quantity(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?(?:e\d)?)([km]?)", re.sub(r"(?<=\d)[,_](?=\d{3})", "", text.lower()))
    if not match:
        raise argparse.ArgumentTypeError(f"expected a number such as 500000, 500k or 2M, not {text!r}")
    return round(float(match[1]) * {"": 1, "k": 10**3, "m": 10**6}[match[2]])


def numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected numbers with commas between, such as 0.2,0.8, not {text!r}"
        ) from None


def whole_numbers(text: str) -> list[int]:
    try:
        return [int(number) for number in text.replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected whole numbers with commas between, such as 1,2,3, not {text!r}"
        ) from None
