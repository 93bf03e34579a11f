"""A vocabulary like the web's: the corpus with three new words for every two of its tokens, each seen once."""

import json
import subprocess
import sys
from pathlib import Path

from measure import TALLYGRAM, Bench, print_table, process

_RARE_WORDS_PER_TOKEN = 1.5  # which gives the benchmark's corpus over 30 million distinct words
_SCRAMBLE = 0x9E3779B97F4A7C15  # odd, so different numbers stay different; and they come in no order


def run(bench: Bench) -> None:
    text, model = bench.scratch / "web.txt", bench.scratch / "web.tally"
    rare = add_rare_words(bench.corpus / "train.txt", text, _RARE_WORDS_PER_TOKEN)
    rows = []
    for options in (["--max-vocab", "1000000"], ["--min-count", "2"]):
        cost = process(TALLYGRAM, "train", text, *options, "--memory", "1G", "-o", model, output=model)()
        if cost.peak_bytes > 10**9:
            sys.exit(f"Training with {options[0]} exceeded its budget: {cost}.")
        rows.append([f"`{' '.join(options)}`", f"{words_in(model):,}", str(cost)])
    print_table([f"Word 5-gram with over {rare:,} distinct words, `--memory 1G`", "Words kept", "Cost"], rows)
    text.unlink()
    model.unlink()


def words_in(model: Path) -> int:
    described = subprocess.run([TALLYGRAM, "info", model, "--json"], check=True, capture_output=True).stdout
    return json.loads(described)["vocabulary"]


def add_rare_words(corpus: Path, output: Path, per_token: float) -> int:
    """Each line gets its share of the rare words at its end. Returns how many there are."""
    tokens = rare = 0
    with open(corpus, "rb") as lines, open(output, "wb") as out:
        for line in lines:
            tokens += len(line.split())
            numbers = range(rare, rare := int(per_token * tokens))
            out.write(b" ".join([line.rstrip(), *(b"%x" % (each * _SCRAMBLE % 2**40) for each in numbers)]) + b"\n")
    return rare
