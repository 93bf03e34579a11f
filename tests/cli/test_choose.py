"""`tallygram choose`, with JSON Lines, SRILM's map files, references and tuning."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest

import tallygram as tg
from tests.helpers import COMMAND, quietly

PLACES = [["the", "a"], {"cat": -0.1, "cot": 0}, ["sat", "sit", ""]]
ARCS = [[0, 1, "the", 0], [1, 2, "dog", 0], [0, 2, "thedog", -1]]


def write(name, text):
    Path(name).write_bytes(text.encode())


def as_lines(*items):
    return "".join(json.dumps(item) + "\n" for item in items)


def test_each_line_gives_one_line(cli, model):
    lines = as_lines(PLACES, {"arcs": ARCS}, ARCS) + "\n" + as_lines([{"a\ncat": 0, "cat a": 0}])
    expected = f"{model.best_path(PLACES)}\nthe dog\nthe dog\n\na cat\n"
    assert cli("choose", "model.tally", stdin=lines.encode()).out == expected
    Path("windows.jsonl.gz").write_bytes(gzip.compress(lines.rstrip().replace("\n", "\r\n").encode("utf-8-sig")))
    assert cli("choose", "model.tally", "windows.jsonl.gz").out == expected


def test_every_flag_reaches_the_search(cli, model):
    flags = ["--lm-weight", 0.5, "--word-bonus", 1, "--beam", 1, "--no-bos", "--no-eos", "--no-spaces", "--nbest", 3]
    options = {"lm_weight": 0.5, "word_bonus": 1, "beam": 1, "bos": False, "eos": False, "spaces": False}
    paths = model.best_paths(PLACES, 3, posteriors=True, **options)
    line = as_lines({"id": "u7", "candidates": PLACES}).encode()
    record = json.loads(cli("choose", "model.tally", *flags, "--json", "--posteriors", stdin=line).out)
    assert record == {"id": "u7", **vars(paths[0]), "nbest": list(map(vars, paths))}
    rows = cli("choose", "model.tally", *flags, stdin=line).out.splitlines()
    assert rows == [f"1\t{path.score:.4f}\t{path.lm_score:.4f}\t{path.text}" for path in paths]


def test_a_repeated_hypothesis_keeps_its_best_score(cli):
    assert cli("choose", "model.tally", stdin=b'[{"a cat": 0, "a dog": -9, "a cat": -50}]').out == "a cat\n"


def test_a_line_from_a_pipe_is_answered_at_once(folder):
    command = [*COMMAND, "choose", "model.tally", "--line-buffered"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdin.write(b'["the", ["cat", "cot"]]\n')
        child.stdin.flush()
        assert child.stdout.readline().rstrip() == b"the cat"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('["a", []]', "place 2 (index 1) has no candidates"),
        ('["a", {"b": NaN, "b": 0}]', "place 2 (index 1): the score of 'b' is NaN"),
        ('{"arcs": [[0, 1, "a", 0], [1, 0, "b", 0]]}', "is part of a cycle"),
        ('{"arcs": [[0, 1, "a", 0], [2, 3, "b", 0]]}', "no path from node 0 to node 3"),
        ('{"arcs": [], "arcs": []}', "comes twice"),
        ('{"a cat": -1}', "put it inside a list"),
        ("the cat", "for plain text, give --map FILE"),
        ("[" * 100_000, "not a line of JSON"),
        ("7", "expected a list of places"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_line_is_named(cli, line, message):
    write("in.jsonl", f'["a"]\n\n{line}\n')
    result = cli("choose", "model.tally", "in.jsonl")
    assert result.status == 1
    assert "in.jsonl, line 3: " in result.err
    assert message in result.err


@pytest.mark.parametrize(
    "flags", ["--tune", "--logmap", "--posteriors", "--nbest 0", "--lm-weight nan", "--nbest 2 --references corpus.txt"]
)
def test_a_flag_that_cannot_apply_is_refused(cli, flags):
    assert cli("choose", "model.tally", *flags.split(), stdin=b'["a"]').status == 2


def test_a_map_gives_candidates_with_optional_probabilities(cli, model):
    write("linear.map", "## a comment\n\nX\tcat 0.01 dog\tfish 0\r\nn\u00e9 7 1e-1 on .1\n")
    write("log.map", "X cat -2 dog fish -inf\nn\u00e9 7 -1 on -1\n")
    expected = model.best_paths(["<s>", "the", {"cat": -2, "dog": 0}, "sat", {"7": -1, "on": -1}, "</s>"], 9)
    for flags in (["linear.map"], ["log.map", "--logmap"]):
        text = "<s> the X sat ne\u0301 </s>".encode()
        result = cli("choose", "model.tally", "--json", "--nbest", 9, "--map", *flags, stdin=text)
        found = json.loads(result.out)["nbest"]
        assert [each["text"] for each in found] == [path.text for path in expected]
        assert [each["score"] for each in found] == pytest.approx([path.score for path in expected])
    assert expected[0].text == "<s> the dog sat on </s>"


@pytest.mark.parametrize(
    ("line", "message"),
    [("X", "no candidates"), ("X a nan", "NaN"), ("X a -0.5", "--logmap"), ("X a 0,5", "comma"), ("X a inf", "large")],
)
def test_a_wrong_line_of_a_map_is_named(cli, line, message):
    write("bad.map", f"Y cat\n{line}\n")
    result = cli("choose", "model.tally", "corpus.txt", "--map", "bad.map")
    assert (result.status, "bad.map, line 2: " in result.err, message in result.err) == (1, True, True)


def test_a_word_with_two_lines_in_a_map_gets_a_warning(cli):
    write("twice.map", "X cat\nX dog\n")
    result = cli("choose", "model.tally", "--map", "twice.map", stdin=b"the X")
    assert (result.out, "line 2 for 'X'" in result.err) == ("the dog\n", True)


def test_a_model_that_knows_none_of_the_words_gets_a_warning(cli):
    result = cli("choose", "model.tally", stdin=b'["THE", ["CAT", "DOG"], "SAT", "ON", "THE", "MAT"]')
    assert "all of the words of the chosen text are unknown" in result.err


def test_tuning_finds_weights_that_mend_the_errors(cli):
    lists = [{"the cat sat on the mat": -30, "the cat sat on the mad": -20}], [{"a dog": -3, "a fog": 0}]
    write("lists.jsonl", as_lines(*lists) + "\n")
    write("right.txt", "the cat sat on the mat\na dog\n")
    arguments = ["choose", "model.tally", "lists.jsonl", "--references", "right.txt"]
    assert cli(*arguments).out.split()[:3] == ["word", "errors", "25.00%"]
    tuned = json.loads(cli(*arguments, "--tune", "--json").out)
    assert tuned["wer"] == 0
    weights = ["--lm-weight", tuned["lm_weight"], "--word-bonus", tuned["word_bonus"]]
    assert cli(*arguments[:3], *weights).out == "the cat sat on the mat\na dog\n\n"
    write("right.txt", "a dog\n")
    assert "1 reference for 3 lines" in cli(*arguments).err


def test_the_wrong_case_is_a_word_error(cli):
    quietly(tg.train, ["we saw Bill"], 2, method="witten-bell", output="cased.tally")
    write("right.txt", "we bill\n")
    result = cli("choose", "cased.tally", "--references", "right.txt", "--json", stdin=b'["we", ["bill", "Bill"]]')
    assert json.loads(result.out)["wer"] == 50
