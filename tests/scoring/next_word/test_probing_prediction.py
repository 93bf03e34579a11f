"""Slow questions to a KenLM probing file get one warning."""

import pytest


@pytest.mark.parametrize(
    "command", ["predict m.bin the", "generate m.bin --sentences 3", "score m.bin corpus.txt --tokens --entropy"]
)
def test_one_warning_gives_the_command_that_converts(cli, model, command):
    model.save("m.bin")
    result = cli(*command.split())
    assert (result.status, result.err.count("`tallygram convert m.bin -o model.tally`")) == (0, 1)
    assert "convert" not in cli("score", "m.bin", "corpus.txt", "--tokens").err
