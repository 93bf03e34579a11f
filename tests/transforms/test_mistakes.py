"""Wrong options for mixing and pruning are refused with a message that names the cause."""

import pytest

import tallygram as tg
from tests.helpers import (
    SENTENCES,
    quietly,
)

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mix model.tally words.tally --weights 0.5,0.5", "different tokenisers"),
        ("mix model.tally mle.tally --weights 0.5,0.5", "cannot mix: maximum likelihood"),
        ("mix model.tally --weights 1", "at least two"),
        ("mix model.tally model.tally --weights 0.5,0.6", "sum to 1"),
        ("mix model.tally model.tally --weights 1", "one weight for each"),
        ("mix model.tally model.tally", "--weights"),
        ("prune model.tally", "how far"),
        ("prune model.tally -n 4", "has order 3"),
        ("prune model.tally --max-ngrams 5", "fewer than the model's 15 words"),
        ("prune model.tally --max-ngrams 1,5", "such as 500000"),
        ("prune model.tally --threshold nan", "0 or more"),
        ("prune mle.tally -n 2", "cannot prune"),
        ("train corpus.txt --max-ngrams 5", "fewer than the model's 15 words"),
        ("train corpus.txt --prune 2,1", "never decrease"),
        ("train corpus.txt -n 2 --prune 0,0,1", "the order is 2"),
        ("train corpus.txt --prune 0,1 --max-ngrams 50", "not both"),
        ("train corpus.txt --prune 0,1 --method mle", "no back-off weight"),
        ("convert model.tally --compact --format arpa", "not for the format arpa"),
    ],
)
def test_mistakes(cli, arguments, message):
    quietly(tg.train, SENTENCES, 2, tokenize="words", output="words.tally")
    tg.train(SENTENCES, 2, "mle", output="mle.tally")
    result = cli(*arguments.split(), "-o", "out.tally")
    assert (result.status, message in result.err) == (2, True), result.err


def test_errors_about_kept_words_name_that_option():
    for options in ({"method": "mle"}, {"max_ngrams": 50}):
        with pytest.raises(tg.UsageError, match="keep_words"):
            tg.train(["a b"], keep_words=["a"], **options)
