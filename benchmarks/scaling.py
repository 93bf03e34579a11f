"""How cost grows with the corpus: a tenth of it, all of it, and ten times as much sampled from its model."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from measure import TALLYGRAM, Bench, Cost, ngrams_of, print_table, process

HERE = Path(__file__).parent


def run(bench: Bench) -> None:
    text, large, model = bench.corpus / "train.txt", bench.scratch / "large.txt", bench.scratch / "scaling.tally"
    with open(text, "rb") as lines:
        tokens = sum(len(line.split()) for line in lines)
    if not large.exists():
        sampling = [sys.executable, HERE / "sample_corpus.py", bench.scratch / "ours.tally", large, str(10 * tokens)]
        subprocess.run(sampling, check=True)
    report = bench.scratch / "trace.json"

    def train(corpus: Path, *flags: str):
        return process(sys.executable, HERE / "traced.py", report, "train", corpus, *flags, "-o", model, output=model)

    costs = bench.medians(
        {
            "A tenth, in memory": train(bench.corpus / "small.txt"),
            "The corpus, in memory": train(text),
            "The corpus, `--memory 2G`": train(text, "--memory", "2G"),
        }
    )
    costs |= bench.medians({"Ten times, `--memory 2G`": train(large, "--memory", "2G")}, repeats=1)
    print_growth("Word 5-gram", costs)

    trace, tokens = json.loads(report.read_text()), 10 * tokens
    each = Counter({name: size / tokens for name, size in trace["bytes"].items()})  # a small corpus has no shards
    print_table(
        ["For each token of the largest corpus", "Measured"],
        [
            ["First shuffle", f"{each['Windows']:.1f} bytes"],
            ["Second shuffle", f"{each['Run']:.1f} bytes"],
            [
                "Other scratch files",
                f"{each['Text'] + each['ShardOrder'] + each['SharedRows'] + each['IndexEntries']:.1f} bytes",
            ],
            ["Model", f"{model.stat().st_size / tokens:.1f} bytes"],
            ["CPU time", f"{1e9 * trace['cpu'] / tokens:.0f} ns"],
            ["Of that, in the coordinating thread", f"{1e9 * trace['main cpu'] / tokens:.0f} ns"],
        ],
    )

    output, commands = bench.scratch / "scaling.out", {}
    for name, corpus in [("The corpus", text), ("Ten times", large)]:
        commands[f"{name}, `count --memory 2G`"] = ["count", corpus, "--memory", "2G"]
    for name, its_model in [("The corpus", bench.scratch / "ours.tally"), ("Ten times", model)]:
        flags = ["--max-ngrams", ngrams_of(its_model) // 10, "--memory", "512M"]
        commands[f"{name}, `prune --memory 512M` to a tenth"] = ["prune", its_model, *flags]
    jobs = {name: process(TALLYGRAM, *command, "-o", output, output=output) for name, command in commands.items()}
    print_growth("Word 5-gram", bench.medians(jobs, repeats=1))
    model.unlink()
    output.unlink()


def print_growth(title: str, costs: dict[str, Cost]) -> None:
    """The costs come in pairs, of which the second has ten times the text."""
    rows = []
    for tenth, whole in zip(list(costs)[::2], list(costs)[1::2], strict=True):
        before, after = costs[tenth], costs[whole]
        growth = [f"{after.seconds / before.seconds:.1f}x", f"{after.peak_bytes / before.peak_bytes:.1f}x"]
        rows += [[tenth, str(before), "", ""], [whole, str(after), *growth]]
    print_table([title, "Cost", "Time over the row above", "Memory over it"], rows)
