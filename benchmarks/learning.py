"""What learned smoothing gains over tuned modified Kneser-Ney at the same size, and what it costs."""

import gzip
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from measure import TALLYGRAM, Bench, Cost, has_kenlm_programs, print_table, process

HEADER = ["N-grams", "Tuned Kneser-Ney", "Learned", "Gain", "Gain on known words", "Training"]

# In a process of its own, since a child's peak memory starts from its parent's.
KENLM_PERPLEXITY = """
import kenlm, sys
model, lines = kenlm.Model(sys.argv[1]), open(sys.argv[2], encoding="utf-8").read().splitlines()
print(10 ** (-sum(map(model.score, lines)) / sum(len(line.split()) + 1 for line in lines)))
"""


class Texts(NamedTuple):
    train: Path
    dev: Path
    test: Path


def run(bench: Bench) -> None:
    if bench.wikitext:
        print_table(["WikiText-2", *HEADER, "By `kenlm`"], list(wikitext_rows(bench, bench.wikitext)))
        print_clustering(bench)
        if languages := sorted(bench.wikitext.parent.glob("languages/*.txt")):
            print_table(["Text", *HEADER], list(language_rows(bench, languages)))
    print_table(["Benchmark corpus", *HEADER], [corpus_row(bench, share) for share in (10, 1)])
    if has_kenlm_programs():
        print(f"KenLM, from the whole corpus to its binary file: {kenlm_cost(bench)}\n")


def wikitext_rows(bench: Bench, folder: Path) -> Iterator[list[str]]:
    texts = Texts(*(bench.scratch / f"wikitext-{part}.txt" for part in ("train", "valid", "test")))
    for path in texts:
        path.write_bytes(gzip.decompress((folder / f"{path.name.removeprefix('wikitext-')}.gz").read_bytes()))
    arpa = bench.scratch / "learned.arpa"
    for flags in ("-n 5", "-n 5 --max-ngrams 816000", "-n 3"):
        row = comparison(bench, texts, *flags.split())
        output_of(TALLYGRAM, "convert", bench.scratch / "learned.tally", "-o", arpa)
        yield [f"`{flags}`", *row, f"{float(output_of(sys.executable, '-c', KENLM_PERPLEXITY, arpa, texts.test)):.1f}"]


def print_clustering(bench: Bench) -> None:
    text, output = bench.scratch / "wikitext-train.txt", bench.scratch / "classes.tsv"
    costs = bench.medians({"200": process(TALLYGRAM, "cluster", text, "--classes", 200, "-o", output, output=output)})
    print(f"200 classes of WikiText-2: {costs['200']}\n")


def language_rows(bench: Bench, files: list[Path]) -> Iterator[list[str]]:
    """The last two tenths of each file are held out and tested on. Chinese has no spaces, so only characters."""
    for file in files:
        lines = file.read_bytes().splitlines(keepends=True)
        tenth = len(lines) // 10
        texts = written(bench, lines[: -2 * tenth], lines[-2 * tenth : -tenth], lines[-tenth:])
        for tokens, order in [("words", 3), ("chars", 5)][file.name.startswith("zh") :]:
            row = comparison(bench, texts, "--tokenize", tokens, "-n", order)
            yield [f"`{file.stem}`, {order}-gram of {tokens}", *row]


def corpus_row(bench: Bench, share: int) -> list[str]:
    """On one part in `share` of the training text. Every tenth test line is held out, and the others are tested on."""
    train, test = ((bench.corpus / name).read_bytes().splitlines(keepends=True) for name in ("train.txt", "test.txt"))
    dev, train = test[9::10], train[: len(train) // share]
    del test[9::10]
    words = sum(len(line.split()) for line in train)
    return [f"{words / 1e6:.0f}M tokens", *comparison(bench, written(bench, train, dev, test), "--memory", "4G")]


def kenlm_cost(bench: Bench) -> Cost:
    arpa, binary = bench.scratch / "kenlm.arpa", bench.scratch / "kenlm.bin"
    flags = ["-o", 5, "-S", "1G", "-T", bench.scratch, "--text", bench.corpus / "train.txt", "--arpa", arpa]
    return process("lmplz", *flags, output=arpa)() + process("build_binary", arpa, binary, output=binary)()


def comparison(bench: Bench, texts: Texts, *flags: object) -> list[str]:
    """The cells under HEADER. Each model is trained once."""
    results = []
    for method in ("modified-kneser-ney", "learned"):
        model = bench.scratch / f"{method}.tally"
        train = ["train", texts.train, "--dev", texts.dev, "--method", method, *flags, "-o", model]
        cost = process(TALLYGRAM, *train, output=model)()
        results.append(json.loads(output_of(TALLYGRAM, "perplexity", model, texts.test, "--json")))
    tuned, learned = results
    size = sum(json.loads(output_of(TALLYGRAM, "info", model, "--json"))["ngrams"])
    gains = [f"{1 - learned[key] / tuned[key]:.1%}" for key in ("perplexity", "perplexity_known")]
    return [f"{size:,}", f"{tuned['perplexity']:,.1f}", f"{learned['perplexity']:,.1f}", *gains, str(cost)]


def written(bench: Bench, *parts: list[bytes]) -> Texts:
    texts = Texts(*(bench.scratch / f"learning-{name}.txt" for name in Texts._fields))
    for path, lines in zip(texts, parts, strict=True):
        path.write_bytes(b"".join(lines))
    return texts


def output_of(*command: object) -> bytes:
    return subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout
