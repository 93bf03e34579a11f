"""JSON Lines and Parquet corpora, and the filter."""

import datetime
import decimal
import gzip
import io
import json
import math
import random
import string
import struct
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.filtering.selection import Selection
from tallygram.io.decoding import Decoding
from tallygram.text.sources import parquet_footer as thrift
from tallygram.text.sources.documents import Request
from tallygram.text.sources.parquet import parquet_documents
from tests.helpers import SENTENCES, quietly, small_blocks, trained, zipf_sentences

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


def test_documents_are_strings(model):
    with pytest.raises(tg.UsageError, match="a document is a string, not 5"):
        tg.DocumentScorer(model).score(["the cat", 5])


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


@given(st.lists(st.sampled_from([-1.5, 0.0, 2.0, math.nan]) | st.floats(0.1, 1e9), max_size=30), st.integers(0, 100))
def test_a_percentile_is_exact(scores, percent):
    batches = [np.array(scores[start : start + 4]) for start in range(0, len(scores), 4)]
    selection = Selection(percentile=percent)
    cuts = selection.cuts(lambda: batches)
    kept = [each for batch in batches for each in selection.choose(batch, cuts)[0]]
    best = np.argsort(scores, kind="stable")[: -(-len(scores) * percent // 100)]
    assert np.flatnonzero(kept).tolist() == sorted(best)


def junk(count):
    generator = random.Random(0)
    word = lambda: "".join(generator.choices(string.ascii_lowercase, k=generator.randint(4, 9)))  # noqa: E731
    return [" ".join(word() for _ in range(generator.randint(5, 25))) for _ in range(count)]


def test_junk_cannot_win_through_a_probable_unk():
    model, real = quietly(tg.train, zipf_sentences(3000, words=3000), 3, max_vocab=100), zipf_sentences(50, 30, seed=1)
    assert model.evaluate(["<unk> " * 9]).perplexity < model.evaluate(real).perplexity
    with small_blocks(), pytest.warns(tg.TallygramWarning, match="unknown to the model"):
        scores = tg.DocumentScorer(model).score(real + junk(50))
    assert scores[:50].max() < scores[50:].min()


@pytest.mark.parametrize("against", [False, True])
def test_junk_ranks_last_on_real_text(data, against):
    verses = (data / "kenlm/genesis.txt").read_text().splitlines()
    general = tg.train(data / "wikitext-2/train.txt.gz", 3, lowercase=True)
    articles = [
        line
        for line in gzip.decompress((data / "wikitext-2/test.txt.gz").read_bytes()).decode().splitlines()
        if len(line) > 200
    ]
    scorer = (
        tg.DocumentScorer(tg.train(verses[:600], 3, lowercase=True), general) if against else tg.DocumentScorer(general)
    )
    with pytest.warns(tg.TallygramWarning, match="unknown to the"):
        in_domain, other, noise = (scorer.score(each) for each in (verses[600:800], articles[:200], junk(200)))
    assert max(in_domain.max(), other.max()) < noise.min()
    assert (np.median(in_domain) < np.median(other)) == against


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


def test_the_scorer_takes_models_and_not_paths(model):
    for models in (["news.tally"], [model, "news.tally"]):
        with pytest.raises(tg.UsageError, match=r"tg\.load"):
            tg.DocumentScorer(*models)


def test_an_unusable_scratch_folder_is_blamed_and_not_the_output(cli, monkeypatch):
    monkeypatch.setenv("TMPDIR", "missing")
    result = cli("filter", "model.tally", "corpus.txt", "--percentile", 50, "-o", "kept.txt")
    assert (result.status, "scratch folder missing" in result.err, "kept.txt" in result.err) == (1, True, False)


def filtered(cli, *flags):
    result = cli("filter", "model.tally", "docs.parquet", "-o", "kept.parquet", "--json", *flags)
    other_messages = [line for line in result.err.splitlines() if "are unknown to the model" not in line]
    assert (result.status, other_messages) == (0, [])
    return pyarrow.parquet.ParquetFile("kept.parquet")


def change_schema(changes):
    """Make docs.parquet hold types that PyArrow cannot write."""
    file = io.BytesIO(Path("docs.parquet").read_bytes())
    start, footer = thrift.seek_footer(file), thrift.read_struct(file)
    assert thrift.footer_bytes(footer) == file.getvalue()[start:]
    for element in thrift.items(footer, thrift.SCHEMA):
        for field, value in changes.get(element[thrift.NAME][1], {}).items():
            element[field] = thrift.I32, value
    thrift.match_chunks_to_schema(footer)
    Path("docs.parquet").write_bytes(file.getvalue()[:start] + thrift.footer_bytes(footer))


TEXTS = ["the cat", "zzz qqq", "a dog"]  # the junk goes at --percentile 60


@pytest.mark.parametrize("use_dictionary", [False, True])
def test_int96_times_keep_both_their_range_and_their_nanoseconds(cli, use_dictionary):
    last_day, first_day = 5373484, 1721426  # the Julian days of 9999-12-31 and 0001-01-01
    times = [struct.pack("<qi", *each) for each in [(86400 * 10**9 - 1, last_day), (5, 2440588), (1, first_day)]]
    table = pyarrow.table(
        {
            "text": TEXTS,
            "until": pyarrow.array(times, pyarrow.binary(12)),
            "history": pyarrow.array([[times[0], None], [], None], pyarrow.list_(pyarrow.binary(12))),
            "modern": pyarrow.array([1, 2, 3], pyarrow.timestamp("ns", "UTC")),
        }
    )
    pyarrow.parquet.write_table(table, "docs.parquet", store_schema=False, use_dictionary=use_dictionary)
    change_schema({name: {thrift.TYPE: thrift.INT96} for name in (b"until", b"element")})
    kept = filtered(cli, "--percentile", 60)
    assert [leaf.physical_type for leaf in kept.schema] == ["BYTE_ARRAY", "INT96", "INT96", "INT64", "DOUBLE"]
    for unit in ("ns", "ms"):  # the first wraps around and the second rounds, but together they fix every bit
        before, after = (
            pyarrow.parquet.read_table(name, coerce_int96_timestamp_unit=unit, columns=table.column_names)
            for name in ("docs.parquet", "kept.parquet")
        )
        assert after.equals(before.take([0, 2]))
    assert [time.year for time in after["until"].to_pylist()] == [9999, 1]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_deprecated_int96_timestamps": True, "store_decimal_as_integer": True},
        {"store_schema": False, "use_compliant_nested_type": False, "compression": "none"},
        {"version": "1.0", "compression": "lz4"},
    ],
)
def test_other_columns_keep_their_types_and_metadata(cli, options):
    columns = {
        "text": pyarrow.array(TEXTS, pyarrow.large_string()),
        "zoned": pyarrow.array([1, 2, None], pyarrow.timestamp("ms", "Asia/Tokyo")),
        "seconds": pyarrow.array([1, 2, 3], pyarrow.timestamp("s")),
        "span": pyarrow.array([1, 2, 3], pyarrow.duration("us")),
        "day": pyarrow.array([datetime.date.max] * 3),
        "price": pyarrow.array([decimal.Decimal("-1.25")] * 3, pyarrow.decimal128(7, 2)),
        "hash": pyarrow.array([2**64 - 1, 0, 1], pyarrow.uint64()),
        "label": pyarrow.array(["b", "c", "a"]).dictionary_encode(),
        "vector": pyarrow.array([[1, 2]] * 3, pyarrow.list_(pyarrow.float32(), 2)),
        "pairs": pyarrow.array([[("k", 1)], [], None], pyarrow.map_(pyarrow.string(), pyarrow.int8())),
        "nested": pyarrow.array([{"a": [{"b": 1}]}] * 3),
        "nothing": pyarrow.nulls(3),
        "view": pyarrow.array(TEXTS, pyarrow.string_view()),
    }
    number = pyarrow.field("id", pyarrow.int16(), False, {"PARQUET:field_id": "7", "unit": "m"})
    table = pyarrow.table(columns, metadata={"licence": "CC0"}).append_column(number, pyarrow.array([1, 2, 3], "int16"))
    pyarrow.parquet.write_table(table, "docs.parquet", **options)
    source, kept = pyarrow.parquet.ParquetFile("docs.parquet"), filtered(cli, "--percentile", 60)
    assert list(map(str, kept.schema))[:-1] == list(map(str, source.schema))
    before, after = source.read(), kept.read().drop_columns("perplexity")
    assert after.schema.equals(before.schema, check_metadata=True)
    assert after.to_pylist() == before.to_pylist()[::2]
    assert filtered(cli, "--no-scores").metadata.metadata == source.metadata.metadata


def test_logical_types_that_arrow_lacks_are_kept(cli):
    table = pyarrow.table({"text": TEXTS, "enum": [b"A"] * 3, "json": [b"1"] * 3, "bson": [b"\0"] * 3})
    table = table.append_column("interval", pyarrow.array([bytes(12)] * 3, pyarrow.binary(12)))
    table = table.append_column("time", pyarrow.array([1, 2, 3], pyarrow.int32()))
    pyarrow.parquet.write_table(table, "docs.parquet", store_schema=False)
    converted_types = {b"enum": 4, b"json": 19, b"bson": 20, b"interval": 21, b"time": 7}
    change_schema({name: {thrift.ANNOTATIONS[0]: number} for name, number in converted_types.items()})
    source, kept = pyarrow.parquet.ParquetFile("docs.parquet"), filtered(cli)
    assert [leaf.converted_type for leaf in kept.schema][1:-1] == ["ENUM", "JSON", "BSON", "INTERVAL", "TIME_MILLIS"]
    assert list(map(str, kept.schema))[:-1] == list(map(str, source.schema))
    assert kept.read().drop_columns("perplexity").equals(source.read())


def test_the_schema_that_spark_reads_lists_the_score(cli):
    key, text = b"org.apache.spark.sql.parquet.row.metadata", {"name": "text", "type": "string"}
    table = pyarrow.table({"perplexity": [1] * 3, "text": TEXTS})
    spark = {"type": "struct", "fields": [{"name": "perplexity", "type": "long"}, text]}
    pyarrow.parquet.write_table(table.replace_schema_metadata({key: json.dumps(spark)}), "docs.parquet")
    kept = filtered(cli, "--score-field", "perplexity")
    fields = json.loads(kept.metadata.metadata[key])["fields"]
    assert [(field["name"], field["type"]) for field in fields] == [("text", "string"), ("perplexity", "double")]
    assert kept.schema_arrow.names == ["text", "perplexity"]


@pytest.mark.parametrize("compression", ["zstd", "gzip", "none"])
def test_a_filtered_file_is_about_as_large(cli, compression):
    table = pyarrow.table({"text": zipf_sentences(5000) * 6, "id": range(30_000)})
    encodings = {"use_dictionary": ["text"], "column_encoding": {"id": "DELTA_BINARY_PACKED"}}
    pyarrow.parquet.write_table(table, "docs.parquet", compression=compression, **encodings)
    kept = filtered(cli, "--no-scores")
    assert (kept.num_row_groups, kept.read().equals(table)) == (1, True)
    assert Path("kept.parquet").stat().st_size == pytest.approx(Path("docs.parquet").stat().st_size, rel=0.05)


@pytest.mark.parametrize("distinct", [1, 200])
def test_long_parquet_documents_come_a_few_at_a_time(folder, distinct):
    texts = ["a"] * 3000 + [f"{number % distinct} " + "word " * 20_000 for number in range(200)]
    with open(parquet([{"text": text} for text in texts]), "rb") as raw:
        batches = [each.texts for each in parquet_documents(raw, "docs", Request(Decoding(field="text")))]
    assert [text for batch in batches for text in batch] == texts
    assert max(sum(map(len, batch)) for batch in batches) < 4_000_000


@pytest.mark.parametrize("use_dictionary", [False, True])
def test_a_page_that_cannot_fit_the_budget_is_refused(folder, use_dictionary):
    table = pyarrow.table({"text": [f"{number} " + "word " * 2000 for number in range(100)]})

    def count_documents(**options):
        pyarrow.parquet.write_table(table, "docs.parquet", use_dictionary=use_dictionary, **options)
        with open("docs.parquet", "rb") as raw:
            return sum(
                len(each.texts)
                for each in parquet_documents(raw, "docs", Request(Decoding(field="text"), longest_line=10**6 // 8))
            )

    assert count_documents(write_batch_size=4, data_page_size=10**5, dictionary_pagesize_limit=10**5) == 100
    with pytest.raises(tg.InputError, match=r"a Parquet page of .* Raise memory="):
        count_documents()


@pytest.mark.parametrize(
    ("name", "content", "wrong"),
    [("in.csv", "id,text\n1,the cat\n", "out.jsonl"), ("in.jsonl", '{"text": "the cat"}\n', "out.csv.gz")],
)
def test_an_output_whose_name_promises_another_format_is_refused(cli, name, content, wrong):
    Path(name).write_text(content)
    result = cli("filter", "model.tally", name, "-o", wrong)
    assert (result.status, Path(wrong).exists()) == (2, False)
    assert f"give -o NAME{Path(name).suffix}" in result.err
