"""Filtering Parquet keeps each column's values, type and storage, or refuses the column by name."""

import datetime
import decimal
import json
import struct
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

import tallygram as tg
from tests.helpers import zipf_sentences


def filtered(cli, *flags):
    result = cli("filter", "model.tally", "docs.parquet", "-o", "kept.parquet", "--json", *flags)
    other_messages = [line for line in result.err.splitlines() if "are unknown to the model" not in line]
    assert (result.status, other_messages) == (0, [])
    # The file is read into memory, because Windows cannot replace it while it is open.
    return pyarrow.parquet.ParquetFile(pyarrow.py_buffer(Path("kept.parquet").read_bytes()))


def refusal(cli, *inputs):
    result = cli("filter", "model.tally", *(inputs or ["docs.parquet"]), "-o", "kept.parquet")
    assert (result.status != 0, Path("kept.parquet").exists()) == (True, False)
    return result.err


def edit_footer(old, new, name="docs.parquet"):
    """Replace bytes in a file's footer, to give it types that PyArrow cannot write."""
    content = Path(name).read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    assert old in content[start:-8]
    footer = content[start:-8].replace(old, new)
    Path(name).write_bytes(content[:start] + footer + struct.pack("<I", len(footer)) + b"PAR1")


TEXTS = ["the cat", "zzz qqq", "a dog"]  # the junk goes at --percentile 60
TWELVE_BYTES = pyarrow.binary(12)
DAY = 86400 * 10**9


def int96(year, nanoseconds):
    """Return the 12 bytes of a time on the last day of a year: the nanoseconds in the day, and the Julian day."""
    return struct.pack("<qi", nanoseconds, datetime.date(year, 12, 31).toordinal() + 1721425)


def write_with_int96(columns, name="docs.parquet", **options):
    """Write a file in which every value of 12 bytes is an INT96 time. Parquet encodes the two types alike."""
    table = pyarrow.table({"text": TEXTS, **columns})
    pyarrow.parquet.write_table(table, name, store_schema=False, write_statistics=False, **options)
    # The physical type goes from 7 to 3, first in the schema and then in each chunk. Thrift doubles the numbers.
    edit_footer(b"\x15\x0e\x15\x18", b"\x15\x06\x15\x18", name)
    edit_footer(b"\x1c\x15\x0e\x19", b"\x1c\x15\x06\x19", name)


def times(*values):
    return pyarrow.array(values, TWELVE_BYTES)


@pytest.mark.parametrize("use_dictionary", [False, True])
@pytest.mark.parametrize(("first_year", "last_year", "step"), [(1, 9999, 1000), (1677, 2261, 1)])
def test_int96_times_keep_their_range_or_their_nanoseconds(cli, use_dictionary, first_year, last_year, step):
    last, first = int96(last_year, DAY - step), int96(first_year, step)
    columns = {
        "until": times(last, int96(1970, 5 * step), first),
        "history": pyarrow.array([[last, None], [], None], pyarrow.list_(TWELVE_BYTES)),
        "events": pyarrow.array([[("born", first)], [], None], pyarrow.map_(pyarrow.string(), TWELVE_BYTES)),
        "meta": pyarrow.array([{"n": 1, "at": last}, None, {}], pyarrow.struct({"n": "int8", "at": TWELVE_BYTES})),
    }
    write_with_int96(columns, use_dictionary=use_dictionary, compression="none", row_group_size=2)
    kept = filtered(cli, "--percentile", 60)
    assert [leaf.physical_type for leaf in kept.schema].count("INT96") == 4
    for unit in ("ns", "ms"):  # the first wraps around and the second rounds, but together they fix every bit
        before, after = (
            pyarrow.parquet.read_table(name, coerce_int96_timestamp_unit=unit, columns=list(columns))
            for name in ("docs.parquet", "kept.parquet")
        )
        assert after.equals(before.take([0, 2]))
    assert [time.year for time in after["until"].to_pylist()] == [last_year, first_year]
    assert first in Path("kept.parquet").read_bytes()


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"until": times(None, None, int96(9999, 1))}, ["'until'"]),
        ({"until": times(int96(9999, 0), None, int96(2000, 1))}, ["'until'"]),
        ({"far": times(int96(1, 0), None, None), "fine": times(None, None, int96(2000, 1))}, ["'far'", "'fine'"]),
        ({"log": pyarrow.array([[], None, [int96(9999, 1)]], pyarrow.list_(TWELVE_BYTES))}, ["'log.list.element'"]),
        ({"beyond": times(None, None, struct.pack("<qi", 0, 2**31 - 1))}, ["'beyond'"]),
        ({"negative": times(None, None, int96(1960, -1000))}, ["'negative'"]),
        (
            {"old": times(*[int96(2000, 0)] * 3), "new": pyarrow.array([1, 2, 3], pyarrow.timestamp("ns", "UTC"))},
            ["'new'"],
        ),
    ],
)
def test_times_that_would_change_are_refused_by_name(cli, columns, named):
    write_with_int96(columns, row_group_size=2)
    message = refusal(cli)
    assert [name for name in named if name in message] == named
    assert tg.count("docs.parquet", 1, field="text")["cat"] == 1


def test_files_whose_times_need_different_units_are_not_joined(cli):
    write_with_int96({"at": times(None, None, int96(9999, 0))}, "far.parquet")
    write_with_int96({"at": times(None, None, int96(2000, 1))}, "fine.parquet")
    assert "one by one: 'at'" in refusal(cli, "far.parquet", "fine.parquet")


def test_an_old_pyarrow_is_refused(cli, monkeypatch):
    pyarrow.parquet.write_table(pyarrow.table({"text": TEXTS}), "docs.parquet")
    monkeypatch.setattr(pyarrow, "__version__", "22.0.0")
    assert "pyarrow 23 or later" in refusal(cli)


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
        "clock": pyarrow.array([1, 2, 3], pyarrow.time64("us")),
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


def write_with_converted_type(values, number, name="docs.parquet"):
    """Write a file whose column `other` has the converted type (the older form of logical type) of that number."""
    pyarrow.parquet.write_table(pyarrow.table({"text": TEXTS, "other": values}), name, store_schema=False)
    edit_footer(b"\x18\x05other\x00", b"\x18\x05other\x25" + bytes([2 * number]) + b"\x00", name)


@pytest.mark.parametrize(
    ("values", "number", "name"),
    [
        ([b"1"] * 3, 19, "JSON"),
        (pyarrow.array([1, 2, 3], "int32"), 7, "TIME_MILLIS"),
        ([1, 2, 3], 10, "TIMESTAMP_MICROS"),
    ],
)
def test_logical_types_that_pyarrow_can_write_are_kept(cli, values, number, name):
    write_with_converted_type(values, number)
    source, kept = pyarrow.parquet.ParquetFile("docs.parquet"), filtered(cli)
    assert source.schema[1].converted_type == kept.schema[1].converted_type == name
    assert kept.read().drop_columns("perplexity").equals(source.read())


@pytest.mark.parametrize(("values", "number"), [(pyarrow.array([1, 2, 3], "int32"), 17), ([1, 2, 3], 18)])
def test_integers_that_are_marked_as_signed_are_kept(cli, values, number):
    write_with_converted_type(values, number)
    assert filtered(cli, "--no-scores").read().equals(pyarrow.parquet.read_table("docs.parquet"))


@pytest.mark.parametrize(
    ("values", "number", "name"),
    [([b"A"] * 3, 4, "Enum"), ([b"\0"] * 3, 20, "BSON"), (times(*[bytes(12)] * 3), 21, "Interval")],
)
def test_logical_types_that_pyarrow_would_lose_are_refused_by_name(cli, values, number, name):
    write_with_converted_type(values, number)
    expected = f"docs.parquet: PyArrow cannot write the column 'other' unchanged, since its type {name} "
    assert expected in refusal(cli)
    pyarrow.parquet.write_table(pyarrow.table({"text": TEXTS, "other": values}), "plain.parquet")
    assert expected in refusal(cli, "plain.parquet", "docs.parquet")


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


def test_a_variant_is_refused_by_name(cli):
    storage = pyarrow.struct([pyarrow.field(name, pyarrow.binary(), nullable=False) for name in ("metadata", "value")])
    values = pyarrow.array([{"metadata": b"\x01\0\0", "value": b"\0"}] * 3, storage)
    pyarrow.parquet.write_table(pyarrow.table({"text": TEXTS, "other": values}), "docs.parquet", store_schema=False)
    # After the struct's name and its two children comes its logical type: field 16 of a union, with version 1.
    edit_footer(b"\x05other\x15\x04\x00", b"\x05other\x15\x04\x5c\x0c\x20\x13\x01\x00\x00\x00")
    assert "column 'other' unchanged, since its type Variant" in refusal(cli)
