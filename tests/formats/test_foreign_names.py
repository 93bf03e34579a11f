"""An output whose name promises a format that we do not write is refused, unless a format is given."""

from pathlib import Path

import pytest

import tallygram as tg
from tests.helpers import SENTENCES, messages


@pytest.mark.parametrize("name", ["G.fst", "m.pt", "m.JSON", "m.txt.gz", "m.nemo", "m.kenlm"])
@pytest.mark.parametrize(
    "command",
    [
        ["train", "corpus.txt"],
        ["convert", "model.tally"],
        ["prune", "model.tally", "--max-ngrams", "40"],
        ["mix", "model.tally", "model.tally", "--weights", "0.5,0.5"],
    ],
    ids=lambda command: command[0],
)
def test_a_name_that_promises_another_format_is_refused(cli, command, name):
    result = cli(*command, "-o", name)
    assert (result.status, "--format" in result.err, "kaldilm" in result.err) == (2, True, name == "G.fst")
    assert not Path(name).exists()
    with messages():
        assert cli(*command, "-o", name, "--format", "arpa").status == 0
    assert tg.load(name).score("the cat") < 0


def test_names_are_checked_in_python_and_for_counts(folder, model):
    for save in (model.save, tg.count(SENTENCES).save, lambda name: tg.count(SENTENCES, output=name)):
        with pytest.raises(tg.UsageError, match="format="):
            save("out.json")
        for name in ("news", "news.v2", "news.5gram", "news.model"):
            save(name)
            assert Path(name).read_bytes().startswith(b"\x89tallygram")
