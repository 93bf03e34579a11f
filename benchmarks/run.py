"""Measure tallygram beside KenLM, and print Markdown tables. Run nothing else meanwhile."""

import argparse
import tempfile
from pathlib import Path

import budget
import building
import methods
import querying
import scaling
from measure import Bench, machine

# A child process inherits its parent's peak memory, so the parts that load models here come last.
PARTS = {"building": building, "budget": budget, "scaling": scaling, "methods": methods, "querying": querying}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with train.txt and test.txt")
    parser.add_argument("--repeats", type=int, default=3, help="the figures are medians (default: 3)")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the models here, for later --only runs")
    options = parser.parse_args()
    print(machine(), end="\n\n", flush=True)
    with tempfile.TemporaryDirectory(dir=options.corpus) as temporary:
        scratch = options.keep or Path(temporary)
        scratch.mkdir(parents=True, exist_ok=True)
        for part in options.only:
            PARTS[part].run(Bench(options.corpus, scratch, options.repeats))


if __name__ == "__main__":
    main()
