"""Everyday jobs: tables of surprisal, filtering with SentencePiece, and looking up counts. Needs `building`'s files."""

import json
import os
import random
import shutil
import subprocess
import sys
from collections.abc import Callable
from itertools import accumulate

from measure import TALLYGRAM, Bench, Cost, call, print_table, process

import tallygram as tg

_COPIES = 4  # of the test text, so that starting a process counts for little
_SENTENCES_A_DOCUMENT = 20
_PIECES = 16_000

# The tokeniser on all cores, in a process that reads the same documents and does nothing else. `filter` must give it
# each line by itself, and with `--like` each document whole, which is quicker.
_TOKENIZER_ALONE = """
import json, sys, sentencepiece
processor = sentencepiece.SentencePieceProcessor(sys.argv[1])
with open(sys.argv[2]) as lines:
    while batch := lines.readlines(1 << 22):
        texts = [json.loads(line)["text"] for line in batch]
        if sys.argv[3] == "lines":
            texts = [line for text in texts for line in text.split("\\n")]
        processor.encode(texts, num_threads=-1)
"""


def run(bench: Bench) -> None:
    lines = (bench.corpus / "test.txt").read_text(encoding="utf-8").splitlines()
    tables(bench, lines)
    filtering(bench, lines)
    single_calls(bench, lines)


def tables(bench: Bench, lines: list[str]) -> None:
    ours, theirs, text = bench.scratch / "ours.tally", bench.scratch / "kenlm.bin", bench.scratch / "jobs.txt"
    if not (theirs.exists() and shutil.which("query")):
        print("The tables of scores need KenLM's model from `building`, and its `query`.\n")
        return
    text.write_text("\n".join([*lines * _COPIES, ""]), encoding="utf-8")

    def piped(*command: object) -> Callable[[], Cost]:
        def job() -> None:
            with open(text, "rb") as source, open(os.devnull, "wb") as sink:
                subprocess.run(list(map(str, command)), stdin=source, stdout=sink, stderr=sink, check=True)

        return call(job)

    levels = {"": "sentence", "--tokens": "word", "--tokens --json": "word", "--words": "word"}
    jobs = {level: piped("query", "-v", level, theirs) for level in ("sentence", "word")}
    costs = bench.medians(jobs | {flags: piped(TALLYGRAM, "score", ours, *flags.split()) for flags in levels})
    rows = []
    for flags, level in levels.items():
        mine, peer = costs[flags].seconds, costs[level].seconds
        rows.append([f"`score {flags}`", f"{mine:.2f} s", f"`query -v {level}` {peer:.2f} s", f"{peer / mine:.1f}x"])
    print_table(["Whole process", "tallygram", "KenLM", "Faster by"], rows)


def filtering(bench: Bench, lines: list[str]) -> None:
    import sentencepiece

    train, pieces, model = bench.corpus / "small.txt", bench.scratch / "unigram.model", bench.scratch / "unigram.tally"
    if not (pieces.exists() and model.exists()):
        prefix = pieces.with_suffix("")
        sentencepiece.SentencePieceTrainer.train(input=train, model_prefix=prefix, vocab_size=_PIECES, minloglevel=2)
        tg.train(train, tokenize=pieces, output=model)
    documents, kept, step = bench.scratch / "jobs.jsonl", bench.scratch / "kept.jsonl", _SENTENCES_A_DOCUMENT
    records = [json.dumps({"text": "\n".join(lines[at : at + step])}) + "\n" for at in range(0, len(lines), step)]
    documents.write_text("".join(records * _COPIES))
    units = ("lines", "documents")
    jobs = {
        f"The tokeniser alone, on {unit}": process(sys.executable, "-c", _TOKENIZER_ALONE, pieces, documents, unit)
        for unit in units
    }
    for flags in ("", " --like ccnet", " --like datatrove"):
        jobs[f"`filter{flags}`"] = process(TALLYGRAM, "filter", model, documents, *flags.split(), "-o", kept)
    times = {name: cost.seconds for name, cost in bench.medians(jobs).items()}
    alone = [times[f"The tokeniser alone, on {unit}"] for unit in units]
    rows = [[name, f"{time:.2f} s", *(f"{time / each:.2f}" for each in alone)] for name, time in times.items()]
    print_table(["With SentencePiece", "Whole process", *(f"Times the tokeniser on {unit}" for unit in units)], rows)


def single_calls(bench: Bench, lines: list[str]) -> None:
    model, counts = tg.load(bench.scratch / "ours.tally"), tg.count(bench.corpus / "train.txt", 3)
    sentences = [line.split() for line in random.Random(0).sample(lines, min(len(lines), 5000))]
    words = [word for sentence in sentences for word in sentence]
    states = list(accumulate(words[:-1], lambda state, word: model.advance(state, word)[1], initial=model.start()))
    trigrams = [" ".join(words[at : at + 3]) for at in range(len(words))]

    def advance_each() -> None:
        for state, word in zip(states, words, strict=True):
            model.advance(state, word)

    jobs = {
        "`advance`": advance_each,
        "`entropy`": lambda: [model.entropy(state) for state in states],
        "`counts[trigram]`": lambda: [counts[ngram] for ngram in trigrams],
        "`counts.lookup`": lambda: counts.lookup(trigrams),
    }
    for job in jobs.values():  # fills the caches, and builds the counts' index
        job()
    costs = bench.medians({name: call(job) for name, job in jobs.items()})
    unit = costs["`advance`"].seconds
    rows = [
        [name, f"{1e9 * each.seconds / len(words):,.0f}", f"{each.seconds / unit:.1f}"] for name, each in costs.items()
    ]
    print_table(["One call", "ns", "In calls of `advance`"], rows)
