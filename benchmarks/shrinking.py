"""Mixing, pruning and compacting the model that `building` left, beside its training and KenLM's quantised trie."""

import importlib.util
import shutil

from measure import TALLYGRAM, Bench, call, print_table, process
from querying import score_each

import tallygram as tg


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
            "`convert --compact`": process(TALLYGRAM, "convert", model, "--compact", "-o", compact, output=compact),
        },
        repeats=1,
    )
    training = costs["`train`"].seconds
    print_table(
        ["Command", "Cost", "Over training"],
        [[name, str(cost), f"{cost.seconds / training:.1f}"] for name, cost in costs.items()],
    )

    models = {"Model file": (tg.load(model), model), "Compact": (tg.load(compact), compact)}
    if shutil.which("build_binary") and importlib.util.find_spec("kenlm"):
        import kenlm

        trie = scratch / "kenlm-trie.bin"
        if not trie.exists():
            process("build_binary", "-q", 8, "-b", 8, "-a", 255, "-T", scratch, "trie", scratch / "kenlm.arpa", trie)()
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
