"""A filter replaces neither another input's output nor a field that the records have."""

import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from tallygram.filtering import folder_output as shards
from tallygram.filtering.job import FilterJob
from tests.helpers import client
from tests.systems import symlink

BOTH_WAYS = pytest.mark.parametrize("flags", [[], ["--percentile", 100]], ids=["one pass", "two passes"])


def lines(*texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def write(name, *texts):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(lines(*texts))


def texts_in(name):
    return [json.loads(line)["text"] for line in Path(name).read_text().splitlines()]


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def run(cli):
    write("day1/part-0.jsonl", "the cat")
    write("day2/a.jsonl", "the mat")
    write("day2/part-0.jsonl", "the dog")
    return lambda source, *flags: cli("filter", "model.tally", source, "-o", "kept/", "--json", *flags)


@BOTH_WAYS
def test_another_days_shard_is_refused_before_anything_is_written(run, flags):
    assert run("day1/", *flags).status == 0
    before, result = files_in("kept"), run("day2/", *flags)
    assert (result.status, files_in("kept")) == (2, before)
    assert all(
        part in result.err.replace(os.sep, "/") for part in ("day1/part-0.jsonl", "day2/part-0.jsonl", "--overwrite")
    )
    assert run("day2/", "--overwrite", *flags).status == 0
    assert texts_in("kept/part-0.jsonl") == ["the dog"]
    assert (run("day2/", *flags).status, run("day1/", *flags).status) == (0, 2)


def test_shards_with_other_names_share_a_folder(run):
    assert (run("day1/").status, run("day2/a.jsonl").status) == (0, 0)
    assert texts_in("kept/part-0.jsonl") + texts_in("kept/a.jsonl") == ["the cat", "the mat"]


@BOTH_WAYS
def test_an_input_may_change_or_move(run, flags):
    run("day1/", *flags)
    write("day1/part-0.jsonl", "a dog")
    assert run("./day2/../day1", *flags).status == 0
    os.rename("day1", "monday")
    assert json.loads(run("monday/", *flags).out)["shards_unchanged"] == 1
    assert texts_in("kept/part-0.jsonl") == ["a dog"]
    write("monday/part-0.jsonl", "a cat")
    assert run("monday/", *flags).status == 0
    assert texts_in("kept/part-0.jsonl") == ["a cat"]


def test_a_link_that_now_leads_to_another_day_is_refused(run):
    symlink("day1", "latest")
    assert run("latest/").status == 0
    os.remove("latest")
    symlink("day2", "latest")
    assert (run("latest/").status, texts_in("kept/part-0.jsonl")) == (2, ["the cat"])


@pytest.mark.parametrize("record", [None, "", "[]", '{"origin": 1}'])
def test_a_file_of_unknown_origin_is_kept(run, record):
    run("day1/")
    if record is None:
        shutil.rmtree("kept/.tallygram")
    else:
        Path("kept/.tallygram/part-0.jsonl.input").write_text(record)
    assert "no record" in run("day2/").err
    assert texts_in("kept/part-0.jsonl") == ["the cat"]
    os.remove("kept/part-0.jsonl")
    assert run("day2/").status == 0


@BOTH_WAYS
def test_of_two_runs_at_once_one_fails(run, monkeypatch, flags):
    original, others = FilterJob.write, []

    def write_after_another_run(*arguments):
        monkeypatch.setattr(FilterJob, "write", original)
        others.append(run("day2/", *flags))
        return original(*arguments)

    monkeypatch.setattr(FilterJob, "write", write_after_another_run)
    assert "another run" in run("day1/", *flags).err
    assert (others[0].status, texts_in("kept/part-0.jsonl")) == (0, ["the dog"])


@pytest.mark.parametrize("texts", [["the dog"], ["the cat", "the dog"], []])
def test_an_input_that_changes_between_the_passes_is_an_error(run, monkeypatch, texts):
    original = shards._with_own_cuts

    def after_a_change(*arguments):
        write("day1/part-0.jsonl", *texts)
        return original(*arguments)

    monkeypatch.setattr(shards, "_with_own_cuts", after_a_change)
    assert "changed after it was scored" in run("day1/", "--percentile", 100).err
    assert not Path("kept/part-0.jsonl").exists()


@pytest.fixture
def server():
    """It serves `files` by their path and query, with only the `headers` that a test adds."""
    client("aiohttp")

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response_only(200 if self.path in web.files else 404)
            for header in web.headers.items():
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(web.files.get(self.path, "").encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        web.files, web.headers, web.url = {}, {}, f"http://127.0.0.1:{web.server_port}"
        threading.Thread(target=web.serve_forever, args=[0.01], daemon=True).start()
        yield web
        web.shutdown()


@BOTH_WAYS
def test_a_file_whose_server_says_nothing_of_it_is_filtered_again(run, server, flags):
    for text in ("the cat", "the dog"):
        server.files["/part-0.jsonl"] = lines(text)
        result = run(server.url + "/part-0.jsonl", *flags)
        assert (result.status, texts_in("kept/part-0.jsonl")) == (0, [text])


@pytest.mark.parametrize("paths", [("/1/a.jsonl", "/2/a.jsonl"), ("/a.jsonl?key=first", "/a.jsonl?key=second")])
def test_two_remote_files_with_one_date_are_told_apart(run, server, paths):
    server.files = dict(zip(paths, map(lines, ["the cat", "the dog"]), strict=True))
    server.headers["Last-Modified"] = "Mon, 01 Jan 2024 00:00:00 GMT"
    first, second = (server.url + path for path in paths)
    assert [json.loads(run(first).out)["shards_unchanged"] for _ in range(2)] == [0, 1]
    assert run(second).status == 2
    assert run(second, "--overwrite").status == 0
    assert texts_in("kept/a.jsonl") == ["the dog"]
    assert not any(b"second" in content for content in files_in("kept").values())


def write_records(name, field):
    records = [{"text": "the cat", field: "mine"}]
    if name.endswith(".parquet"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), name)
    elif name.endswith(".csv"):
        Path(name).write_text(f"text,{field}\nthe cat,mine\n")
    else:
        Path(name).write_text(json.dumps(records) if name.endswith(".json") else lines("a") + json.dumps(records[0]))


@pytest.mark.parametrize("output", ["out.{}", "out/"])
@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "parquet"])
@pytest.mark.parametrize(("field", "flag"), [("bucket", "--bucket-field"), ("perplexity", "--score-field")])
def test_a_field_is_replaced_only_when_it_is_named(cli, field, flag, suffix, output):
    name, output = f"docs.{suffix}", output.format(suffix)
    written = Path(output, name) if output.endswith("/") else Path(output)
    write_records(name, field)
    command = ["filter", "model.tally", name, "--buckets", "30,60", "-o", output]

    def content():
        return str(pyarrow.parquet.read_table(written).to_pylist()) if suffix == "parquet" else written.read_text()

    result = cli(*command)
    assert (result.status, written.exists()) == (2, False)
    assert f"{flag} {field}" in result.err
    assert cli(*command, flag, "ours").status == 0
    assert all(part in content() for part in ("mine", "ours"))
    assert cli(*command, flag, field).status == 0
    assert "mine" not in content()
    assert cli(*command).status == 2


def test_the_name_may_occur_elsewhere_in_a_record(cli):
    record = {"text": "bucket", "meta": {"bucket": 1, "perplexity": 2}}
    result = cli("filter", "model.tally", "--buckets", "30,60", stdin=json.dumps(record).encode())
    assert json.loads(result.out).items() > record.items()
