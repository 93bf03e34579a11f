"""Tables of surprisal for stimuli."""

import csv
import io
import json
import math
import shutil
import subprocess
from pathlib import Path

import pandas
import pyarrow
import pyarrow.parquet
import pytest

import tallygram as tg
from tests.helpers import SENTENCES, client, quietly, small_blocks

BITS = -math.log2(10)
TYPED = ["The cat, sat (on) the mat.", "<s> a dog </s>", "didn’t  the\tcat 猫 \u200b ate?", "", 'a <s> "fish"']
VALUES = ["007", "NA", "=1+1", 'a "b"\tc', "", "1.10"]


def rows_of(result):
    assert result.status == 0, result.err
    return list(csv.DictReader(io.StringIO(result.out), delimiter="\t"))


def stimuli():
    with open("stimuli.csv", "w", newline="") as out:
        csv.writer(out).writerows([["item", "sentence", "word"], *([each, "007 NA =1+1", "x"] for each in VALUES)])
    return ["stimuli.csv", "--field", "sentence"]


def tokenizer_named(name):
    if name.startswith("pieces"):
        client("sentencepiece").SentencePieceTrainer.train(
            sentence_iterator=iter(SENTENCES * 9),
            model_prefix="pieces",
            model_type="bpe",
            vocab_size=50,
            split_by_whitespace=name == "pieces",
            minloglevel=2,
        )
        return "pieces.model"
    if name == "wordpiece":
        vocab = {piece: place for place, piece in enumerate(["[UNK]", "the", "c", "m", "s", "##at", ",", "a"])}
        model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##", "vocab": vocab}
        settings = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "BertPreTokenizer"}}
        Path("t.json").write_text(json.dumps({**settings, "model": {**model, "max_input_chars_per_word": 99}}))
        return "t.json"
    return name


@pytest.mark.parametrize("markers", [True, False])
@pytest.mark.parametrize("name", ["whitespace", "words", "chars", "pieces", "pieces across spaces", "wordpiece"])
def test_words_add_up_to_the_sentence(folder, name, markers):
    model = quietly(tg.train, SENTENCES, 3, tokenize=tokenizer_named(name), lowercase=True)
    with small_blocks():
        frame = tg.surprisal(model, [*TYPED, *SENTENCES], bos=markers, eos=markers).to_pandas()
    for line, sentence in enumerate([*TYPED, *SENTENCES], 1):
        rows = frame[frame.line == line]
        assert rows.surprisal.sum() == pytest.approx(BITS * model.score(sentence, markers, markers))
        if not sentence.startswith("<s>"):
            assert list(rows.word) == [*sentence.split(), *["</s>"] * markers]
    if name != "pieces across spaces":
        words = TYPED[0].split()
        so_far = [BITS * model.score(" ".join(words[: count + 1]), markers, False) for count in range(len(words))]
        assert list(frame.surprisal[: len(words)].cumsum()) == pytest.approx(so_far)


def test_entropy_is_that_of_what_follows_the_word(cli):
    model = quietly(tg.train, SENTENCES, 3, tokenize="words")
    model.save("words.tally")
    rows = rows_of(cli("score", "words.tally", "--words", "--entropy", stdin=b"the zebra, cat"))
    expected = [model.entropy(history, bos=True) for history in ("the", "the zebra,", "the zebra, cat")]
    assert [float(row["entropy"]) for row in rows] == pytest.approx([*expected, 0], abs=1e-6)
    assert cli("score", "words.tally", "--entropy").status == 2
    assert cli("score", "words.tally", "--words", "--entropy", "--cache").status == 2


@pytest.mark.parametrize("flags", [[], ["--cache"]])
def test_a_record_of_several_lines_adds_up(cli, flags):
    records = [{"id": 1, "text": "a zebra\n\nthe zebra"}, {"text": "", "id": 2}, {"id": 3, "text": "zebra"}]
    Path("docs.jsonl").write_text("\n".join(map(json.dumps, records)))
    command = ["score", "model.tally", "docs.jsonl", "--field", "text", *flags]
    rows = rows_of(cli(*command, "--words"))
    assert [int(row["position"]) for row in rows] == [1, 2, 3, 4, 5, 6, 1, 1, 2]
    sums = [sum(float(row["surprisal"]) for row in rows if row["id"] == each) for each in "123"]
    assert sums == pytest.approx([BITS * float(each) for each in cli(*command).out.split()], abs=1e-4)


@pytest.mark.filterwarnings("ignore:all of the words are unknown")
def test_other_columns_come_back_unchanged_in_pandas(cli, model):
    out = cli("score", "model.tally", *stimuli(), "--words", "--no-eos").out
    printed = pandas.read_csv(io.StringIO(out), sep="\t", keep_default_na=False, dtype={"item": str, "word": str})
    source = pandas.read_csv("stimuli.csv", keep_default_na=False, dtype=str)
    tables = [tg.surprisal(model, each, field="sentence", eos=False) for each in (source, "stimuli.csv")]
    for frame in (printed, tables[0].to_pandas(), tables[1].to_arrow().to_pandas()):
        assert list(frame) == ["item", "record_word", "position", "word", "surprisal"]
        assert (list(frame.item[::3]), list(frame.word[:3])) == (VALUES, ["007", "NA", "=1+1"])
    assert [row["item"] for row in rows_of(cli("score", "model.tally", *stimuli(), "--tokens"))][::4] == VALUES


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_other_columns_come_back_unchanged_in_r(cli):
    Path("words.tsv").write_text(cli("score", "model.tally", *stimuli(), "--words", "--entropy").out)
    script = """rows <- read.delim("words.tsv", na.strings = character(),
                    colClasses = c(item = "character", word = "character"))
                writeLines(c(rows$item[rows$position == 1], rows$word[1:3], class(rows$entropy)))"""
    Path("read.R").write_text(script)
    found = subprocess.run(["Rscript", "read.R"], capture_output=True, text=True, check=True).stdout
    assert found.splitlines() == [*VALUES, "007", "NA", "=1+1", "numeric"]


def test_json_and_parquet_values_keep_their_spelling_and_type(cli, model):
    Path("docs.jsonl").write_text('{"n": 1.10, "text": "\\"a\\\\", "tags": ["x"], "no": null}\n')
    command = ["score", "model.tally", "docs.jsonl", "--field", "text", "--words", "--no-eos"]
    assert cli(*command, "--json").out.startswith(
        r'{"n": 1.10, "tags": ["x"], "no": null, "position": 1, "word": "\"a\\"'
    )
    assert list(rows_of(cli(*command))[0].values())[:5] == ["1.10", '["x"]', "", "1", '"a\\']
    table = pyarrow.table({"id": [2**62 + 1], "text": ["cat"]})
    pyarrow.parquet.write_table(table, "docs.parquet")
    for source in ("docs.parquet", table, table.to_reader(), table.to_pylist(), table.to_pydict()):
        assert tg.surprisal(model, source, field="text")["id"] == [2**62 + 1] * 2


def test_a_field_that_comes_after_the_header_is_named(cli):
    Path("docs.jsonl").write_text('{"text": "a"}\n' * 9 + '{"text": "a", "late": 1}\n')
    with small_blocks():
        assert "'late'" in cli("score", "model.tally", "docs.jsonl", "--field", "text", "--words").err


def test_a_notebook_colours_words_and_keeps_them_as_text(model):
    sentence = "the <b>cat</b> 007 =1+1"
    for html in (tg.surprisal(model, [sentence])._repr_html_(), model.score_tokens(sentence)._repr_html_()):
        assert all(text in html for text in ("&lt;b&gt;cat", ">007<", ">=1+1<"))
        assert (html.count("background"), "<b>" in html) == (5, False)
