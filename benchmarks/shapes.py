"""Other shapes of work, so that we do not tune to one: a small word 3-gram, a character 6-gram, and `compare`."""

import gzip
import math
import sys
from pathlib import Path

from measure import TALLYGRAM, Bench, call, has_kenlm_programs, print_table, process
from querying import score_each

import tallygram as tg


def run(bench: Bench) -> None:
    if not bench.wikitext or not has_kenlm_programs():
        print("This part needs --wikitext, KenLM's programs and the kenlm package.\n")
        return
    scratch, texts = bench.scratch, {}
    for name in ("train", "test"):
        words, characters = scratch / f"wikitext-{name}.txt", scratch / f"characters-{name}.txt"
        # lmplz refuses a literal <unk>, and has no tokeniser, so both programs get text that is ready for it.
        text = gzip.decompress((bench.wikitext / f"{name}.txt.gz").read_bytes()).decode().replace("<unk>", "UNK")
        words.write_text(text, encoding="utf-8")
        with (
            open(bench.corpus / f"{name}.txt", encoding="utf-8") as lines,
            open(characters, "w", encoding="utf-8") as out,
        ):
            out.writelines(" ".join(line.strip().replace(" ", "▁")) + "\n" for line in lines)
        texts[name] = (words, characters)
    rows = _shape(bench, "WikiText-2, word 3-gram", 3, texts["train"][0], texts["test"][0])
    rows += _shape(bench, "The corpus, character 6-gram", 6, texts["train"][1], texts["test"][1])
    print_table(["Work", "tallygram", "KenLM", "Faster by"], rows)

    train, dev, test = (bench.wikitext / f"{name}.txt.gz" for name in ("train", "valid", "test"))
    costs = bench.medians(
        {
            "train": process(TALLYGRAM, "train", train, "-o", scratch / "shape.tally", output=scratch / "shape.tally"),
            "compare": process(TALLYGRAM, "compare", train, "--dev", dev, "--test", test),
        },
        repeats=3,
    )
    compare, training = costs["compare"].seconds, costs["train"].seconds
    print_table(
        ["WikiText-2", "`compare`, 9 methods at 4 orders", "`train`, one 5-gram", "Ratio"],
        [["Time", f"{compare:.1f} s", f"{training:.2f} s", f"{compare / training:.1f}"]],
    )


def _shape(bench: Bench, title: str, order: int, train: Path, test: Path) -> list[list[str]]:
    import kenlm

    model, arpa, binary = (bench.scratch / f"shape.{suffix}" for suffix in ("tally", "arpa", "bin"))
    flags = ["-o", order, "-S", "1G", "-T", bench.scratch, "--discount_fallback", "--text", train, "--arpa", arpa]
    costs = bench.medians(
        {
            "ours": process(TALLYGRAM, "train", train, "-n", order, "-o", model, output=model),
            "lmplz": process("lmplz", *flags, output=arpa),
            "build_binary": process("build_binary", arpa, binary, output=binary),
        }
    )
    ours, theirs = costs["ours"], costs["lmplz"] + costs["build_binary"]
    lines = test.read_text(encoding="utf-8").splitlines()
    models, tokens = (tg.load(model), kenlm.Model(str(binary))), sum(len(line.split()) + 1 for line in lines)
    if not math.isclose(*(score_each(each, lines) for each in models), rel_tol=1e-4):
        sys.exit(f"The scores disagree for {title}.")
    costs = bench.medians(
        {str(number): call(lambda each=each: score_each(each, lines)) for number, each in enumerate(models)}, 5
    )
    mine, peer = (1e9 * cost.seconds / tokens for cost in costs.values())
    return [
        [f"{title}: text to queryable model", str(ours), str(theirs), f"{theirs.seconds / ours.seconds:.1f}x"],
        ["`score(sentence)`, ns a token", f"{mine:.0f}", f"{peer:.0f}", f"{peer / mine:.1f}x"],
    ]
