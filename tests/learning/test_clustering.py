"""Word classes from the exchange algorithm, and the `cluster` command."""

import csv
import json
import math
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

import tallygram as tg
from tests.helpers import zipf_sentences

pytestmark = pytest.mark.kernels


def objective(sentences, classes):
    lines = [["<s>", *(classes[word] for word in line.split()), "</s>"] for line in sentences]
    pairs = Counter(pair for line in lines for pair in pairwise(line))
    totals = Counter(each for line in lines for each in line[1:-1])
    return sum(n * math.log(n) for n in pairs.values()) - 2 * sum(n * math.log(n) for n in totals.values())


@pytest.mark.parametrize("seed", range(3))
def test_no_single_move_improves_the_classes(seed):
    sentences = zipf_sentences(80, words=25, seed=seed)  # its frequent words follow themselves too
    classes = tg.cluster(sentences, 4, sweeps=100)
    reached, sizes = objective(sentences, classes), Counter(classes.values())
    assert sorted(sizes) == [0, 1, 2, 3]
    moves = [{word: to} for word in classes if sizes[classes[word]] > 1 for to in sizes]
    assert max(objective(sentences, classes | move) for move in moves) < reached + 1e-3


def test_large_counts_give_the_same_classes():
    sentences = zipf_sentences(80, words=25)
    counts = tg.count(sentences, 2)
    for _ in range(13):
        counts += counts
    classes = tg.cluster(counts, 4, sweeps=100)
    moves = [{word: to} for word in classes if list(classes.values()).count(classes[word]) > 1 for to in range(4)]
    assert max(objective(sentences, classes | move) for move in moves) < objective(sentences, classes) + 1e-3


def test_parts_of_speech_are_found_and_numbered_by_frequency():
    sentences = [f"{a} {b} {c}" for a in ("the", "the", "a") for b in ("cat", "dog", "fox") for c in ("sat", "ran")]
    expected = {"the": 0, "a": 0, "ran": 1, "sat": 1, "cat": 2, "dog": 2, "fox": 2}
    assert list(tg.cluster(sentences, 3).items()) == list(expected.items())


def test_the_command_writes_the_table(cli):
    expected = tg.cluster("corpus.txt", 3)
    assert cli("cluster", "corpus.txt", "--classes", 3, "-o", "classes.tsv").status == 0
    assert Path("classes.tsv").read_text() == "".join(f"{word}\t{number}\n" for word, number in expected.items())
    assert json.loads(cli("cluster", "corpus.txt", "--classes", 3, "--json").out) == expected
    assert cli("cluster", "corpus.txt", "--classes", 3, "-o", "classes.json").status == 0
    assert json.loads(Path("classes.json").read_text()) == expected


def test_a_quotation_mark_is_a_cell_of_its_own(cli):
    Path("quoted.txt").write_text('he said " no "\nshe said " yes "\n')
    rows = csv.reader(cli("cluster", "quoted.txt", "--classes", 2).out.splitlines(), delimiter="\t")
    assert {word: int(number) for word, number in rows} == tg.cluster("quoted.txt", 2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--classes", 0], "from 1 to 5,000"),
        (["--classes", 500], "cannot fill 500 classes"),
        (["--classes", 2, "--sweeps", 0], "--sweeps must be"),
        (["--classes", 2, "-n", 3], "can only be 2"),
    ],
)
def test_refusals(cli, flags, message):
    result = cli("cluster", "corpus.txt", *flags)
    assert result.status
    assert message in result.err
    assert not result.out


def test_unigram_counts_are_refused():
    with pytest.raises(tg.InputError, match="pairs of words"):
        tg.cluster(tg.count(["a b"], 1), 2)
