"""Lines that are piped to `predict` and `generate`."""

import json
import subprocess

import pytest

from tests.helpers import COMMAND, run_process

HISTORIES = ["the cat", "", "on the", "zebra"]


@pytest.mark.parametrize("words", [[], ["-"]])
def test_predict_answers_each_line(cli, words):
    piped = ("\ufeff" + "\r\n".join(HISTORIES)).encode()
    for flags in (["-k", 2], ["--json"], ["--prefix", "none"]):
        alone = [cli("predict", "model.tally", history, *flags).out.splitlines() for history in HISTORIES]
        answers = cli("predict", "model.tally", *words, *flags, stdin=piped).out
        assert answers.splitlines() == list(map("\t".join, alone))


def test_given_words_leave_standard_input_alone(cli):
    for words in ("", "the cat"):
        assert cli("predict", "model.tally", words, stdin=b"on the\n").out == cli("predict", "model.tally", words).out


def test_bad_bytes_are_named_by_their_line(cli):
    result = cli("predict", "model.tally", "-k", 1, stdin=b"the\n\xe9t\xe9\n")
    assert (result.status, len(result.out.splitlines()), "line 2" in result.err) == (1, 1, True)


def test_an_answer_comes_before_the_next_line(folder, model):
    command = [*COMMAND, "predict", "model.tally", "-k", "1", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for history in HISTORIES:
            print(history, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())[0]["word"] == model.predict(history, 1)[0][0]


def test_generate_continues_piped_lines_when_asked(cli):
    result = cli("generate", "model.tally", "--piped-prompts", "--sentences", 2, "--seed", 0, stdin=b"a dog\non the\n")
    assert [line.split()[:2] for line in result.out.splitlines()] == [["a", "dog"]] * 2 + [["on", "the"]] * 2
    assert b"--piped-prompts" in run_process("generate", "model.tally", input=b"a dog\n").stderr
    assert not run_process("generate", "model.tally", input=b"").stderr
