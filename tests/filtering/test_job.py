"""Filtering JSON Lines, Parquet and plain text into one output: what is written, and what bad records do."""

import gzip
import json
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

import tallygram as tg
from tests.helpers import SENTENCES, trained

DOCUMENTS = ["\n\n".join(SENTENCES[:2]), SENTENCES[2], "\r\n".join(SENTENCES[3:])]
RECORDS = [{"id": number, "text": text, "meta": {"body": text}} for number, text in enumerate(DOCUMENTS)]


def json_lines(records, name="docs.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def parquet(records, name="docs.parquet"):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), name)
    return name


@pytest.mark.parametrize("write", [json_lines, parquet])
def test_records_wherever_text_is_read(cli, model, write):
    path = write(RECORDS, "unsuffixed")
    assert trained(path, field="text") == trained(SENTENCES)
    assert model.evaluate(path, field="text") == model.evaluate(SENTENCES)
    scores = list(map(float, cli("score", "model.tally", path, "--field", "text").out.split()))
    assert scores == pytest.approx(
        [model.score_batch(filter(None, each.splitlines())).sum() for each in DOCUMENTS], abs=1e-5
    )
    assert cli("train", path, "--field", "text", "--dev", "corpus.txt", "-o", "m.tally").status == 0
    for flags in ([], ["--field", "txet"]):
        result = cli("train", path, *flags, "-o", "m.tally")
        assert (result.status, "'text'" in result.err) == (1, True)


def test_json_lines_as_they_come(folder):
    text = "\ufeff" + Path(json_lines(RECORDS)).read_text().replace("\n", " \r\n\r\n").rstrip()
    Path("docs.gz").write_bytes(gzip.compress(text.encode()))
    assert trained("docs.gz", field="meta.body") == trained(SENTENCES)
    assert '{"id":' in tg.count("docs.gz", field="").vocabulary


def test_other_fields_and_the_order_are_kept(cli, model):
    lines = [
        '{"n": 1.10, "text":"a dog \\u00e9" ,"big":12345678901234567890123}',
        '{"text": " "}',
        '{"perplexity": 1, "text": "the cat"}',
    ]
    Path("docs.jsonl").write_text("\n".join(lines))
    out = cli("filter", "model.tally", "docs.jsonl", "--score-field", "perplexity").out.splitlines()
    assert out[0].startswith(lines[0][:-1] + ', "perplexity": ')
    assert json.loads(out[1]) == {"text": " ", "perplexity": None}
    assert json.loads(out[2]) == {
        "text": "the cat",
        "perplexity": pytest.approx(model.evaluate(["the cat"]).perplexity),
    }
    assert cli("filter", "model.tally", "docs.jsonl", "--no-scores", "--threshold", 100).out == lines[2] + "\n"


@pytest.mark.parametrize("old", ["3", "null", '{"perplexity": [1, "}"]}'])
def test_a_new_score_replaces_only_the_old_one(cli, old):
    line = '{ "in":{"perplexity":2},"text":"", "perplexity" : %s ,"n":1.10,"big":1e400,"p":0.12345678901234567890123 }'
    result = cli("filter", "model.tally", "--score-field", "perplexity", stdin=(line % old).encode())
    assert result.out == line % "null" + "\n"


def test_parquet_and_plain_text(cli, model):
    result = cli("filter", "model.tally", parquet(RECORDS), "--percentile", 50, "-o", "kept.parquet", "--json")
    scores = [model.evaluate(each.splitlines()).perplexity for each in DOCUMENTS]
    cut_off = pytest.approx(sorted(scores)[1])
    assert json.loads(result.out) == {"documents": 3, "kept": 2, "skipped": 0, "threshold": cut_off}
    expected = [
        record | {"perplexity": pytest.approx(score)}
        for record, score in zip(RECORDS, scores, strict=True)
        if score < max(scores)
    ]
    assert pyarrow.parquet.read_table("kept.parquet").to_pylist() == expected
    assert cli("filter", "model.tally", "docs.parquet").status == 2
    score, line = cli("filter", "model.tally", stdin=b"the cat\n").out.split("\t")
    assert (float(score), line) == (pytest.approx(model.evaluate(["the cat"]).perplexity), "the cat\n")


@pytest.mark.parametrize(
    "bad", ['{"text": "cut', "[1]", '{"body": "a"}', '{"text": "\\ud83d"}', '{"text": 5}', "[" * 10**5]
)
def test_a_bad_record_stops_the_run_or_is_counted(cli, bad):
    Path("docs.jsonl").write_text(f'{{"text": "a dog"}}\n\n{bad}\n{{"text": "the cat"}}\n')
    result = cli("filter", "model.tally", "docs.jsonl", "-o", "kept.jsonl")
    assert (result.status, "docs.jsonl, line 3: " in result.err, Path("kept.jsonl").exists()) == (1, True, False)
    result = cli("filter", "model.tally", "docs.jsonl", "--skip-bad")
    assert (len(result.out.splitlines()), "skipped 1 bad record" in result.err) == (2, True)


def test_bad_parquet(cli):
    parquet([{"text": b"a"}, {"text": b"\xff"}])
    assert "row 2" in cli("filter", "model.tally", "docs.parquet", "-o", "kept.parquet").err
    assert "skipped 1" in cli("filter", "model.tally", "docs.parquet", "-o", "kept.parquet", "--skip-bad").err
    Path("cut.parquet").write_bytes(Path("docs.parquet").read_bytes()[:-20])
    assert "damaged Parquet" in cli("perplexity", "model.tally", "cut.parquet", "--field", "text").err


@pytest.mark.parametrize("flags", [[], ["--percentile", 50]])
def test_parquet_with_no_rows_keeps_its_columns(cli, flags):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS).slice(0, 0), "empty.parquet")
    assert cli("filter", "model.tally", "empty.parquet", "-o", "kept.parquet", *flags).status == 0
    kept = pyarrow.parquet.read_table("kept.parquet")
    assert (len(kept), kept.column_names) == (0, ["id", "text", "meta", "perplexity"])


def test_the_format_written_is_the_one_read(cli):
    assert "the input is Parquet" in cli("filter", "model.tally", parquet(RECORDS), "-o", "kept.jsonl").err
    for text in (b"the cat", b""):
        assert "the input is not Parquet" in cli("filter", "model.tally", "-o", "kept.parquet", stdin=text).err
    assert not list(Path().glob("kept*"))


def test_an_unusable_scratch_folder_is_blamed_and_not_the_output(cli, monkeypatch):
    monkeypatch.setenv("TMPDIR", "missing")
    result = cli("filter", "model.tally", "corpus.txt", "--percentile", 50, "-o", "kept.txt")
    assert (result.status, "scratch folder missing" in result.err, "kept.txt" in result.err) == (1, True, False)


@pytest.mark.parametrize(
    ("name", "content", "wrong"),
    [("in.csv", "id,text\n1,the cat\n", "out.jsonl"), ("in.jsonl", '{"text": "the cat"}\n', "out.csv.gz")],
)
def test_an_output_whose_name_promises_another_format_is_refused(cli, name, content, wrong):
    Path(name).write_text(content)
    result = cli("filter", "model.tally", name, "-o", wrong)
    assert (result.status, Path(wrong).exists()) == (2, False)
    assert f"give -o NAME{Path(name).suffix}" in result.err
