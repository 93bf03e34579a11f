"""How cost grows with the corpus: a tenth of it, all of it, and ten times as much sampled from its model."""

import subprocess
import sys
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

    def train(corpus: Path, *flags: str):
        return process(TALLYGRAM, "train", corpus, *flags, "-o", model, output=model)

    costs = bench.medians(
        {
            "A tenth, in memory": train(bench.corpus / "small.txt"),
            "The corpus, in memory": train(text),
            "The corpus, `--memory 2G`": train(text, "--memory", "2G"),
        }
    )
    costs |= bench.medians({"Ten times, `--memory 2G`": train(large, "--memory", "2G")}, repeats=1)
    print_growth("Word 5-gram", costs)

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
