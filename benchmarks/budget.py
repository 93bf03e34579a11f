"""Each verb within --memory, beside itself in memory or KenLM with the same limit. Uses the files of `building`."""

import filecmp
import sys

from measure import TALLYGRAM, Bench, has_kenlm_programs, ngrams_of, print_table, process


def run(bench: Bench) -> None:
    training_and_converting(bench)
    other_verbs(bench)


def training_and_converting(bench: Bench) -> None:
    text, scratch = bench.corpus / "train.txt", bench.scratch
    model, other, arpa = scratch / "budget.tally", scratch / "other.tally", scratch / "budget.arpa"
    budget = ["--memory", "512M"]
    jobs = {"Word 5-gram, text to model file": process(TALLYGRAM, "train", text, *budget, "-o", model, output=model)}
    if has_peer := has_kenlm_programs():
        flags = ["-o", 5, "-S", "512M", "-T", scratch, "--text", text, "--arpa", arpa]
        jobs["lmplz"] = process("lmplz", *flags, output=arpa)
        jobs["build_binary"] = process("build_binary", arpa, other, output=other)
    costs = bench.medians(jobs)
    if not filecmp.cmp(model, scratch / "ours.tally", shallow=False):
        sys.exit("The model trained within the budget differs from the one trained in memory.")
    peer = costs.pop("lmplz") + costs.pop("build_binary") if has_peer else None

    characters = ["--tokenize", "chars", "-n", 10]
    jobs = {
        "Character 10-gram": process(TALLYGRAM, "train", text, *characters, *budget, "-o", other, output=other),
        "Word 5-gram with `--dev`": process(
            TALLYGRAM, "train", text, "--dev", bench.corpus / "test.txt", *budget, "-o", other, output=other
        ),
        "ARPA to model file": process(
            TALLYGRAM, "convert", arpa if has_peer else scratch / "ours.arpa", *budget, "-o", other, output=other
        ),
        "Model file to ARPA": process(TALLYGRAM, "convert", model, *budget, "-o", arpa, output=arpa),
    }
    costs |= bench.medians(jobs, repeats=1)
    rows = [[work, str(cost), "", ""] for work, cost in costs.items()]
    if peer:
        rows[0][2:] = [str(peer), f"{peer.seconds / next(iter(costs.values())).seconds:.1f}x"]
    print_table(["With `--memory 512M`", "tallygram", "KenLM", "Faster by"], rows)
    for path in (model, other, arpa):
        path.unlink()


def other_verbs(bench: Bench) -> None:
    text, test, scratch = bench.corpus / "train.txt", bench.corpus / "test.txt", bench.scratch
    model, small, counts, rows = (scratch / name for name in ("ours.tally", "3.tally", "budget.counts", "rows.txt"))
    free, bound = scratch / "free.out", scratch / "bound.out"
    process(TALLYGRAM, "train", test, "-n", 3, "--method", "witten-bell", "-o", small)()
    process(TALLYGRAM, "count", text, "-o", counts)()
    process(TALLYGRAM, "count", "--counts", counts, "-o", rows)()
    commands = {
        "`count`": ["count", text],
        "`count`, adding the test text to those counts": ["count", test, "--counts", counts],
        "`train --counts`, from the counts file": ["train", "--counts", counts],
        "`train --counts`, from SRILM's text": ["train", "--counts", rows],
        "`mix` with a small 3-gram": ["mix", small, model, "--weights", "0.1,0.9"],
        "`prune` to a tenth": ["prune", model, "--max-ngrams", ngrams_of(model) // 10],
        "`info --check`": ["info", model, "--check"],
        "Model file to KenLM's probing file": ["convert", model, "--format", "kenlm"],
        "Model file to KenLM's trie": ["convert", model, "--format", "kenlm-trie"],
    }
    table = []
    for work, command in commands.items():
        writes = command[0] != "info"
        jobs = {
            name: process(TALLYGRAM, *command, *flags, *["-o", output] * writes, output=output)
            for name, output, flags in [("free", free, []), ("bound", bound, ["--memory", "512M"])]
        }
        before, after = bench.medians(jobs).values()
        if writes and not filecmp.cmp(free, bound, shallow=False):
            sys.exit(f"{work} gives other bytes within the budget than in memory.")
        table.append([work, str(before), str(after), f"{after.seconds / before.seconds:.1f}x"])
    print_table(["Word 5-gram", "In memory", "With `--memory 512M`", "Time over that in memory"], table)
    for path in (small, counts, rows, free, bound):
        path.unlink()
