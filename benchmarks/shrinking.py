"""Mixing, pruning and compacting the model that `building` left, beside its training and KenLM's quantised trie."""

import filecmp
import importlib.util
import shutil
import sys
from pathlib import Path

from measure import TALLYGRAM, Bench, Cost, call, print_table, process
from querying import score_each

import tallygram as tg

KENLM_SMALLEST = ["-q", 8, "-b", 8, "-a", 255]


def run(bench: Bench) -> None:
    scratch, text = bench.scratch, bench.corpus / "train.txt"
    model, small, out, compact = (scratch / f"{name}.tally" for name in ("ours", "small", "shrunk", "compact"))
    process(TALLYGRAM, "train", bench.corpus / "test.txt", "-n", 3, "--method", "witten-bell", "-o", small)()
    ngrams = sum(tg.load(model).ngrams)
    costs = bench.medians(
        {
            "`train`": process(TALLYGRAM, "train", text, "-o", out, output=out),
            "`mix` with a small 3-gram": process(
                TALLYGRAM, "mix", small, model, "--weights", "0.1,0.9", "-o", out, output=out
            ),
            "`prune` to a tenth": process(
                TALLYGRAM, "prune", model, "--max-ngrams", ngrams // 10, "-o", out, output=out
            ),
        }
    )
    costs |= bench.medians(
        {
            "`train --max-ngrams`, a tenth": process(
                TALLYGRAM, "train", text, "--max-ngrams", ngrams // 10, "-o", out, output=out
            ),
        },
        repeats=1,
    )
    costs |= _converting(bench, "`convert --compact`", [model, "--compact"], compact)
    costs |= _converting(bench, "`convert` from compact to plain", [compact], out)
    training = costs["`train`"].seconds
    print_table(
        ["Command", "Cost", "Over training"],
        [[name, str(cost), f"{cost.seconds / training:.1f}"] for name, cost in costs.items()],
    )

    _other_sizes(bench)

    models = {"Model file": (tg.load(model), model), "Compact": (tg.load(compact), compact)}
    if shutil.which("build_binary") and importlib.util.find_spec("kenlm"):
        import kenlm

        trie = scratch / "kenlm-trie.bin"
        if not trie.exists():
            process("build_binary", *KENLM_SMALLEST, "-T", scratch, "trie", scratch / "kenlm.arpa", trie)()
        models["KenLM, `-q 8 -b 8 -a 255 trie`"] = (kenlm.Model(str(trie)), trie)
    lines = (bench.corpus / "test.txt").read_text(encoding="utf-8").splitlines()
    tokens = sum(len(line.split()) + 1 for line in lines)
    totals = {name: score_each(each, lines) for name, (each, _) in models.items()}
    costs = bench.medians({name: call(lambda each=each: score_each(each, lines)) for name, (each, _) in models.items()})
    print_table(
        ["Model", "Bytes an n-gram", "Perplexity", "`score(sentence)`, ns a token"],
        [
            [
                name,
                f"{path.stat().st_size / ngrams:.2f}",
                f"{10 ** (-totals[name] / tokens):.2f}",
                f"{1e9 * costs[name].seconds / tokens:.0f}",
            ]
            for name, (_, path) in models.items()
        ],
    )


def _converting(bench: Bench, name: str, arguments: list[object], output: Path) -> dict[str, Cost]:
    bound = bench.scratch / "bound.tally"
    costs = bench.medians(
        {
            name: process(TALLYGRAM, "convert", *arguments, "-o", output, output=output),
            f"{name}, `--memory 512M`": process(
                TALLYGRAM, "convert", *arguments, "--memory", "512M", "-o", bound, output=bound
            ),
        }
    )
    if not filecmp.cmp(output, bound, shallow=False):
        sys.exit(f"{name} gives another file within the budget.")
    bound.unlink()
    return costs


def _other_sizes(bench: Bench) -> None:
    """Models of other shapes. KenLM's trie is built from the same n-grams."""
    characters = [bench.corpus / "train.txt", "--tokenize", "chars", "-n", 6]
    shapes = {"Character 6-gram": (characters, bench.corpus / "test.txt")}
    if bench.wikitext:
        train, dev, test = (bench.wikitext / f"{name}.txt.gz" for name in ("train", "valid", "test"))
        shapes["WikiText-2, pruned"] = [train, "--max-ngrams", 816_000, "--dev", dev], test
    plain, compact, arpa, trie = (bench.scratch / f"sizes.{end}" for end in ("tally", "compact", "arpa", "bin"))
    rows = []
    for name, (arguments, test) in shapes.items():
        process(TALLYGRAM, "train", *arguments, "-o", plain)()
        process(TALLYGRAM, "convert", plain, "--compact", "-o", compact)()
        files = [plain, compact]
        if shutil.which("build_binary"):
            process(TALLYGRAM, "convert", plain, "-o", arpa)()
            process("build_binary", *KENLM_SMALLEST, "-T", bench.scratch, "trie", arpa, trie)()
            files.append(trie)
        ngrams = sum(tg.load(plain).ngrams)
        sizes = [f"{path.stat().st_size / ngrams:.2f}" for path in files] + [""] * (trie not in files)
        perplexities = [f"{tg.load(path).evaluate(test).perplexity:.5g}" for path in (plain, compact)]
        rows.append([name, f"{ngrams:,}", *sizes, " to ".join(perplexities)])
    print_table(["Bytes an n-gram", "N-grams", "Model file", "Compact", "KenLM's trie", "Perplexity"], rows)
