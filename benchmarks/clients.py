"""Inside other people's pipelines: a data filter and a CTC decoder, with our code and with the kenlm package."""

import importlib.util
import json
import sys

from measure import TALLYGRAM, Bench, print_table, process

_SENTENCES_A_DOCUMENT = 20

_FILTER_LOOP = """
import json, sys, kenlm
model = kenlm.Model(sys.argv[1])
with open(sys.argv[2]) as lines, open(sys.argv[3], "w") as out:
    for line in lines:
        record = json.loads(line)
        sentences = record["text"].split("\\n")
        tokens = sum(sentence.count(" ") + 2 for sentence in sentences)
        record["perplexity"] = 10 ** (-sum(map(model.score, sentences)) / tokens)
        out.write(json.dumps(record) + "\\n")
"""

_DECODE = """
import multiprocessing, sys
import numpy as np
if sys.argv[1] == "ours":
    import tallygram.kenlm
    tallygram.kenlm.install()
import pyctcdecode
alphabet, random = "_ abcdefghijklmnopqrstuvwxyz", np.random.default_rng(0)
lines = [line.strip() for line in open(sys.argv[3]) if set(line.strip()) <= set(alphabet[1:])][:150]
frames = [np.eye(len(alphabet))[[alphabet.index(each) for each in "_".join(line)]] for line in lines]
logits = [6 * each + random.normal(0, 1.3, each.shape) for each in frames]
decoder = pyctcdecode.build_ctcdecoder(["", *alphabet[1:]], sys.argv[2])
if sys.argv[4] == "pool":
    with multiprocessing.get_context("fork").Pool() as pool:
        texts = decoder.decode_batch(pool, logits)
else:
    texts = list(map(decoder.decode, logits))
open(sys.argv[5], "w").write("\\n".join(texts))
"""


def run(bench: Bench) -> None:
    scratch, python = bench.scratch, [sys.executable, "-c"]
    ours, theirs = scratch / "ours.tally", scratch / "kenlm.bin"
    if not (theirs.exists() and all(map(importlib.util.find_spec, ("kenlm", "pyctcdecode")))):
        print("This part needs KenLM's model from `building`, and the kenlm and pyctcdecode packages.\n")
        return
    test, kept = bench.corpus / "test.txt", scratch / "kept.jsonl"
    lines, step = test.read_text(encoding="utf-8").splitlines(), _SENTENCES_A_DOCUMENT
    records = "".join(
        json.dumps({"id": at, "text": "\n".join(lines[at : at + step])}) + "\n" for at in range(0, len(lines), step)
    )
    for copies in (10, 40):
        with open(scratch / f"{copies}.jsonl", "w") as out:
            out.writelines([records] * copies)
    jobs = {
        "filter": process(TALLYGRAM, "filter", ours, scratch / "10.jsonl", "-o", kept, output=kept),
        "peer filter": process(*python, _FILTER_LOOP, theirs, scratch / "10.jsonl", kept, output=kept),
    }
    for way in ("alone", "pool"):
        jobs[way] = process(*python, _DECODE, "ours", ours, test, way, scratch / "our transcripts")
        jobs[f"peer {way}"] = process(*python, _DECODE, "kenlm", theirs, test, way, scratch / "their transcripts")
    costs = bench.medians(jobs, 2 * bench.repeats + 1)  # the decoder's own work hides a small difference
    if (scratch / "our transcripts").read_text() != (scratch / "their transcripts").read_text():
        sys.exit("The transcripts differ.")
    longer = process(TALLYGRAM, "filter", ours, scratch / "40.jsonl", "-o", kept, output=kept)()

    def row(work: str, name: str) -> list[str]:
        return [
            work,
            str(costs[name]),
            str(costs[f"peer {name}"]),
            f"{costs[f'peer {name}'].seconds / costs[name].seconds:.2f}x",
        ]

    print_table(
        ["Whole process", "tallygram", "kenlm", "Faster by"],
        [
            row("Filtering JSON Lines", "filter"),
            ["Four times as much", str(longer), "", ""],
            row("pyctcdecode, 150 utterances", "alone"),
            row("The same from a process pool", "pool"),
        ],
    )
