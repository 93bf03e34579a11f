"""Training and converting within --memory, beside KenLM with the same limit. Uses the files of `building`."""

import filecmp
import sys

from measure import TALLYGRAM, Bench, has_kenlm_programs, print_table, process


def run(bench: Bench) -> None:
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
