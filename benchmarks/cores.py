"""How each verb that builds or transforms speeds up with more threads, and what the threads cost in CPU time.

A speed-up is reported only for threads that each have a core. The last table runs 16 threads under a memory budget on
any machine, to show that they are not much slower than 2.
"""

import filecmp
import sys
from pathlib import Path

from filtering import write_documents
from measure import TALLYGRAM, Bench, Cost, ngrams_of, print_table, process

from tallygram.runtime.limits import available_cores

_BUDGETS = {"512M": 512 * 10**6, "900M": 900 * 10**6, "4G": 4 * 10**9}
_MANY_THREADS = 16
_COPIES_OF_TEST_TEXT = 10


def run(bench: Bench) -> None:
    print_speed_ups(bench)
    print_budgets(bench)


def print_speed_ups(bench: Bench) -> None:
    """Print each verb's wall time and CPU time on 1, 2, 4 and all threads."""
    text, small, scratch = bench.corpus / "train.txt", bench.corpus / "small.txt", bench.scratch
    model, arpa, pruned, documents, output = (
        scratch / f"cores{suffix}" for suffix in (".tally", ".arpa", "-pruned.tally", ".jsonl", ".out")
    )
    cores = available_cores()
    thread_counts = sorted({1, 2, 4, cores})
    rows = []

    def measure(work: str, path: Path, *command: object) -> None:
        costs = costs_by_threads(bench, thread_counts, path, *command)
        speed_up = f"{costs[1].seconds / costs[cores].seconds:.1f}x"
        rows.append([work, *map(times_of, costs.values()), speed_up])

    measure("`train`", model, "train", text)
    measure("Text to ARPA", arpa, "train", text)
    measure("Text to a probing file", output, "train", text, "--format", "kenlm")
    measure("ARPA to model", output, "convert", arpa, "--format", "tally")
    arpa.unlink()
    measure("`convert --compact`", output, "convert", model, "--compact")
    measure("`prune` to a tenth", pruned, "prune", model, "--max-ngrams", ngrams_of(model) // 10)
    measure("`mix` with that", output, "mix", model, pruned, "--weights", "0.5,0.5")
    measure("Character 6-gram", output, "train", text, "--tokenize", "chars", "-n", 6)
    measure("`learned`, on small.txt", output, "train", small, "--method", "learned")
    write_documents(bench.corpus / "test.txt", _COPIES_OF_TEST_TEXT, documents)
    measure("`filter`, JSON Lines", output, "filter", model, documents)
    header = [f"`--threads {count}`" for count in thread_counts]
    print_table(["Wall time (CPU time)", *header, f"Speed-up on {cores} cores"], rows)
    for path in (model, pruned, documents, output):
        path.unlink()


def print_budgets(bench: Bench) -> None:
    """Print what many threads cost `train` under each memory budget. Stop if a run exceeds its budget."""
    text, model = bench.corpus / "train.txt", bench.scratch / "cores.tally"
    rows = []
    for budget, budget_bytes in _BUDGETS.items():
        costs = costs_by_threads(bench, [1, 2, _MANY_THREADS], model, "train", text, "--memory", budget)
        peak_bytes = max(cost.peak_bytes for cost in costs.values())
        if peak_bytes > budget_bytes:
            sys.exit(f"Training with --memory {budget} took {peak_bytes:,} bytes.")
        one, two, many = costs.values()
        ratios = [f"{many.seconds / two.seconds:.2f}x", f"{many.cpu_seconds / one.cpu_seconds:.2f}x"]
        rows.append([f"`--memory {budget}`", *map(times_of, costs.values()), *ratios, f"{peak_bytes / 1e6:,.0f} MB"])
    header = [f"`--threads {count}`" for count in (1, 2, _MANY_THREADS)]
    print_table(["Wall time (CPU time)", *header, "Wall time over 2 threads", "CPU time over 1 thread", "Peak"], rows)
    model.unlink()


def costs_by_threads(bench: Bench, thread_counts: list[int], output: Path, *command: object) -> dict[int, Cost]:
    """Run a command on each number of threads, and leave its result in `output`. Stop if any two results differ."""
    paths = {count: output.with_name(f"{count}-{output.name}") for count in thread_counts}
    jobs = {
        str(count): process(TALLYGRAM, *command, "--threads", count, "-o", path, output=path)
        for count, path in paths.items()
    }
    costs = dict(zip(thread_counts, bench.medians(jobs).values(), strict=True))
    first, *others = paths.values()
    for path in others:
        if not filecmp.cmp(first, path, shallow=False):
            sys.exit(f"{command} gives other bytes on other numbers of threads.")
        path.unlink()
    first.replace(output)
    return costs


def times_of(cost: Cost) -> str:
    return f"{cost.seconds:.1f} s ({cost.cpu_seconds:.1f} s)"
