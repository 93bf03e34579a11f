"""`tg.filter` does all that the command does."""

import json
from pathlib import Path

import pytest

import tallygram as tg

TEXTS = ["the cat sat on the mat", "mat the on on", "a dog chased the cat", "fish fish a the"]


@pytest.fixture
def crawl(folder):
    Path("crawl").mkdir()
    for name, texts in (("a", TEXTS[:2]), ("b", TEXTS[2:])):
        Path("crawl", f"{name}.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return "crawl"


def records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_it_writes_what_the_command_writes(cli, model, crawl):
    report = tg.filter(model, crawl, "python.jsonl", percentile=50, buckets=[25, 75], score_field="fit")
    flags = ["--percentile", 50, "--buckets", "25,75", "--score-field", "fit", "--json"]
    printed = json.loads(cli("filter", "model.tally", crawl, "-o", "command.jsonl", *flags).out)
    assert Path("python.jsonl").read_bytes() == Path("command.jsonl").read_bytes()
    assert [record["text"] for record in records("python.jsonl")] == TEXTS[::2]
    scores = sorted(tg.DocumentScorer(model).score(TEXTS))
    assert report == tg.FilterReport(4, 2, 0, scores[1], (scores[0], scores[2]))
    cuts = {"threshold": scores[1], "bucket_thresholds": [scores[0], scores[2]]}
    assert printed == {"documents": 4, "kept": 2, "skipped": 0, **cuts}


def test_it_resumes_the_folder_of_the_command(cli, crawl):
    assert cli("filter", "model.tally", crawl, "-o", "kept/", "--buckets", "25,75").status == 0
    report = tg.filter(Path("model.tally"), Path(crawl), "kept/", buckets=[25, 75])
    assert (report.documents, report.shards, report.shards_unchanged) == (4, 2, 2)


def test_it_reads_an_open_file(model, crawl):
    with open("crawl/a.jsonl", "rb") as file:
        assert tg.filter(model, file, "kept.jsonl", percentile=50, scores=False).kept == 1
    assert records("kept.jsonl") == [{"text": TEXTS[0]}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"threshold": 5, "percentile": 5}, "either threshold= or percentile="),
        ({"buckets": (1, 2), "bucket_thresholds": (1, 2)}, "either buckets="),
        ({"threshold": "low"}, "threshold= takes only numbers"),
        ({"buckets": 30}, "the end of the head"),
        ({"scores": False, "score_field": "fit"}, "no use for score_field="),
        ({"score_field": "text"}, "score_field= needs a name"),
        ({"overwrite": True}, "overwrite=True needs"),
        ({"output": "crawl/a.jsonl"}, "also an input"),
        ({"output": "model.tally"}, "also an input"),
        ({"output": Path(".")}, "is a folder"),
        ({"output": "kept/", "temp_dir": "."}, "no use for temp_dir="),
        ({"corpus": [{"text": "the cat"}]}, "DocumentScorer"),
        ({"corpus": []}, "one or more files"),
    ],
)
def test_bad_usage_is_refused_and_nothing_is_written(crawl, folder, arguments, message):
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    with pytest.raises(tg.UsageError, match=message):
        tg.filter(**{"model": "model.tally", "corpus": crawl, "output": "kept.jsonl"} | arguments)
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_a_folder_needs_the_file_of_its_model(model, crawl):
    with pytest.raises(tg.UsageError, match="give it as a file"):
        tg.filter(model, crawl, "kept/")


def test_importing_everything_keeps_the_built_in_filter():
    names = {}
    exec("from tallygram import *", names)
    assert ("train" in names, "filter" in names) == (True, False)
