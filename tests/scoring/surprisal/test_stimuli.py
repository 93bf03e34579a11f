"""Stimuli with a word in each row, the user's own columns, and spaces that do not separate words."""

import csv
import io
import json
import math
import random
from pathlib import Path
from unittest import mock

import pandas
import pyarrow
import pytest

import tallygram as tg
from tallygram.scoring.surprisal import word_tokens
from tests.helpers import SENTENCES, client, messages, quietly, small_blocks
from tests.scoring.surprisal.test_tabulating import rows_of, tokenizer_named

BITS = -math.log2(10)
ITEMS = ["The cat, sat on the mat.", "a dog ate", "the zebra sat"]
GROUPED = ["--field", "word", "--group-by", "item"]


def word_rows():
    return [
        {"item": item, "zone": zone, "word": word}
        for item, sentence in zip("aba", ITEMS, strict=True)
        for zone, word in enumerate(sentence.split(), 1)
    ]


def saved_rows(name="words.csv", rows=None):
    pandas.DataFrame(rows or word_rows()).to_csv(name, index=False)
    return name


@pytest.mark.parametrize("markers", [True, False])
@pytest.mark.parametrize("name", ["whitespace", "words", "chars", "pieces", "pieces across spaces"])
def test_grouped_rows_score_as_their_sentences(folder, name, markers):
    model = quietly(tg.train, SENTENCES, 3, tokenize=tokenizer_named(name), lowercase=True)
    options = {"bos": markers, "eos": markers, "entropy": True}
    sums_by_zone = []
    for tokens in (False, True):
        with small_blocks(), messages():
            whole = tg.surprisal(model, ITEMS, tokens=tokens, **options)
            tables = [
                tg.surprisal(model, source, field="word", group_by="item", tokens=tokens, **options)
                for source in (word_rows(), pandas.DataFrame(word_rows()), saved_rows())
            ]
        for table in tables:
            assert all(table[column] == whole[column] for column in whole.columns if column != "line")
            assert table["item"] == ["aba"[line - 1] for line in whole["line"]]
        sums = tables[0].to_pandas().groupby([whole["line"], "zone"]).surprisal.sum()
        sums_by_zone.append(sums)
    of_words, of_tokens = sums_by_zone
    assert list(of_words.index.get_level_values("zone")) == [row["zone"] for row in word_rows()]
    assert of_tokens[of_tokens > 0].to_dict() == pytest.approx(of_words[of_words > 0].to_dict())


def test_regions_with_several_words_or_none_keep_their_columns(cli, model):
    regions = [("x", ""), ("x", "the\ncat"), ("x", " "), ("x", "sat"), ("y", ""), ("y", ""), ("z", "a dog"), ("z", "")]
    rows = [{"item": 1, "kind": kind, "n": n, "word": text} for n, (kind, text) in enumerate(regions)]
    command = ["score", "model.tally", saved_rows(rows=rows), *GROUPED, "--group-by", "kind"]
    found = [f"{row['n']} {row['position']} {row['word']}" for row in rows_of(cli(*command, "--words"))]
    assert found == ["1 1 the", "1 2 cat", "3 3 sat", "3 4 </s>", "4 1 </s>", "6 1 a", "6 2 dog", "6 3 </s>"]
    expected = [model.score(text) for text in ("the cat sat", "", "a dog")]
    assert list(map(float, cli(*command).out.split())) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("flags", [[], ["--cache"], ["--line-buffered"]])
def test_a_run_ends_with_its_file(cli, flags):
    for name in ("one.jsonl", "two.jsonl"):
        Path(name).write_text("".join(json.dumps({"m": {"id": 1}, "word": word}) + "\n" for word in ("the", "cat")))
    Path("whole.jsonl").write_text('{"word": "the cat"}\n' * 2)
    options = ["--field", "word", *flags]
    grouped = cli("score", "model.tally", "one.jsonl", "two.jsonl", "--group-by", "m.id", *options)
    assert (grouped.status, grouped.out) == (0, cli("score", "model.tally", "whole.jsonl", *options).out)


def test_a_blank_row_between_sentences_is_passed_over(model):
    frame = pandas.DataFrame({"item": [1, 1, None, 2], "word": ["the", "cat", None, "a"]})
    assert tg.surprisal(model, frame, field="word", group_by="item", eos=False)["position"] == [1, 2, 1]


def test_a_group_that_is_a_story_is_split_into_sentences(model):
    client("sentencex")
    words = ["The", "cat", "sat.", "\u00a0", "The", "dog", "ate.\u00a0", "猫。犬。", "It", "sat."]
    rows = [{"item": 1, "zone": zone, "word": word} for zone, word in enumerate(words)]
    with messages():
        table = tg.surprisal(model, rows, field="word", group_by="item", split_sentences=True)
        whole = tg.surprisal(model, [{"word": " ".join(words)}], field="word", split_sentences=True)
    assert table["surprisal"] == whole["surprisal"]
    frame = table.to_pandas()
    assert (frame.word == "</s>").sum() > 2
    assert list(frame[frame.word != "</s>"].groupby("zone").word.sum()) == words


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("id,word\n1,a\n", GROUPED, "no column 'item' for --group-by. Beside its text it has 'id'"),
        ("item,word\n1,a\n,b\n", GROUPED, "record 2: its column 'item' is empty"),
        ("item,item,word\n1,2,a\n", GROUPED, "2 columns named 'item'"),
        ("item,word\n1,a\n", GROUPED[2:], "name its column of words with --field"),
    ],
)
def test_rows_that_cannot_be_grouped_are_refused(cli, content, flags, message):
    Path("rows.csv").write_text(content)
    result = cli("score", "model.tally", "rows.csv", *flags, "--words")
    assert (bool(result.status), message in result.err) == (True, True)


def test_a_word_in_each_row_gets_a_warning_that_names_the_option(cli, model):
    for flags in ([], ["--words"], ["--tokens", "--json"]):
        assert cli("score", "model.tally", saved_rows(), "--field", "word", *flags).err.count("--group-by") == 1
        assert "--group-by" not in cli("score", "model.tally", "words.csv", *GROUPED, *flags).err
    with messages() as warned:
        tg.surprisal(model, word_rows() * 20, field="word")
    assert sum("group_by= (the values of 'item' repeat" in each for each in warned) == 1
    separate_words = [{"id": word, "word": word} for word in ("the", "cat", "sat")]
    sentences = [{"item": 1, "word": text} for text in SENTENCES]
    with messages() as warned:
        for rows in (separate_words, sentences, [{"item": 1, "word": "猫在垫子上。"}] * 5):
            tg.surprisal(model, rows, field="word")
    assert not any("group_by" in each for each in warned)


def test_repeated_names_and_a_named_index_keep_their_values(model):
    frame = pandas.DataFrame([["a", "the", "b", "c", 5]], columns=["note", "text", "note", "note.1", "scanner"])
    frame.index = pandas.MultiIndex.from_tuples([("007", 0, 2)], names=["item", None, "list"])
    table = tg.surprisal(model, frame, field="text", eos=False)
    assert list(table.columns)[:6] == ["item", "list", "note", "note.2", "note.1", "scanner"]
    assert list(table.to_pandas())[:6] == ["item", "list", "note", "note", "note.1", "scanner"]
    assert list(table.to_pandas().iloc[0, :6]) == ["007", 2, "a", "b", "c", 5]
    arrow = pyarrow.table([["a"], ["the"], ["b"]], names=["note", "text", "note"])
    assert list(tg.surprisal(model, arrow, field="text").to_pandas().iloc[0, :2]) == ["a", "b"]


def test_an_index_can_group_rows_and_label_a_series(model):
    rows = pandas.DataFrame(word_rows())
    with messages():
        expected = tg.surprisal(model, rows, field="word", group_by="item").columns
        for drop in (True, False):
            indexed = rows.set_index("item", drop=drop)
            assert tg.surprisal(model, indexed, field="word", group_by="item").columns == expected
    series = pandas.Series(["the cat", "a"], pandas.Index([7, 9], name="item"))
    assert tg.surprisal(model, series, eos=False)["item"] == [7, 7, 9]


def test_unnamed_columns_and_our_own_names_come_through(cli):
    Path("rows.csv").write_text("word,text,,,record_word\n1,the,a,b,c\n")
    command = ["score", "model.tally", "rows.csv", "--field", "text", "--words", "--no-eos"]
    header, row = csv.reader(io.StringIO(cli(*command).out), delimiter="\t")
    assert (header[:4], row[:4]) == (["record_record_word", "", "", "record_word"], ["1", "a", "b", "c"])
    assert list(json.loads(cli(*command, "--json").out).items())[1:3] == [("Unnamed: 1", "a"), ("Unnamed: 2", "b")]


def test_conversions_lose_no_digits_and_name_a_column_that_arrow_refuses(model):
    rows = [{"id": 2**62 + 1, "mixed": 1, "text": "the"}, {"id": None, "mixed": "x", "text": "cat"}]
    table = tg.surprisal(model, rows, field="text", eos=False)
    assert list(table.to_pandas().id) == [2**62 + 1, None]
    with pytest.raises(tg.UsageError, match="'mixed'"):
        table.to_arrow()


@pytest.mark.parametrize("name", ["whitespace", "words"])
@pytest.mark.parametrize(("space", "cause"), [("\u00a0", "no-break space (U+00A0)"), ("\u2009", "thin space (U+2009)")])
def test_a_space_inside_a_word_is_named_once(cli, name, space, cause):
    quietly(tg.train, SENTENCES, 2, tokenize=name).save("m.tally")
    with small_blocks():
        result = cli("score", "m.tally", "--words", stdin=f"on the mat\nthe{space}cat sat\n".encode() * 9)
    assert (result.status, result.err.count(cause)) == (0, 1)


def test_a_known_word_with_a_no_break_space_is_no_mistake():
    model = quietly(tg.train, ["10\u00a0000 cats"], 2)
    with messages() as warned:
        assert tg.surprisal(model, ["10\u00a0000 cats"])["word"] == ["10\u00a0000", "cats", "</s>"]
    assert not warned


@pytest.fixture
def byte_model(folder):
    """Byte-level BPE for a few letters. Ġ is the space, and Âł the no-break space."""
    client("tokenizers")
    merges = [["Â", "ł"], ["Ġ", "Âł"], ["Ġ", "Ġ"], ["a", "t"], ["Ġ", "c"], ["Ġc", "at"], ["Ġ", "s"]]
    pieces = [*"acstĠÂł", *map("".join, merges)]
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    bpe = {"type": "BPE", "vocab": {piece: number for number, piece in enumerate(pieces)}, "merges": merges}
    Path("bpe.json").write_text(
        json.dumps({"version": "1.0", "added_tokens": [], "pre_tokenizer": level, "model": bpe})
    )
    return quietly(tg.train, ["a cat sat", "cats sat at a cat"], 3, tokenize="bpe.json")


@pytest.mark.parametrize("odd", ["a \u00a0 {}", "a \u00a0 \u00a0 {}", "a\u00a0 {}", "  {}", "{} ", "{} \u00a0 "])
def test_odd_spaces_cost_work_in_proportion_to_the_line(byte_model, odd):
    line = odd.format(" ".join(["cat", "sat"] * 500))
    with messages(), mock.patch.object(word_tokens, "_count_tokens", wraps=word_tokens._count_tokens) as counting:
        table = tg.surprisal(byte_model, [line])
    tokenised = sum((texts.stops - texts.starts).sum() for (texts, _), _ in counting.call_args_list)
    assert len(line) < tokenised < 20 * len(line)
    assert sum(table["surprisal"]) == pytest.approx(BITS * byte_model.score(line))


def test_each_word_gets_the_tokens_that_it_adds_to_the_line(byte_model):
    generator = random.Random(0)
    for _ in range(60):
        words = generator.choices(["a", "cat", "sat", "\u00a0", "a\u00a0", "\u00a0cat"], k=6)
        spaced = [" " * generator.choice([1, 1, 2, 3]) + word for word in words]
        prefixes = ["".join(spaced[:count]) for count in range(1, len(words) + 1)]
        with messages():
            table = tg.surprisal(byte_model, ["a cat", prefixes[-1]], eos=False)
        tokens = byte_model.score_tokens(prefixes[-1], eos=False)
        counts = [len(byte_model.tokenizer.split(prefix)) for prefix in prefixes]
        expected = [sum(token.surprisal for token in tokens[: min(counts[index:])]) for index in range(len(words))]
        assert list(pandas.Series(table["surprisal"][2:]).cumsum()) == pytest.approx(expected)
