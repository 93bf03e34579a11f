"""Fields whose paths go through lists or end in tokens, and JSON objects that span lines."""

import json
from pathlib import Path

import pytest

import tallygram as tg
from tests.helpers import client, quietly, small_blocks, zipf_sentences

LINES = ["the cat sat", "a dog ran far"]
TOKENS = [line.split() for line in LINES]


def counts(source, **options):
    return dict(tg.count(source, 2, **options).most_common(None))


def write(name, records):
    if name.endswith(".parquet"):
        client("pyarrow.parquet").write_table(client("pyarrow").Table.from_pylist(records), name)
    else:
        Path(name).write_bytes("".join(json.dumps(record) + "\n" for record in records).encode())
    return name


@pytest.mark.parametrize("source", ["r.jsonl", "r.parquet", "dicts", "pandas"])
@pytest.mark.parametrize(
    ("field", "records"),
    [
        ("turns.said", [{"turns": [{"by": "x", "said": LINES[0]}, {"by": "tool"}, {"by": "y", "said": LINES[1]}]}]),
        ("turns[].said", [{"turns": [{"said": line}]} for line in LINES] + [{"turns": []}, {"turns": None}]),
        ("a.b.c", [{"a": [{"b": [{"c": line}]} for line in LINES]}]),
        ("tokens", [{"tokens": tokens} for tokens in TOKENS]),
        ("tokens", [{"tokens": TOKENS}]),
        ("parts.tokens", [{"parts": [{"tokens": tokens} for tokens in TOKENS]}]),
        ("lines[]", [{"lines": LINES}]),
        (["title", "tokens"], [{"title": LINES[0], "tokens": TOKENS[1]}]),
    ],
)
def test_a_path_goes_through_lists(folder, source, field, records):
    if source == "pandas":
        given = client("pandas").DataFrame(records)
    else:
        given = records if source == "dicts" else write(source, records)
    assert counts(given, field=field) == counts(LINES)


@pytest.mark.parametrize("name", ["r.jsonl", "r.parquet"])
def test_ids_and_tokens_are_read_as_the_same_lists_are_in_python(cli, name):
    ids = [[5, 70, 5], [70, 9]]
    write(name, [{"ids": each, "tokens": ["don't", "go."]} for each in ids])
    assert counts(name, field="ids") == counts(ids)
    assert counts(name, field="tokens", tokenize="words") == counts([["don't", "go."]] * 2, tokenize="words")
    model = quietly(tg.train, ids, 2, output="ids.tally")
    scored = [json.loads(line) for line in cli("score", "ids.tally", name, "--field", "ids", "--json").out.splitlines()]
    assert [row["log_prob"] for row in scored] == pytest.approx([model.score(each) for each in ids])
    words = cli("score", "ids.tally", name, "--field", "ids", "--words", "--json").out.splitlines()
    assert [json.loads(line)["word"] for line in words][:3] == ["5", "70", "5"]
    assert "not token ids" in cli("perplexity", "model.tally", name, "--field", "ids").err


def test_filter_scores_a_list_of_tokens_as_its_text(cli):
    write("r.jsonl", [{"text": line, "tokens": line.split()} for line in LINES] + [{"text": "", "tokens": []}])
    outputs = [cli("filter", "model.tally", "r.jsonl", "--field", field) for field in ("text", "tokens")]
    assert outputs[0].out == outputs[1].out != ""


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (LINES, r"may be a text of several words, or one token.*field='x\[\]'"),
        ([{"by": "x", "said": "hi"}], "list of objects.*'x.said'"),
        ([3, -100], "-100 is not a token id"),
        ([0.25, 1], "0.25 is not a token id"),
        ([True], "not text"),
    ],
)
def test_a_list_that_is_not_clearly_tokens_is_refused(folder, value, message):
    with pytest.raises(tg.InputError, match=message):
        counts(write("r.jsonl", [{"x": value}]), field="x")


@pytest.mark.parametrize("name", ["one.json", "one.txt"])
def test_an_object_may_span_lines(cli, name):
    lines = zipf_sentences(4000)
    Path(name).write_bytes(json.dumps({"version": 2, "data": [{"text": line} for line in lines]}, indent=2).encode())
    assert counts(name, field="data.text") == counts(lines)
    Path(name).write_bytes("\n".join(json.dumps({"text": line}, indent=1) for line in LINES).encode())
    with small_blocks():
        assert counts(name, field="text") == counts(LINES)
    assert [record["text"] for record in json.loads(cli("filter", "model.tally", name, "--field", "text").out)] == LINES
    Path(name).write_bytes(b'{\n "text": "the cat sat",\n "more": "and')
    assert "not closed" in cli("count", name, "--field", "text", "-o", "c").err


def test_a_parquet_column_of_the_json_type(folder):
    arrow = client("pyarrow")
    columns = {"plain": map(json.dumps, LINES), "meta": (json.dumps({"body": line}) for line in LINES)}
    table = arrow.table({name: arrow.array(list(values), arrow.json_()) for name, values in columns.items()})
    client("pyarrow.parquet").write_table(table, "j.parquet")
    assert counts("j.parquet", field="plain") == counts("j.parquet", field="meta.body") == counts(LINES)
