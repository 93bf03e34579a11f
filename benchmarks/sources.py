"""Training on one text in each form that it can have, beside the same text as a plain file."""

import csv
import filecmp
import json
import multiprocessing
import shutil
import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from measure import TALLYGRAM, Bench, Cost, print_table, process

_FILES = 40_000
_SAMPLE_LINES = 100_000  # for the forms that are slow to write or to tokenise
_PIECES = 8000
_PARQUET_BUDGET = "300M"  # PyArrow takes 70 MB of it
_BUDGET = "200M"

_FIELD = ["--field", "text"]
_IDS = ["--ids", "uint32", "--eos-id", "0"]
# Each row: the file and flags of a form, and the row of plain text that it is compared with.
_FORMS = {
    "Plain text": ("all.txt", [], None),
    "JSON Lines": ("all.jsonl", _FIELD, "Plain text"),
    "JSON array": ("all.json", _FIELD, "Plain text"),
    "CSV": ("all.csv", _FIELD, "Plain text"),
    "TSV": ("all.tsv", _FIELD, "Plain text"),
    "Parquet": ("all.parquet", _FIELD, "Plain text"),
    "Token ids, .bin": ("all.bin", _IDS, "Plain text"),
    "Token ids, .npy": ("all.npy", _IDS[2:], "Plain text"),
    "40,000 files": ("parts", [], "Plain text"),
    "First 100,000 lines": ("sample.txt", [], None),
    "The same as xlsx": ("sample.xlsx", _FIELD, "First 100,000 lines"),
    "The same with --tokenize": ("sample.txt", ["--tokenize", "pieces.model"], None),
    "Its token ids, with --tokenize": (
        "sample.npy",
        ["--tokenize", "pieces.model", *_IDS[2:]],
        "The same with --tokenize",
    ),
    "First 40,000 lines": ("lines.txt", [], None),
    "The same as one-line files": ("lines", [], "First 40,000 lines"),
}


def run(bench: Bench) -> None:
    folder = bench.scratch / "sources"
    if not (folder / "sample.npy").exists():  # in another process, since a child's peak memory starts from ours
        writer = multiprocessing.Process(target=_write_forms, args=(bench.corpus / "train.txt", folder))
        writer.start()
        writer.join()
        if writer.exitcode:
            sys.exit(writer.exitcode)

    def model(name: str) -> Path:
        return folder / f"{list(_FORMS).index(name)}.tally"

    def training(name: str, *more: str) -> Callable[[], Cost]:
        file, flags, _ = _FORMS[name]
        flags = [folder / flag if flag.endswith(".model") else flag for flag in flags]
        train = process(TALLYGRAM, "train", folder / file, *flags, *more, "-o", model(name), output=model(name))

        def job() -> Cost:
            _read_into_cache(folder / file)
            return train()

        return job

    costs, rows = bench.medians({name: training(name) for name in _FORMS}), []
    for name in _FORMS:
        plain = _FORMS[name][2]
        ratio = f"{costs[name].seconds / costs[plain].seconds:.2f}x" if plain else ""
        # Without a tokeniser, the words of a model of ids are numbers.
        is_comparable = plain and not name.startswith("Token ids")
        same = ("yes" if filecmp.cmp(model(name), model(plain), shallow=False) else "NO") if is_comparable else ""
        peak = training(name, "--memory", budget := _PARQUET_BUDGET if name == "Parquet" else _BUDGET)().peak_bytes
        rows.append([name, f"{costs[name].seconds:.2f} s", ratio, same, f"{peak / 1e6:.0f} MB of {budget}"])
        if plain:
            model(name).unlink()
    print_table(["Training a 5-gram on", "Time", "Of plain text", "Same model", "Peak with `--memory`"], rows)


def _read_into_cache(path: Path) -> None:
    """Off the clock, so that no form is timed on the disk while another is still in the system's cache."""
    for file in path.iterdir() if path.is_dir() else [path]:
        with open(file, "rb") as stream:
            while stream.read(1 << 20):
                pass


def _write_forms(source: Path, folder: Path) -> None:
    import numpy as np
    import openpyxl
    import pyarrow.parquet
    import sentencepiece

    folder.mkdir(exist_ok=True)
    shutil.copy(source, folder / "all.txt")
    lines = source.read_text(encoding="utf-8").removesuffix("\n").split("\n")
    records = [json.dumps({"id": number, "text": line}) for number, line in enumerate(lines)]
    (folder / "all.jsonl").write_text("\n".join(records))
    (folder / "all.json").write_text(f"[{', '.join(records)}]")
    for name, delimiter in (("all.csv", ","), ("all.tsv", "\t")):
        with open(folder / name, "w", encoding="utf-8", newline="") as out:
            csv.writer(out, delimiter=delimiter).writerows([("id", "text"), *enumerate(lines)])
    pyarrow.parquet.write_table(pyarrow.table({"id": range(len(lines)), "text": lines}), folder / "all.parquet")

    numbers = {b"": 0}
    words = (word for line in lines for word in [*line.encode().split(), b""])
    ids = np.fromiter((numbers.setdefault(word, len(numbers)) for word in words), np.uint32)
    ids.tofile(folder / "all.bin")
    np.save(folder / "all.npy", ids)

    for name, chosen in (("parts", lines), ("lines", lines[:_FILES])):
        (folder / name).mkdir(exist_ok=True)
        for number in range(_FILES):
            part = chosen[number * len(chosen) // _FILES : (number + 1) * len(chosen) // _FILES]
            (folder / name / f"{number:05}.txt").write_text("\n".join(part), encoding="utf-8")
    (folder / "lines.txt").write_text("\n".join(lines[:_FILES]), encoding="utf-8")

    sample = lines[:_SAMPLE_LINES]
    (folder / "sample.txt").write_text("\n".join(sample), encoding="utf-8")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for line in ["text", *sample]:
        sheet.append([f" {line}" if line.startswith("=") else line])  # or it would be a formula
    book.save(folder / "sample.xlsx")
    options = {"model_type": "bpe", "vocab_size": _PIECES, "character_coverage": 1, "byte_fallback": True}
    options |= {"eos_id": 0, "unk_id": 2, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=islice(sample, 10_000), model_prefix=folder / "pieces", **options
    )
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "pieces.model"))
    np.save(folder / "sample.npy", np.concatenate(pieces.encode(sample, add_eos=True)).astype(np.uint16))
