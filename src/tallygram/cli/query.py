import operator
import sys
from argparse import ArgumentParser, Namespace

from tallygram.api.loading import load_as_kenlm
from tallygram.cli.files import InputName
from tallygram.formats.kenlm_binary.header import KenlmHeader, Sections
from tallygram.io.files import STANDARD_STREAM, open_raw
from tallygram.io.kinds import Kind
from tallygram.io.opening import kind_of_file, open_input
from tallygram.kenlm.querying import Query, Totals
from tallygram.runtime import parallel

SUMMARY = "Score standard input with the flags and output of KenLM's query."
EXAMPLE = "tallygram query -v summary model.bin < test.txt"

_LEVELS = ("summary", "sentence", "word")
_BLOCK_BYTES = 1 << 18


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=InputName, metavar="MODEL")
    parser.add_argument("-n", dest="markers", action="store_false", help="do not wrap each line in <s> and </s>")
    parser.add_argument("-b", dest="unbuffered", action="store_true", help="answer each line before reading the next")
    parser.add_argument(
        "-v",
        dest="levels",
        action="append",
        choices=[*_LEVELS, "0", "1", "2"],
        help="what to print (default: all three)",
    )
    parser.add_argument(
        "-l", choices=("lazy", "populate", "read", "parallel"), help="not needed, as pages are read when they are used"
    )
    parser.set_defaults(text=InputName(STANDARD_STREAM))


def run(options: Namespace) -> None:
    given = options.levels or _LEVELS
    levels = {level for each in given for level in (_LEVELS[: int(each) + 1] if each.isdigit() else [each])}
    model, totals = load_as_kenlm(options.model), Totals()
    query = Query(model, _is_trie_file(options.model), options.markers, levels)
    with parallel.threads(1 if options.unbuffered else None), open_raw(STANDARD_STREAM) as text:
        blocks = iter(lambda: text.read(0 if options.unbuffered else _BLOCK_BYTES) + text.readline(), b"")
        for printed, more in parallel.stream(query.answer, (block.removesuffix(b"\n") + b"\n" for block in blocks)):
            sys.stdout.buffer.write(printed)
            sys.stdout.buffer.flush()
            totals = Totals(*map(operator.add, totals, more))
    if "summary" in levels:
        print(totals.summary(), end="")


def _is_trie_file(path: str) -> bool:
    if kind_of_file(path) != Kind.KENLM:
        return False
    with open_input(path) as opened:
        return KenlmHeader.read(Sections(opened.head, opened.name)).is_trie
