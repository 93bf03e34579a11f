import math
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from dataclasses import replace

from tallygram.api.loading import load_as_kenlm
from tallygram.cli.files import InputName, OutputName
from tallygram.cli.lmplz import budget_of_size, folder_of_prefix
from tallygram.cli.saving import report_settings_file
from tallygram.formats.arpa.syntax import ArpaReader
from tallygram.formats.kenlm_binary.header import DEFAULT_MULTIPLIER
from tallygram.formats.kenlm_binary.options import KenlmOptions
from tallygram.formats.kenlm_binary.values import MISSING_UNKNOWN
from tallygram.formats.models import check_format, write_kenlm
from tallygram.io.decoding import Decoding
from tallygram.io.files import STANDARD_STREAM
from tallygram.io.kinds import Kind
from tallygram.io.opening import kind_of_file, open_input
from tallygram.io.output import scratch_parent
from tallygram.runtime.errors import UsageError
from tallygram.runtime.resources import Resources
from tallygram.scoring.model import engine_of
from tallygram.scoring.saving import rows_to_save

SUMMARY = "Write a KenLM file with the flags of KenLM's build_binary."
EXAMPLE = "tallygram build_binary -q 8 -a 64 trie model.arpa model.bin"

_TYPES = ("probing", "trie")


def prepared(arguments: list[str]) -> list[str]:
    """The type, which may be left out, comes before the two files. It is passed on as an option."""
    types = [place for place, each in enumerate(arguments[:-2]) if each in _TYPES and arguments[place - 1] != "-T"]
    return [f"--type={each}" if place in types[:1] else each for place, each in enumerate(arguments)]


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [probing|trie] INPUT [OUTPUT]"
    parser.add_argument("--type", choices=_TYPES, default="probing", help=SUPPRESS)
    parser.add_argument("model", type=InputName, metavar="INPUT", help="an ARPA file, or any other model")
    parser.add_argument(
        "output", type=OutputName, nargs="?", metavar="OUTPUT", help="without it, print each type's size"
    )
    parser.add_argument(
        "-p", type=float, default=DEFAULT_MULTIPLIER, metavar="X", help="slots for each entry (default: 1.5)"
    )
    parser.add_argument("-q", type=int, metavar="BITS", help="quantise a trie's probabilities")
    parser.add_argument("-b", type=int, metavar="BITS", help="and its back-off weights (default: as -q)")
    parser.add_argument("-a", type=int, metavar="BITS", help="the most bits of a trie's pointers to move into a table")
    parser.add_argument(
        "-u", type=float, default=MISSING_UNKNOWN, metavar="LOG", help="for a missing <unk> (default: -100)"
    )
    parser.add_argument("-v", action="store_true", help="leave out the words' spellings")
    parser.add_argument("-T", "-t", metavar="PREFIX", help="scratch files go into its folder")
    parser.add_argument("-s", "-i", action="store_true", help="always on: mend missing markers and positive logarithms")
    parser.add_argument("-S", "-m", metavar="SIZE", help="the most memory to use, as for lmplz")
    parser.add_argument("-w", choices=("mmap", "after"), help="not needed, as the file appears only when it is whole")
    parser.add_argument("-r", help=SUPPRESS)


def run(options: Namespace) -> None:
    if options.r:
        raise UsageError("rest costs (-r) can be read but not written; leave that out, as scoring does not use them")
    if options.b is not None and options.q is None:
        raise UsageError("-b quantises the back-off weights, which needs -q for the probabilities too")
    if not -math.inf < options.u <= 0:
        raise UsageError(f"-u is a log10 probability, so it cannot be {options.u}")
    codes = None if options.q is None else (options.q, options.q if options.b is None else options.b)
    chosen = KenlmOptions(options.type == "trie" or not options.output, not options.v, options.p, codes, options.a)
    if not options.output:
        _print_sizes(_sizes_of(options.model), chosen)
        return
    memory, temp_dir = budget_of_size(options.S), scratch_parent(folder_of_prefix(options.T), options.output)
    model = load_as_kenlm(options.model, options.u, temp_dir, memory, keep_settings=True)
    check_format(options.output, "kenlm", engine_of(model).scorer.settings.unseen)
    with rows_to_save(engine_of(model).stored, Resources.of(None, memory, temp_dir)) as (layout, store):
        write_kenlm(layout, options.output, chosen, store)
    report_settings_file(options.output, engine_of(model).scorer.settings)
    print("SUCCESS", file=sys.stderr)


def _sizes_of(path: str) -> list[int]:
    if path != STANDARD_STREAM and kind_of_file(path) != Kind.ARPA:
        return load_as_kenlm(path, keep_settings=True).ngrams
    with open_input(path) as opened:
        return ArpaReader(opened.lines(Decoding(errors="replace")), opened.name).sizes


def _print_sizes(sizes: list[int], given: KenlmOptions) -> None:
    probing, trie = KenlmOptions(multiplier=given.multiplier), KenlmOptions(is_trie=True)
    codes, table_bits = given.codes or (8, 8), 22 if given.table_bits is None else given.table_bits
    p, q, a = f"-p {given.multiplier:g}", f"-q {codes[0]} -b {codes[1]}", f"-a {table_bits}"
    both = replace(trie, codes=codes, table_bits=table_bits)
    rows = [
        ("probing", probing.model_bytes(sizes), f"assuming {p}"),
        ("probing", probing.model_bytes(sizes, with_rest_costs=True), f"assuming -r models {p}"),
        ("trie", trie.model_bytes(sizes), "without quantization"),
        ("trie", replace(trie, codes=codes).model_bytes(sizes), f"assuming {q} quantization"),
        ("trie", replace(trie, table_bits=table_bits).model_bytes(sizes), f"assuming {a} array pointer compression"),
        ("trie", both.model_bytes(sizes), f"assuming {a} {q} array pointer compression and quantization"),
    ]
    smallest, largest = min(row[1] for row in rows), max(row[1] for row in rows)
    power = sum(smallest >= 10 * 1024**each for each in (1, 2, 3))
    width = max(2, len(str(largest >> 10 * power)))
    lines = [f"{kind:<7} {size >> 10 * power:>{width}} {note}" for kind, size, note in rows]
    print(
        "Memory estimate for binary LM:", f"type    {' kMG'[power] + 'B':>{width}}", *lines, sep="\n", file=sys.stderr
    )
